"""The dashboard for slow runs: which they are, why, and when they will finish."""

from dashboards.kit.grafana import Json, Row, dashboard
from dashboards.kit.links import to_dashboard
from dashboards.kit.variables import dag_variable, shared_variables
from dashboards.long_running import capacity, finished, now, one_dag, trust
from exporter.problems.panels import LONG_RUNNING_UID, ONCALL_UID


def long_running_dashboard(datasource_uid: str, job: str) -> Json:
    return dashboard(
        datasource_uid,
        [
            Row(101, "Now"),
            *now.bands(),
            Row(102, "Finished runs"),
            *finished.bands(),
            Row(103, "Is it capacity?"),
            *capacity.bands(),
            Row(104, "One DAG: $dag_id"),
            *one_dag.bands(),
            Row(105, "Can I trust it?"),
            *trust.bands(),
        ],
        [*shared_variables(job), dag_variable(one_dag.dag_ranking())],
        uid=LONG_RUNNING_UID,
        title="Airflow long-running DAGs",
        description="Which runs are slow, why, and when they will finish.",
        refresh="1m",
        links=[to_dashboard(ONCALL_UID, "On call")],
    )
