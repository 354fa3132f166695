"""DAGs that are paused or gone, and so do nothing."""

from collections.abc import Iterator

from exporter.checks.model import AirflowVerdicts, DagVerdict
from exporter.model.facts import GoneDag, newest_finished
from exporter.model.retention import HISTORY
from exporter.problems import kinds
from exporter.problems.details import DeletedDag, FailureLimit, GoneDags, PausedDag
from exporter.problems.problem import Problem, problem_id
from exporter.settings import MINUTE
from exporter.words import count, duration, some_of

NAMED_DAGS = 5
DEPLOYMENT = 2 * MINUTE
"""Files can be absent for a moment while they are replaced."""


def pause_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    dag, facts = verdict.dag, verdict.facts
    if verdict.stops.paused_by_airflow:
        # It speaks for the failure, so it names the task.
        last = (each for each in verdict.failures if each.run == newest_finished(facts.runs) and each.causes)
        failed = "".join(f"{failure.cause} failed; " for failure in last)
        runs = count(dag.pauses_after, "failed run")
        yield Problem(
            kinds.PAUSED_BY_AIRFLOW,
            dag.dag_id,
            f"{failed}Airflow paused it after {runs} (max_consecutive_failed_dag_runs)",
            airflow.links.dag(dag.dag_id),
            dag,
            details=FailureLimit(dag.pauses_after),
        )
    elif dag.paused and (facts.unfinished_runs or (facts.runs and facts.runs[0].due >= airflow.now - HISTORY)):
        yield paused_problem(verdict, airflow)


def paused_problem(verdict: DagVerdict, airflow: AirflowVerdicts) -> Problem:
    dag, last = verdict.dag, newest_finished(verdict.facts.runs)
    ended = (last.ended or last.due) if last else None
    parts = ["paused"]
    if last and ended:
        outcome = "failed" if last.state == "failed" else "ended"
        parts.append(f"its last run {outcome} {duration(max(airflow.now - ended, 0))} ago")
    if unfinished := verdict.facts.unfinished_runs:
        parts.append(f"{count(len(unfinished), 'run')} cannot go on")
    url = airflow.links.dag(dag.dag_id)
    return Problem(kinds.PAUSED, dag.dag_id, "; ".join(parts), url, dag, details=PausedDag(ended))


def departure_problems(airflow: AirflowVerdicts) -> Iterator[Problem]:
    departures = airflow.installation.departures
    unparsed = airflow.installation.dag_processor.wholly_down
    processor = problem_id(kinds.DAG_PROCESSOR, "DAG processor") if unparsed else None
    # The grace then starts when the DAG processor is back, which needs a while to find them again.
    grace = 0 if unparsed else DEPLOYMENT
    if together := departures.together:
        names = [gone.dag.dag_id for gone in together]
        detail = f"{len(names)} of {len(names) + len(airflow.dags)} DAGs went inactive: {some_of(names, NAMED_DAGS)}"
        details = GoneDags(len(names), tuple(names[:NAMED_DAGS]))
        many = Problem(kinds.DAGS_GONE, "DAGs", detail, details=details, grace=grace, cause=processor)
        yield many
        yield from (_deleted(gone, airflow, many.id, grace) for gone in together)
    yield from (_deleted(gone, airflow, processor, grace) for gone in departures.alone)


def _deleted(gone: GoneDag, airflow: AirflowVerdicts, cause: str | None, grace: float) -> Problem:
    return Problem(
        kinds.DELETED,
        gone.dag.dag_id,
        f"inactive, last parsed {duration(max(airflow.now - gone.last_parsed, 0))} ago from {gone.file}",
        dag=gone.dag,
        details=DeletedDag(gone.file, gone.last_parsed),
        grace=grace,
        cause=cause,
    )
