"""Reads the metadata database of Airflow 1.10, 2 or 3 into the types of `exporter.model`."""
