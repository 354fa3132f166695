"""Presents the simulated world as a real Airflow would: in a database, in task logs, and through statsd and Flower."""
