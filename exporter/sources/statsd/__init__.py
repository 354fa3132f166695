"""Computes the mean durations of DAGs and tasks from the raw samples of Airflow's statsd timers."""
