"""Gives the simulated Airflow a database, task logs, statsd, Flower and the REST endpoints that `clear` uses."""
