"""Asks Airflow's own records why something failed or slowed down. It asks once for each fault, and keeps the answer."""
