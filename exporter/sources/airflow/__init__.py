"""Airflow's metadata database, from 1.10 to 3, read into one model."""
