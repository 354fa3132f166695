"""Getting the dashboards and alert rules into Grafana, as files or by its API."""
