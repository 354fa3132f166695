from typing import Annotated

from pydantic import AfterValidator, Field

from exporter.settings import DAY, MINUTE, HttpUrl, Interval
from exporter.sources.http import HttpAccess

Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_:]*$")]


class StatsdSettings(HttpAccess):
    """Where Airflow's statsd timers are stored, and how they are named. The defaults fit Airflow's Helm chart."""

    query_url: HttpUrl
    """The address of the Prometheus or VictoriaMetrics that stores the timers, without /api/v1/query."""
    window: Annotated[Interval, Field(le=7 * DAY)] = DAY
    """The period over which mean durations are calculated; 7 days at most."""
    refresh: Interval = MINUTE
    """How often new samples of the timers are read."""
    dag_metric: Name = "airflow_dagrun_duration"
    """The name that statsd_exporter's mapping gives to the timer of successful DAG runs."""
    task_metric: Name = "airflow_task_duration"
    """The name that statsd_exporter's mapping gives to the timer of task durations."""
    dag_label: Name = "dag_id"
    """The label that holds the DAG's id in `dag_metric` and `task_metric`."""
    task_label: Name = "task_id"
    """The label that holds the task's id in `task_metric`."""
    prefix: Annotated[str, Field(min_length=1)] = "airflow"
    """Airflow's `statsd_prefix`. The names of timers that statsd_exporter has not mapped start with it."""
    selector: Annotated[str, AfterValidator(lambda matchers: matchers.removeprefix("{").removesuffix("}"))] = ""
    """Label matchers that pick this Airflow's timers out of several, such as namespace="prod"."""
