"""The two Grafana dashboards."""

ONCALL_UID = "airflow-oncall"
LONG_RUNNING_UID = "airflow-long-running"
