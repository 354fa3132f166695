"""Reads facts from Airflow, statsd, the warehouse and the workers. Nothing here decides what is wrong."""
