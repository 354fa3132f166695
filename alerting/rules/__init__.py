"""The alert rules, for Grafana and for Prometheus. They repeat the exporter's problems, and watch the exporter."""
