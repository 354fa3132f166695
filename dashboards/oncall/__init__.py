"""The on-call dashboard, made for a wall screen. It shows what needs a person now."""

from dashboards.kit.grafana import Json, dashboard
from dashboards.kit.links import to_dashboard
from dashboards.kit.variables import shared_variables
from dashboards.oncall import causes, context, details, tiles
from exporter.problems.panels import LONG_RUNNING_UID, ONCALL_UID


def oncall_dashboard(datasource_uid: str, job: str) -> Json:
    return dashboard(
        datasource_uid,
        [*tiles.bands(), *causes.bands(), *details.bands(), *context.bands()],
        shared_variables(job),
        uid=ONCALL_UID,
        title="Airflow on call",
        description="What is wrong, what it holds up, and who has it.",
        refresh="5m",
        links=[to_dashboard(LONG_RUNNING_UID, "Long-running DAGs")],
    )
