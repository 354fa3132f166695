"""Turns the results of checking Airflow into Prometheus samples. The gauges about durations are in `timing.py`."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from exporter.checks.faults import DELETED_DAGS
from exporter.checks.model import AirflowVerdicts, DagVerdict, Failure, FailureStatus, Process, StuckTask
from exporter.metrics import catalog
from exporter.metrics.metric import Column, Sample
from exporter.model.facts import FINISHED_RUN_STATES, DagFacts, Task
from exporter.model.gaps import WHOLE_LISTS, Fact
from exporter.model.links import Links
from exporter.model.records import ChangeKind
from exporter.stats.activity import Activity

EARLIER_FAILURES_KEPT = 3
FLAKY_TASKS_LISTED = 5
LONGEST_CONDITION = 200
STUCK_TASKS_LISTED = 50
"""The most stuck tasks that get series of their own, per DAG. A backlog can hold tens of thousands."""


def installation_samples(verdicts: AirflowVerdicts) -> Iterator[Sample]:
    """Yields the samples about Airflow as a whole: its processes, import errors, queues and pools."""
    heartbeat = verdicts.scheduler_heartbeat
    yield catalog.SCHEDULER_HEARTBEAT.sample(heartbeat)
    yield catalog.SCHEDULER_HEARTBEAT_AGE.sample(None if heartbeat is None else max(verdicts.now - heartbeat, 0))
    yield catalog.SCHEDULER_SILENT.sample(verdicts.scheduler_silent)
    yield from _process_samples(verdicts)
    yield catalog.SCHEMA_UNTESTED.sample(bool(verdicts.untested))
    if Fact.IMPORT_ERRORS not in verdicts.installation.gaps:
        yield catalog.IMPORT_ERRORS.sample(len(verdicts.import_errors))
    for fault in verdicts.import_errors:
        yield catalog.IMPORT_ERROR_INFO.sample(1, fault.file)
    for state, count in verdicts.task_counts.items():
        yield catalog.TASKS.sample(count, state)
    for queue in verdicts.queues:
        yield catalog.QUEUE_OLDEST.sample(queue.oldest, queue.name)
        yield catalog.QUEUE_STALLED.sample(queue.stalled, queue.name)
    for pool in verdicts.pools:
        yield catalog.POOL_SLOTS.sample(pool.slots if pool.slots >= 0 else None, pool.name)
        yield catalog.POOL_USED_SLOTS.sample(pool.used, pool.name)
        yield catalog.POOL_WAITING_TASKS.sample(pool.waiting, pool.name)
        yield catalog.POOL_FULL.sample(pool.full, pool.name)


def _process_samples(verdicts: AirflowVerdicts) -> Iterator[Sample]:
    installation = verdicts.installation
    processes = {
        "scheduler": Process(verdicts.scheduler_heartbeat, not verdicts.scheduler_silent),
        "triggerer": installation.triggerer,
        "dag_processor": installation.dag_processor,
    }
    for name, process in processes.items():
        yield catalog.PROCESS_UP.sample(process.up, name)
        if process.up is not None and (sign_of_life := process.last_work or process.heartbeat):
            yield catalog.PROCESS_HEARTBEAT_AGE.sample(max(verdicts.now - sign_of_life, 0), name)
    if all(fault.part is not DELETED_DAGS for fault in verdicts.faults):
        yield catalog.DAGS_GONE.sample(len(installation.deleted_dags.together) + len(installation.deleted_dags.alone))
    for fact, gap in installation.gaps.items():
        yield catalog.FACT_UNKNOWN.sample(1 if gap.grant or fact in WHOLE_LISTS else None, fact.name.lower())


def dag_samples(facts: DagFacts, activity: Activity, links: Links) -> Iterator[Sample]:
    """Yields the samples about a DAG's settings and its recent runs, which seldom change."""
    dag, dag_id = facts.dag, facts.dag.dag_id
    yield catalog.DAG_INFO.sample(1, dag_id, ", ".join(dag.owners), dag.schedule.text, links.dag(dag_id))
    for owner in dag.owners or [catalog.NO_OWNER_OR_TAG]:
        yield catalog.DAG_OWNER_INFO.sample(1, dag_id, owner)
    for tag in dag.tags or [catalog.NO_OWNER_OR_TAG]:
        yield catalog.DAG_TAG_INFO.sample(1, dag_id, tag)
    yield catalog.DAG_PAUSED.sample(dag.paused, dag_id)
    yield catalog.DAG_IMPORT_ERROR.sample(dag.import_error or None, dag_id)
    yield from _activity_samples(facts, activity)


def check_samples(verdict: DagVerdict, links: Links) -> Iterator[Sample]:
    """Yields the samples about what the checks found in a DAG. Many of them change with every refresh."""
    dag_id = verdict.dag.dag_id
    if verdict.lateness and not verdict.lateness.unwatched:
        yield catalog.DAG_OVERDUE.sample(verdict.lateness.overdue, dag_id)
        yield catalog.DAG_BLOCKED.sample(verdict.lateness.blocked or None, dag_id)
    if (wait := verdict.asset_wait) and wait.late:
        yield catalog.DAG_ASSET_WAIT.sample(wait.late, dag_id, wait.awaited.text[:LONGEST_CONDITION])
    if queued := verdict.queued_runs:
        yield catalog.DAG_QUEUED_RUN_WAIT.sample(queued.seconds, dag_id, queued.reason)
    for waiting in verdict.waiting:
        yield catalog.TASK_WAITING.sample(waiting.seconds, dag_id, waiting.task_id, waiting.kind)
    yield from _problem_samples(verdict, links)


def change_samples(last_changes: Mapping[tuple[str, ChangeKind], float]) -> Iterator[Sample]:
    for (dag_id, kind), time in sorted(last_changes.items()):
        yield catalog.DAG_LAST_CHANGE.sample(time, dag_id, kind)


def _activity_samples(facts: DagFacts, activity: Activity) -> Iterator[Sample]:
    dag_id = facts.dag.dag_id
    if facts.runs:
        yield catalog.DAG_LAST_RUN_STATE.sample(1, dag_id, facts.runs[0].state)
    for state, count in activity.runs.items():
        metric = catalog.DAG_FINISHED_RUNS if state in FINISHED_RUN_STATES else catalog.DAG_ACTIVE_RUNS
        yield metric.sample(count, dag_id, state)
    for state, count in activity.runs_last_hour.items():
        yield catalog.DAG_FINISHED_RUNS_LAST_HOUR.sample(count, dag_id, state)
    yield catalog.DAG_LAST_SUCCESS.sample(activity.last_success, dag_id)
    yield catalog.DAG_SUCCESS_RATIO.sample(activity.success_ratio, dag_id)
    yield catalog.DAG_RETRIES.sample(activity.retries, dag_id)
    for flaky in activity.flaky[:FLAKY_TASKS_LISTED]:
        yield catalog.TASK_RETRIED_RATIO.sample(len(flaky.retries) / flaky.runs, dag_id, flaky.task_id)
        yield catalog.TASK_RETRY_LOST.sample(flaky.lost_seconds, dag_id, flaky.task_id)
    yield catalog.DAG_START_DELAY.sample(activity.start_delay, dag_id)
    yield catalog.DAG_MEAN_DURATION.sample(activity.mean_duration, dag_id, "database")


def _problem_samples(verdict: DagVerdict, links: Links) -> Iterator[Sample]:
    dag_id = verdict.dag.dag_id
    yield catalog.DAG_FAILING.sample(verdict.failing, dag_id)
    yield catalog.DAG_FAILURE_STREAK.sample(verdict.streak.runs if verdict.streak else None, dag_id)
    leading, _ = _split_failures(verdict)
    for failure in leading:
        yield from _failure_samples(failure, links)
    yield catalog.DAG_STUCK_TASKS.sample(len(verdict.stuck), dag_id)
    listed = _listed_stuck_tasks(verdict)
    for stuck in listed:
        yield catalog.TASK_STUCK.sample(stuck.seconds, dag_id, stuck.run_id, stuck.task_id, stuck.reason)
        yield catalog.TASK_STUCK_INFO.sample(1, dag_id, stuck.run_id, stuck.task_id, stuck.reason, stuck.url)
    troubled = {failure.run.run_id for failure in leading} | {stuck.run_id for stuck in listed}
    for run in verdict.facts.runs if troubled else verdict.facts.unfinished_runs:
        if run.state == "running" or run.run_id in troubled:
            yield catalog.RUN_INFO.sample(1, dag_id, run.run_id, links.run(run))


def _listed_stuck_tasks(verdict: DagVerdict) -> list[StuckTask]:
    """Returns the stuck tasks to publish, up to `STUCK_TASKS_LISTED`.

    Those with the rarest reason come first, so that many queued tasks cannot crowd out one hung task.
    """
    if not verdict.stuck:
        return []
    of_reason = Counter(stuck.reason for stuck in verdict.stuck)
    return heapq.nsmallest(STUCK_TASKS_LISTED, verdict.stuck, key=lambda each: (of_reason[each.reason], -each.seconds))


def unlisted_series(verdict: DagVerdict) -> int:
    """Returns how many series go unpublished because the DAG has more than `STUCK_TASKS_LISTED` stuck tasks.

    Each stuck task has two series.
    """
    return 2 * max(len(verdict.stuck) - STUCK_TASKS_LISTED, 0)


def _split_failures(verdict: DagVerdict) -> tuple[list[Failure], list[Failure]]:
    """Splits a DAG's failed runs into those that are always published, and older ones that are published if they fit.

    A DAG that runs often can have hundreds of failed runs after a bad day.
    """
    earlier = [failure for failure in verdict.failures if failure.status is FailureStatus.EARLIER]
    current = [failure for failure in verdict.failures if failure.status is not FailureStatus.EARLIER]
    return current + earlier[:EARLIER_FAILURES_KEPT], earlier[EARLIER_FAILURES_KEPT:]


def older_failure_samples(verdict: DagVerdict, links: Links) -> Iterator[Sample]:
    with_stuck_tasks = {stuck.run_id for stuck in _listed_stuck_tasks(verdict)}
    for failure in _split_failures(verdict)[1]:
        yield from _failure_samples(failure, links)
        if (run := failure.run).run_id not in with_stuck_tasks:
            yield catalog.RUN_INFO.sample(1, run.dag_id, run.run_id, links.run(run))


def _failure_samples(failure: Failure, links: Links) -> Iterator[Sample]:
    run = failure.run.dag_id, failure.run.run_id
    yield catalog.RUN_FAILURE_INFO.sample(1, *run, failure.status, failure.cause, failure.url(links))
    yield catalog.RUN_FAILURE_TIME.sample(failure.time, *run)
    yield catalog.RUN_BLOCKED_TASKS.sample(failure.blocked_instances, *run)
    for task in failure.causes:
        yield catalog.TASK_FAILED.sample(task.failed, *run, task.task_id)


def task_samples(facts: DagFacts, activity: Activity) -> Iterator[Column]:
    """Yields the task states of the DAG's newest run, and each task's mean duration."""
    dag_id, means = facts.dag.dag_id, activity.task_mean_durations
    for run in facts.runs[:1]:
        yield _task_states(dag_id, facts.tasks.get(run.id, ()), runs_ago=0)
    yield Column(catalog.TASK_MEAN_DURATION, ((dag_id, task_id, "database") for task_id in means), list(means.values()))


def older_tasks(facts: DagFacts) -> list[Sequence[Task]]:
    return [facts.tasks.get(run.id, ()) for run in facts.runs[1 : catalog.RUNS_DEEP]]


def older_task_samples(dag_id: str, tasks_of_each_run: Sequence[Sequence[Task]]) -> Iterator[Column]:
    for runs_ago, tasks in enumerate(tasks_of_each_run, start=1):
        yield _task_states(dag_id, tasks, runs_ago)


def _task_states(dag_id: str, tasks: Sequence[Task], runs_ago: int) -> Column:
    codes, place = catalog.TASK_STATE_CODES, str(runs_ago)
    states = [codes.get(task.state, codes["other"]) for task in tasks]
    return Column(catalog.TASK_STATE, ((dag_id, task.task_id, place) for task in tasks), states)
