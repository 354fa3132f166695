"""What the reader of the REST API costs a real Airflow."""
