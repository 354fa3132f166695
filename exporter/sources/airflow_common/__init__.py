"""Code that the database reader and the REST API reader share: settings, and turning Airflow's records into facts."""
