"""Measures the load that the service puts on Airflow's database and its own host, compared with airflow-exporter."""
