"""The checks that decide what is wrong with a DAG, a product metric or one of Airflow's processes."""
