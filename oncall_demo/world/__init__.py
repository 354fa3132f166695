"""Describes what happens in the simulated Airflow, as a function of time. Nothing here reads a clock or writes."""
