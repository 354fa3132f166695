"""The real exporter on a simulated warehouse: `airflow-oncall demo`, and the simulator of the compose stack."""
