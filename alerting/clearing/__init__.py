"""Clears the failed runs of a DAG and of the DAGs that it blocked. This is the only code that changes Airflow."""
