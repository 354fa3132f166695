"""Runs the real service against a simulated Airflow, for `airflow-oncall demo` and the Docker Compose stack."""
