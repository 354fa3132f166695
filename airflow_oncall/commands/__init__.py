"""The commands of the `airflow-oncall` program, such as `status` and `serve`."""
