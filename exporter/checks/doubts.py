"""Warns that our checks may be wrong, because Airflow's release is untested or a DAG's data is missing or odd."""

from collections.abc import Iterator

from exporter.checks.model import AirflowVerdicts, DagVerdict
from exporter.model.facts import DagFacts, newest_finished
from exporter.problems import kinds
from exporter.problems.kind import Severity
from exporter.problems.problem import Problem, problem_id
from exporter.settings import MINUTE
from exporter.words import some_of

NAMED_SIGNS = 3
NAMED_DAGS = 5
READ_ERROR_GRACE = 2 * MINUTE
"""How long a read error must last before notifying, so that one failed request wakes nobody."""
_UNREAD_DAGS = "the runs of several DAGs"


def untested_problems(airflow: AirflowVerdicts) -> Iterator[Problem]:
    if airflow.untested:
        yield Problem(kinds.UNTESTED, "airflow", untested_detail(airflow))


def untested_detail(airflow: AirflowVerdicts) -> str:
    signs = some_of(airflow.untested, NAMED_SIGNS)
    return f"this release is untested, so the checks may be wrong: it has {signs}"


def unknown_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    doubt = None if verdict.dag.paused else verdict.facts.doubt
    if doubt or verdict.lateness is None:
        detail, dag = doubt or "cannot tell when its next run is due", verdict.dag
        url = airflow.links.dag(dag.dag_id)
        facts = verdict.facts
        yield Problem(
            kinds.UNKNOWN,
            dag.dag_id,
            detail,
            url,
            dag,
            own_severity=_urgency(facts) if doubt else None,
            grace=READ_ERROR_GRACE if facts.read_error else 0,
            cause=problem_id(kinds.CHECK_FAILED, _UNREAD_DAGS) if _has_unread_runs(verdict) else None,
        )


def unread_dags_problems(airflow: AirflowVerdicts) -> Iterator[Problem]:
    """Yields one shared problem if the runs of several DAGs cannot be read, since the API or our login is at fault."""
    unread = [dag_id for dag_id, verdict in airflow.dags.items() if _has_unread_runs(verdict)]
    if len(unread) > 1:
        yield Problem(
            kinds.CHECK_FAILED,
            _UNREAD_DAGS,
            f"the requests for the runs of {some_of(unread, NAMED_DAGS)} fail",
            own_runbook="Failures of these DAGs go unnoticed. To see Airflow's errors: airflow-oncall status --all",
            grace=READ_ERROR_GRACE,
        )


def _has_unread_runs(verdict: DagVerdict) -> bool:
    error = verdict.facts.read_error
    return error is not None and error.runs_unknown and not verdict.dag.paused


def _urgency(facts: DagFacts) -> Severity | None:
    """Returns the severity of the problem that says a DAG cannot be checked, or None to keep the default.

    Unreadable runs, or a run with an impossible date, can hide the DAG's failures. The problem then gets the same
    severity as when all of Airflow is unreadable.
    """
    if facts.runs_unknown:
        return kinds.BLIND.severity
    deciding = newest_finished(facts.runs)
    masks_real_runs = deciding is not None and deciding.misdated and deciding is not facts.runs[-1]
    return kinds.BLIND.severity if masks_real_runs else None
