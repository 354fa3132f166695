"""Verdicts as Prometheus gauges."""
