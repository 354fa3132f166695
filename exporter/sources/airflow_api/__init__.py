"""Reads the same facts as `exporter.sources.airflow`, from the REST API alone and with GET alone."""
