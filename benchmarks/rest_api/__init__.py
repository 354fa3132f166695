"""Measures the load that reading the REST API puts on a real Airflow."""
