"""Three DAGs in one file, which is broken after its first parse."""

import pendulum
from airflow import DAG

START = pendulum.datetime(2099, 1, 1)
amer, apac, emea = (
    DAG(name, schedule="@daily", start_date=START, is_paused_upon_creation=False) for name in ("amer", "apac", "emea")
)
