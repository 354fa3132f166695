"""Reads Airflow through its REST API, into the same types as the database reader. Reading changes nothing there."""
