"""The alert rules for Grafana and Prometheus. They fire on the exporter's problems, and on faults of the exporter."""
