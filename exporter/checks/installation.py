"""Problems that belong to no one DAG: Airflow's processes, queues, pools and its files."""

from collections.abc import Iterator

from exporter.checks.doubts import READ_ERROR_GRACE
from exporter.checks.model import AirflowVerdicts
from exporter.checks.stops.model import Process, StalledPool
from exporter.model.gaps import Fact
from exporter.problems import kinds
from exporter.problems.details import (
    BrokenImport,
    BusySlots,
    PoolHolders,
    SilentDagProcessor,
    SilentProcess,
    StalledQueue,
)
from exporter.problems.problem import Problem, problem_id
from exporter.settings import MINUTE
from exporter.words import count, duration, some_of, to_the_minute

NAMED_HOLDERS = 3
_DIED_TOGETHER = 2 * MINUTE
_NEXT_HEARTBEAT = 30
"""Processes that die together fall silent a few seconds apart."""


def installation_problems(airflow: AirflowVerdicts) -> Iterator[Problem]:
    if airflow.scheduler_silent:
        heartbeat = airflow.scheduler_heartbeat
        yield Problem(kinds.SCHEDULER, "scheduler", _silence(heartbeat, airflow.now), details=SilentProcess(heartbeat))
    else:
        yield from _scheduling_problems(airflow)
    yield from _process_problems(airflow)
    yield from (_pool_problem(pool, airflow) for pool in airflow.installation.stalled_pools)
    for queue in airflow.queues:
        if queue.stalled:
            detail = f"nothing starts, and the oldest task has waited {duration(queue.oldest)}"
            yield Problem(
                kinds.QUEUE, queue.name, detail, details=StalledQueue(to_the_minute(airflow.now - queue.oldest))
            )
    for fault in airflow.import_faults:
        detail = "Airflow cannot import this file"
        yield Problem(kinds.IMPORT_ERROR, fault.file, detail, details=BrokenImport(fault.message))


def scheduler_cause(airflow: AirflowVerdicts) -> str:
    """The id of the problem that would explain a run that does not start."""
    return problem_id(kinds.SCHEDULER if airflow.scheduler_silent else kinds.SCHEDULER_IDLE, "scheduler")


def _silence(heartbeat: float | None, now: float) -> str:
    return "has never run" if heartbeat is None else f"silent for {duration(now - heartbeat)}"


def _scheduling_problems(airflow: AirflowVerdicts) -> Iterator[Problem]:
    installation = airflow.installation
    if installation.starts_no_runs:
        yield Problem(kinds.SCHEDULER_IDLE, "scheduler", "it has a heartbeat, and starts no run of any DAG")
    if installation.queues_no_tasks:
        busy = installation.busy_slots
        why, grace = "no pool or limit of theirs holds them back", 0.0
        if Fact.POOLS in installation.gaps:
            why, grace = "a full pool may hold them back, since pools cannot be read", READ_ERROR_GRACE
        detail = f"{why}, and {count(busy, 'task')} running or queued"
        yield Problem(kinds.PARALLELISM, "scheduler", detail, details=BusySlots(busy), grace=grace)


def _process_problems(airflow: AirflowVerdicts) -> Iterator[Problem]:
    triggerer, processor = airflow.installation.triggerer, airflow.installation.dag_processor
    if triggerer.down:
        detail = f"{_silence(triggerer.heartbeat, airflow.now)}, and work depends on it"
        yield Problem(
            kinds.TRIGGERER,
            "triggerer",
            detail,
            details=SilentProcess(triggerer.heartbeat),
            grace=_NEXT_HEARTBEAT,
            cause=_with_the_scheduler(triggerer, airflow),
        )
    if processor.down:
        parsed, bundles = processor.last_work, processor.bundles
        of_which = f" of the bundle{'s' * (len(bundles) > 1)} {', '.join(bundles)}" if bundles else ""
        yield Problem(
            kinds.DAG_PROCESSOR,
            "DAG processor",
            f"no DAG{of_which} parsed for {duration(airflow.now - parsed)}"
            if parsed
            else _silence(processor.heartbeat, airflow.now),
            details=SilentDagProcessor(processor.heartbeat, parsed),
            grace=_NEXT_HEARTBEAT,
            cause=_with_the_scheduler(processor, airflow),
        )


def _with_the_scheduler(process: Process, airflow: AirflowVerdicts) -> str | None:
    """The scheduler's problem, if both stopped at once: then all of Airflow is down, which is one fault."""
    last_seen = process.last_work or process.heartbeat
    if last_seen is None or airflow.scheduler_heartbeat is None:
        return None
    # A DAG processor with no heartbeat of its own is part of the scheduler.
    together = process.heartbeat is None or abs(last_seen - airflow.scheduler_heartbeat) <= _DIED_TOGETHER
    return problem_id(kinds.SCHEDULER, "scheduler") if together else None


def _pool_problem(pool: StalledPool, airflow: AirflowVerdicts) -> Problem:
    holders = list(dict.fromkeys(f"{dag_id}.{task_id}" for dag_id, _, task_id in pool.holders))
    if pool.slots is None:
        why = "it does not exist"
    elif holders:
        why = f"it has {count(pool.slots, 'slot')}, held by {some_of(holders, NAMED_HOLDERS)}"
    else:
        why = f"it has {count(pool.slots, 'slot')}, which is too few"
    return Problem(
        kinds.POOL,
        pool.name,
        f"{count(pool.waiting, 'task')} waiting; {why}",
        details=PoolHolders(pool.slots, tuple(holders[:NAMED_HOLDERS])),
        cause=_stuck_holder(pool, airflow),
    )


def _stuck_holder(pool: StalledPool, airflow: AirflowVerdicts) -> str | None:
    """If all that hold the pool are stuck themselves, the problem of the first."""
    verdicts = filter(None, map(airflow.dags.get, {dag_id for dag_id, _, _ in pool.holders}))
    stuck = {task[:3] for verdict in verdicts for task in verdict.stuck if not task.pool and not task.waits_for}
    if not pool.holders or not stuck.issuperset(pool.holders):
        return None
    dag_id, run_id, _ = pool.holders[0]
    return problem_id(kinds.STUCK, dag_id, run_id)
