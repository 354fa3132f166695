"""Checks that the `clear` command will work, before somebody needs it. Nothing is changed in Airflow."""

from collections.abc import Iterator
from contextlib import closing

from airflow_oncall.doctor.findings import Finding, Level, attempt
from alerting.settings import AlertingSettings
from exporter.sources.airflow_api.transport import Transport

_RIGHTS = (
    'check the address and the login in `actions`, and give it "can read" and "can edit" on DAGs, DAG Runs and'
    " Task Instances. Ignore this if the login is limited to other DAGs on purpose"
)


def check_actions(settings: AlertingSettings, dag_id: str | None) -> Iterator[Finding]:
    """Checks that the Airflow login in the config's `actions` may clear tasks, and that somebody may confirm that.

    The login is tested with a dry run on `dag_id`, which can be any watched DAG. With None, that test is skipped.
    """
    if (actions := settings.actions) is None:
        return
    from alerting.clearing.airflow import Airflow

    def dry_run(dag_id: str) -> str:
        with closing(Transport.to(actions.as_airflow())) as transport:
            Airflow(transport).require_the_right_to_clear(dag_id)
        return f"the login may clear tasks, as a dry run on {dag_id} shows"

    if dag_id:
        yield attempt("actions", lambda: dry_run(dag_id), _RIGHTS)
    else:
        yield Finding(
            Level.WARN, "actions", "the login in `actions` was not checked: that needs a DAG, and none could be read"
        )
    has_a_rota = settings.rota or any(route.rota for route in settings.routes)
    if not (has_a_rota if actions.allowed is None else actions.allowed):
        remedy = "name people in actions.allowed, or leave that out and add a rota"
        yield Finding(Level.WARN, "actions", "nobody may confirm a `clear` in the chat or in the web UI", remedy)
