"""The problems that are states rather than events: all but failures."""

from collections import defaultdict
from collections.abc import Collection, Iterator

from alerting.incidents.model import Kind, Moment, Problem, Status
from alerting.tracebacks.masking import mask_secrets
from exporter.feed import Reading
from exporter.settings import MINUTE
from exporter.verdicts.model import AirflowVerdicts, DagVerdict, StuckReason, StuckTask

# A source that has never answered has no series to withdraw. These stand for three refreshes at the default pace.
FIRST_ANSWER = {"airflow": MINUTE, "workers": 2 * MINUTE, "statsd": 4 * MINUTE, "freshness": 15 * MINUTE}
FIRST_READ = 15 * MINUTE


def conditions(moment: Moment, secrets: Collection[str]) -> Iterator[Problem]:
    snapshot = moment.snapshot
    for reading in snapshot.readings:
        if _blind(reading, moment.uptime):
            yield blindness(reading, secrets)
    if moment.rota_error:
        details = {"reason": mask_secrets(moment.rota_error, secrets)}
        yield Problem(kind=Kind.ROTA, name="rota", details=details, suppressed=not moment.rota_broken)
    if snapshot.workers and (workers := snapshot.workers.value) and workers.short:
        yield Problem(kind=Kind.WORKERS, name="workers", source="workers", details=workers._asdict())
    if airflow := snapshot.airflow.value:
        yield from _of_airflow(airflow, secrets)
        for verdict in airflow.dags.values():
            if not verdict.dag.paused:
                yield from _stuck(verdict, airflow)
                yield from _late(verdict, airflow)


def blindness(reading: Reading[object], secrets: Collection[str]) -> Problem:
    details = {"reason": mask_secrets(reading.error or "", secrets), "last_success": reading.last_success}
    return Problem(kind=Kind.BLIND, name=reading.source, source=reading.source, details=details)


def out_of_sight(verdict: DagVerdict | None) -> Status | None:
    """Why a DAG's problems can vanish without having been fixed."""
    if verdict is None:
        return Status.DELETED
    if verdict.dag.import_error:
        return Status.IMPORT_ERROR
    return Status.PAUSED if verdict.dag.paused else None


def _blind(reading: Reading[object], uptime: float) -> bool:
    if reading.value is not None:
        return False
    if reading.last_success is not None:
        return True
    return uptime >= (FIRST_READ if reading.refresh_seconds is None else FIRST_ANSWER[reading.source])


def _of_airflow(airflow: AirflowVerdicts, secrets: Collection[str]) -> Iterator[Problem]:
    if airflow.scheduler_silent:
        yield Problem(kind=Kind.SCHEDULER, name="scheduler", details={"heartbeat": airflow.scheduler_heartbeat})
    for queue in airflow.queues:
        if queue.stalled:
            yield Problem(kind=Kind.QUEUE, name=queue.name, details={"since": _minute(airflow.now - queue.oldest)})
    for fault in airflow.import_faults:
        yield Problem(kind=Kind.IMPORT_ERROR, name=fault.file, details={"reason": mask_secrets(fault.message, secrets)})


def _stuck(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    by_run: dict[str, list[StuckTask]] = defaultdict(list)
    for task in sorted(verdict.stuck, key=lambda task: list(StuckReason).index(task.reason)):
        by_run[task.run_id].append(task)
    for run_id, stuck in by_run.items():
        shown = [task for task in stuck if not (airflow.scheduler_silent and task.reason is StuckReason.SCHEDULED)]
        tasks = [
            {"id": task.task_id, "reason": task.reason, "since": _minute(airflow.now - task.seconds), "url": task.url}
            for task in shown
        ]
        yield Problem(
            kind=Kind.STUCK,
            name=verdict.dag.dag_id,
            run_id=run_id,
            details={"run_id": run_id, "tasks": tasks, "url": stuck[0].url},
            # Queued tasks are announced as their stalled queue.
            suppressed=all(task.reason is StuckReason.QUEUED for task in shown),
        )


def _late(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    dag_id = verdict.dag.dag_id
    if verdict.overdue:
        details = {"due": _minute(airflow.now - verdict.overdue), "url": airflow.links.dag(dag_id)}
        yield Problem(kind=Kind.OVERDUE, name=dag_id, details=details, suppressed=airflow.scheduler_silent)
    elif verdict.lateness is None or verdict.lateness.blocked:
        yield Problem(kind=Kind.OVERDUE, name=dag_id, suppressed=True)
    for running in verdict.timing.running:
        if running.long:
            run = running.run
            details = {
                "run_id": run.run_id,
                "started": run.started,
                "usual": running.usual,
                "limit": running.limit,
                "task": running.current_task,
                "url": airflow.links.run(run),
            }
            yield Problem(kind=Kind.RUNNING_LONG, name=dag_id, run_id=run.run_id, details=details)


def _minute(time: float) -> float:
    """A time worked out from an age wobbles in its last digits."""
    return round(time, 3) // MINUTE * MINUTE
