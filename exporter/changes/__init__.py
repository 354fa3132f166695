"""Finds in Airflow's records what changed before a DAG failed or slowed down. Answers are cached for each failure."""
