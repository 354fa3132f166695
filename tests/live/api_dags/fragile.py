"""The night breaks this file once it has been parsed."""

import pendulum
from airflow import DAG

fragile = DAG("fragile", schedule="@daily", start_date=pendulum.datetime(2099, 1, 1), is_paused_upon_creation=False)
