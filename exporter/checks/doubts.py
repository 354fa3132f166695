"""Where the verdicts themselves may be wrong."""

from collections.abc import Iterator

from exporter.checks.model import AirflowVerdicts, DagVerdict
from exporter.model.facts import DagFacts, newest_finished
from exporter.problems import kinds
from exporter.problems.kind import Severity
from exporter.problems.problem import Problem
from exporter.settings import MINUTE
from exporter.words import some_of

NAMED_SIGNS = 3
READ_ERROR_GRACE = 2 * MINUTE
"""Nobody is woken for a request that fails once."""


def untested_problems(airflow: AirflowVerdicts) -> Iterator[Problem]:
    if airflow.untested:
        yield Problem(kinds.UNTESTED, "airflow", untested_detail(airflow))


def untested_detail(airflow: AirflowVerdicts) -> str:
    signs = some_of(airflow.untested, NAMED_SIGNS)
    return f"this release is untested, so verdicts may be wrong: it has {signs}"


def unknown_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    doubt = None if verdict.dag.paused else verdict.facts.doubt
    if doubt or verdict.lateness is None:
        detail, dag = doubt or "cannot tell when its next run is due", verdict.dag
        url = airflow.links.dag(dag.dag_id)
        severity = _urgency(verdict.facts) if doubt else None
        grace = READ_ERROR_GRACE if verdict.facts.read_error else 0
        yield Problem(kinds.UNKNOWN, dag.dag_id, detail, url, dag, grace=grace, raised_to=severity)


def _urgency(facts: DagFacts) -> Severity | None:
    """A doubt is blindness if it can hide the DAG's failures."""
    if facts.runs_unknown:
        return kinds.BLIND.severity
    deciding = newest_finished(facts.runs)
    masks_real_runs = deciding is not None and deciding.misdated and deciding is not facts.runs[-1]
    return kinds.BLIND.severity if masks_real_runs else None
