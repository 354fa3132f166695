"""Facts about Airflow and the other sources, free of SQL and HTTP."""
