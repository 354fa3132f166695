"""Which failures are news, and what has become of one. Unlike other problems, a failure is an event too."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from sqlalchemy import select

from alerting.incidents.ledger import Ledger
from alerting.store.columns import Json, storable
from alerting.store.incidents import Event, EventType, Incident, SeenFailure, Status
from alerting.tracebacks.trace import Attempt
from exporter.checks.failures import went_wrong
from exporter.checks.model import AirflowVerdicts, DagVerdict, Failure, FailureStatus
from exporter.evaluation import out_of_sight
from exporter.model.facts import Run, newest_finished
from exporter.model.links import execution_date
from exporter.settings import DAY, HOUR

REMEMBERED_FAILURES = 50
OUT_OF_SIGHT_FOR = 30 * DAY
"""For how long the failures of a DAG that is gone stay known, in case it comes back."""


def is_failure(incident: Incident) -> bool:
    return "run_state" in incident.details


def is_current(failure: Failure) -> bool:
    return failure.status is not FailureStatus.EARLIER


def take_news(ledger: Ledger, airflow: AirflowVerdicts) -> dict[str, list[Failure]]:
    """By DAG, the one to show first; their causes start with the new ones. Notes all of them as seen."""
    seen: dict[str, dict[str, SeenFailure]] = defaultdict(dict)
    for row in ledger.state.session.scalars(select(SeenFailure)):
        seen[row.dag_id][row.run_id] = row
    horizon, last_look = ledger.get("horizon", 0), ledger.get("last_look", airflow.now)
    paused = {dag_id for dag_id, verdict in airflow.dags.items() if verdict.dag.paused}
    paused_before = set(ledger.get("paused", paused))

    news = {}
    for dag_id, verdict in airflow.dags.items():
        runs = seen.pop(dag_id, {})
        # What failed just before a pause is told; what somebody runs by hand in a paused DAG is their own affair.
        watched = verdict.failures if dag_id in paused_before else verdict.unfixed
        if dag_id not in paused_before:
            watched = (*watched, *_missed(verdict, airflow, last_look))
        if found := [new for each in watched if (new := _if_new(each, runs.get(storable(each.run.run_id)), horizon))]:
            news[dag_id] = sorted(found, key=lambda failure: not is_current(failure))
        _note_as_seen(ledger, verdict, runs)
    for row in (row for runs in seen.values() for row in runs.values()):
        if ledger.now - row.first_seen > OUT_OF_SIGHT_FOR:
            ledger.state.session.delete(row)
    ledger.put("paused", sorted(paused))
    ledger.put("last_look", airflow.now)
    # Earlier failures were in sight long ago.
    ledger.put("horizon", airflow.now // HOUR * HOUR + HOUR - DAY)
    return news


def log_failures(ledger: Ledger, incident: Incident, news: Sequence[Failure], verdict: DagVerdict) -> None:
    """The incident already describes the first of them."""
    earlier = ledger.latest(incident, EventType.FAILED, REMEMBERED_FAILURES)
    known = [names for event in earlier for names in event.data.get("failures", ())]
    known_runs = {run_id for run_id, _ in known}
    names = [[failure.run.run_id, failure.causes[0].task_id if failure.causes else ""] for failure in news]
    incident.failed_runs += sum(run_id not in known_runs for run_id, _ in names)
    if incident.acknowledged_by and earlier and _was_paused_since(ledger, incident, earlier[0]):
        # The pause was the answer, and whoever ended it believes the DAG to be fixed.
        incident.forget_answer()
    ledger.log(
        incident,
        EventType.FAILED,
        failures=names[:REMEMBERED_FAILURES],
        attempt=_first_attempt(news[0]),
        again=bool(earlier),
        same_run=news[0].run.run_id in known_runs,
        after_clearing=any(each in known for each in names),
        resumed=incident.interrupted,
        superseded=outcome(verdict, incident.details)[0] is Status.OVER,
        others=len(news) - 1,
    )
    incident.error, incident.interrupted = None, False


def _was_paused_since(ledger: Ledger, incident: Incident, failure: Event) -> bool:
    """Its last change of status can be the end of the pause."""
    changes = ledger.latest(incident, EventType.STATUS, 2)
    return any(each.data.get("status") == Status.PAUSED and each.id > failure.id for each in changes)


def outcome(verdict: DagVerdict | None, details: Json) -> tuple[Status, str | None]:
    """With `OVER`, the run that proves it. That a failure has left the verdicts proves nothing."""
    if (ending := out_of_sight(verdict)) or verdict is None:
        return Status(ending or Status.DELETED), None
    run_id = details["run_id"]
    run = next((run for run in verdict.facts.runs if run.run_id == run_id), None)
    still_failed = any(failure.run.run_id == run_id for failure in verdict.failures)
    success = _success_since(verdict, details, run)
    if run and not run.finished and not still_failed and not success:
        return Status.CLEARED, None
    if any(map(is_current, verdict.failures)):
        return Status.OPEN, None
    if success:
        return Status.OVER, success.run_id
    return Status.OPEN if still_failed else Status.AGED_OUT, None


def _success_since(verdict: DagVerdict, details: Json, failed: Run | None) -> Run | None:
    """The failed run itself, once fixed; else a newer one that ended after the failure."""
    newest = newest_finished(verdict.facts.runs)
    if newest and (newest.due < details["due"] or (newest.ended or 0) < details["time"]):
        newest = None
    good = (run for run in (failed, newest) if run and run.state == "success" and not went_wrong(verdict.facts, run))
    return next(good, None)


def _missed(verdict: DagVerdict, airflow: AirflowVerdicts, last_look: float) -> Iterator[Failure]:
    """Those that came and left the verdicts while nobody looked: by being cleared, or by growing old."""
    long_away = airflow.now - last_look > DAY
    if not (long_away or airflow.cleared_failures):
        return
    in_sight = {failure.run.id for failure in verdict.unfixed}
    for pk in verdict.facts.runs_by_id if long_away else airflow.cleared_failures.keys() & verdict.facts.tasks.keys():
        run = verdict.facts.runs_by_id[pk]
        tasks = (*airflow.cleared_failures.get(pk, ()), *verdict.facts.tasks.get(pk, ()))
        causes = tuple(task for task in tasks if task.failed and (task.ended or 0) > last_look)
        if pk not in in_sight and (causes or (run.state == "failed" and (run.ended or 0) > last_look)):
            # As it was then.
            yield Failure(run._replace(state="failed"), FailureStatus.EARLIER, causes, ())


def _first_attempt(failure: Failure) -> Attempt | None:
    if not failure.causes:
        return None
    run, task = failure.run, failure.causes[0]
    return Attempt(
        run.dag_id, run.run_id, task.task_id, task.map_index, task.try_number, execution_date(run), *(task.region or ())
    )


def _note_as_seen(ledger: Ledger, verdict: DagVerdict, rows: Mapping[str, SeenFailure]) -> None:
    in_sight = {storable(failure.run.run_id): failure for failure in verdict.unfixed}
    for run_id, failure in in_sight.items():
        if (row := rows.get(run_id)) is None:
            row = SeenFailure(dag_id=verdict.dag.dag_id, run_id=run_id, first_seen=ledger.now)
            ledger.state.session.add(row)
        row.tries, row.run_started = {task.task_id: task.try_number for task in failure.causes}, _run_started(failure)
    # A run that was cleared is forgotten, so its next failure is news.
    for run_id in () if verdict.dag.paused else rows.keys() - in_sight.keys():
        ledger.state.session.delete(rows[run_id])


def _run_started(failure: Failure) -> float | None:
    return (failure.run.started or 0) if failure.run.finished else None


def _if_new(failure: Failure, seen: SeenFailure | None, horizon: float) -> Failure | None:
    if seen is None:
        last_change = max(failure.time, failure.run.ended or 0)
        return failure if not failure.run.finished or last_change >= horizon else None
    if not failure.causes:
        return failure if _run_started(failure) != seen.run_started else None
    new = [task for task in failure.causes if seen.tries.get(task.task_id) != task.try_number]
    old = [task for task in failure.causes if seen.tries.get(task.task_id) == task.try_number]
    return failure._replace(causes=(*new, *old)) if new else None
