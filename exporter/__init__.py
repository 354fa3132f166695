"""Reads Airflow and the other sources, decides what has failed or is stuck, slow or late, and publishes gauges."""
