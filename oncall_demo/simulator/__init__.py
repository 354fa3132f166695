"""Makes the simulated Airflow readable like a real one: through a database, task logs, statsd and Flower."""
