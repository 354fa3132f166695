"""Declares all Prometheus gauges and counters, and renders them as the text of `/metrics`."""
