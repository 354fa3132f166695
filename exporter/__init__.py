"""Reads the sources, judges what is failed, stuck, slow or late, and publishes gauges."""
