"""Builds the two Grafana dashboards: "Airflow on call" and "Airflow long-running DAGs"."""
