"""What the readers of the database and of the REST API share: their settings, and Airflow's records as facts."""
