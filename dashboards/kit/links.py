"""Grafana links that lead from a panel to Airflow's UI, to a problem, or to the other dashboard."""

from typing import Any

from grafanalib import core

from exporter.problems.panels import LONG_RUNNING_UID

GANTT_PANEL = 34

TO_DAG = {
    "title": "This DAG's newest run, task by task",
    "url": f"/d/{LONG_RUNNING_UID}?${{job:queryparam}}&var-dag_id=${{__data.fields.dag_id:percentencode}}"
    f"&viewPanel={GANTT_PANEL}",
}
# Without `raw`, Grafana encodes the address again, and the `%2B` in a run id becomes `%252B`.
TO_AIRFLOW = {"title": "Open in Airflow", "url": "${__data.fields.url:raw}", "targetBlank": True}
TO_PROBLEM = TO_AIRFLOW | {"title": "Open this problem"}


def to_dashboard(uid: str, title: str) -> Any:
    return core.DashboardLink(type="link", title=title, uri=f"/d/{uid}", icon="dashboard", includeVars=True)
