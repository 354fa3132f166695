"""Which failures are news, and what has become of one that was announced."""

from alerting.incidents.conditions import out_of_sight
from alerting.incidents.model import Kind, Memory, Problem, SeenFailure, Status
from alerting.tracebacks.trace import Attempt
from exporter.model.facts import Run, newest_finished
from exporter.model.links import Links, execution_date
from exporter.settings import DAY, HOUR
from exporter.verdicts.failures import went_wrong
from exporter.verdicts.model import AirflowVerdicts, DagVerdict, Failure, FailureStatus

NAMED_TASKS = 5


def take_news(memory: Memory, airflow: AirflowVerdicts) -> dict[str, list[Failure]]:
    """By DAG, the one to show first; their causes start with the new ones. Notes all of them as seen."""
    news = {}
    for dag_id, verdict in airflow.dags.items():
        seen = memory.seen.get(dag_id, {})
        found = [new for each in verdict.failures if (new := _if_new(each, seen.get(each.run.run_id), memory.horizon))]
        if found:
            news[dag_id] = sorted(found, key=lambda failure: not is_current(failure))
        in_sight = {failure.run.run_id: _as_seen(failure) for failure in verdict.failures}
        # A run that was cleared is forgotten, so its next failure is news.
        memory.seen[dag_id] = seen | in_sight if verdict.dag.paused else in_sight
    watched = airflow.dags.keys() | {incident.problem.name for incident in memory.incidents}
    memory.seen = {dag_id: runs for dag_id, runs in memory.seen.items() if runs and dag_id in watched}
    # In whole hours, so that a quiet refresh has nothing to write.
    memory.horizon = airflow.now // HOUR * HOUR + HOUR - DAY
    return news


def is_current(failure: Failure) -> bool:
    return failure.status is not FailureStatus.EARLIER


def failure_problem(verdict: DagVerdict, failure: Failure, links: Links) -> Problem:
    run, streak = failure.run, verdict.streak
    # An unfinished run is not yet part of the streak that it extends.
    extends = streak is not None and not run.finished and run.due > streak.first.due
    details = {
        "run_id": run.run_id,
        "run_state": run.state,
        "due": run.due,
        "time": failure.time,
        "causes": [
            {"id": task.task_id, "failed": task.failed, "instances": task.instances}
            for task in failure.causes[:NAMED_TASKS]
        ],
        "cause_count": len(failure.causes),
        "blocked": [task.task_id for task in failure.blocked[:NAMED_TASKS]],
        "blocked_count": len(failure.blocked),
        "broken_runs": streak.runs + extends if streak else 0,
        "broken_since": streak.first.run_id if streak else None,
        "owners": list(verdict.dag.owners),
        "url": links.run(run),
        "log_url": failure.url(links) if failure.causes else "",
    }
    return Problem(kind=Kind.FAILURE, name=verdict.dag.dag_id, details=details)


def first_attempt(failure: Failure) -> Attempt | None:
    if not failure.causes:
        return None
    run, task = failure.run, failure.causes[0]
    return Attempt(run.dag_id, run.run_id, task.task_id, task.map_index, task.try_number, execution_date(run))


def outcome(verdict: DagVerdict | None, problem: Problem) -> tuple[Status, str | None]:
    """With `OVER`, the run that proves it. That a failure has left the verdicts proves nothing."""
    if (reason := out_of_sight(verdict)) or verdict is None:
        return reason or Status.DELETED, None
    run_id = problem.details["run_id"]
    run = next((run for run in verdict.facts.runs if run.run_id == run_id), None)
    still_failed = any(failure.run.run_id == run_id for failure in verdict.failures)
    success = _success_since(verdict, problem, run)
    if run and not run.finished and not still_failed and not success:
        return Status.CLEARED, None
    if any(map(is_current, verdict.failures)):
        return Status.OPEN, None
    if success:
        return Status.OVER, success.run_id
    return Status.OPEN if still_failed else Status.AGED_OUT, None


def _success_since(verdict: DagVerdict, problem: Problem, failed: Run | None) -> Run | None:
    """The failed run itself, once fixed; else a newer one that ended after the failure."""
    newest = newest_finished(verdict.facts.runs)
    if newest and (newest.due < problem.details["due"] or (newest.ended or 0) < problem.details["time"]):
        newest = None
    good = (run for run in (failed, newest) if run and run.state == "success" and not went_wrong(verdict.facts, run))
    return next(good, None)


def _as_seen(failure: Failure) -> SeenFailure:
    tries = {task.task_id: task.try_number for task in failure.causes}
    return SeenFailure(tries=tries, run_started=(failure.run.started or 0) if failure.run.finished else None)


def _if_new(failure: Failure, seen: SeenFailure | None, horizon: float) -> Failure | None:
    if seen is None:
        last_change = max(failure.time, failure.run.ended or 0)
        return failure if not failure.run.finished or last_change >= horizon else None
    if not failure.causes:
        return failure if _as_seen(failure).run_started != seen.run_started else None
    new = [task for task in failure.causes if seen.tries.get(task.task_id) != task.try_number]
    old = [task for task in failure.causes if seen.tries.get(task.task_id) == task.try_number]
    return failure._replace(causes=(*new, *old)) if new else None
