"""Sets up and simulates Airflow for the Docker Compose stack."""
