"""Clears a cause and the runs that it held up. This is the only code that changes Airflow."""
