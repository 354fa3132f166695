"""Publishes what the checks have found as Prometheus gauges."""
