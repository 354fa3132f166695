from typing import Annotated

from pydantic import AfterValidator, Field

from exporter.settings import DAY, MINUTE, HttpUrl, Interval
from exporter.sources.http import HttpAccess

Name = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_:]*$")]


class StatsdSettings(HttpAccess):
    """The default names are those of Airflow's Helm chart."""

    query_url: HttpUrl
    """All that comes before /api/v1/query."""
    window: Annotated[Interval, Field(le=7 * DAY)] = DAY
    """Of the means; 7 days at most."""
    refresh: Interval = MINUTE
    dag_metric: Name = "airflow_dagrun_duration"
    task_metric: Name = "airflow_task_duration"
    dag_label: Name = "dag_id"
    task_label: Name = "task_id"
    prefix: Annotated[str, Field(min_length=1)] = "airflow"
    """Airflow's `statsd_prefix`, which starts unmapped names."""
    selector: Annotated[str, AfterValidator(lambda matchers: matchers.removeprefix("{").removesuffix("}"))] = ""
    """Picks one Airflow out of several, as in namespace="prod"."""
