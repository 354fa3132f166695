"""Grafana's alert rules. They repeat the exporter's verdicts, and watch the exporter itself."""
