"""The two Grafana dashboards."""
