"""What the exporter costs its database and its host, beside airflow-exporter."""
