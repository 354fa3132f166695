"""The types that hold what was read from Airflow and the other sources. They know nothing of SQL or HTTP."""
