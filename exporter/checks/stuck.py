"""Finds the tasks that are stuck and the reason for each, and the tasks that wait by design, such as sensors."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from exporter.checks.model import (
    AirflowVerdicts,
    DagVerdict,
    Process,
    StuckReason,
    StuckTask,
    WaitingTask,
)
from exporter.checks.queued_runs import IdleRun
from exporter.checks.queues import Queues
from exporter.checks.slots import SlotJudge
from exporter.model.facts import (
    ActiveTask,
    AirflowFacts,
    DagFacts,
    Run,
    RunKind,
    TaskRules,
)
from exporter.model.gaps import Fact
from exporter.model.links import Links
from exporter.model.waiting import is_sensor
from exporter.problems import kinds
from exporter.problems.details import (
    StuckRun,
    StuckRunTask,
)
from exporter.problems.problem import Problem, problem_id
from exporter.settings import DAY, MINUTE
from exporter.thresholds import Thresholds
from exporter.words import duration, to_the_minute

_WAITING_STATES = {
    "up_for_reschedule": "sensor",
    "deferred": "deferred",
    "up_for_retry": "retry",
    "awaiting_input": "input",
}

_LONGEST_RETRY_DELAY = DAY
"""Airflow's own cap on a retry delay that grows by exponential backoff."""
NAMED_TASKS = 3
LISTED_TASKS = 50
_NEXT_SCHEDULER_LOOP = MINUTE
"""How long to wait before notifying: a task that was just cleared looks idle until the next scheduler loop."""
_WHY = {
    StuckReason.LEFTOVER: "left running",
    StuckReason.NO_HEARTBEAT: "no heartbeat",
    StuckReason.QUEUED: "queued, and its queue is not moving,",
    StuckReason.SCHEDULED: "scheduled but not started",
    StuckReason.TOO_LONG: "running",
    StuckReason.NO_TRIGGERER: "deferred, with no triggerer running its trigger,",
    StuckReason.NOT_SCHEDULED: "not picked up by the scheduler",
    StuckReason.PASSED_OVER: "queued, while later tasks have started,",
}
_STOPPED_FOR_GOOD = frozenset(StuckReason) - {StuckReason.LEFTOVER, StuckReason.POOL_FULL, StuckReason.SCHEDULED}
"""The reasons that mean a task has stopped. With the others, it still runs or waits, and may finish by itself."""


class _Stuck(NamedTuple):
    reason: StuckReason
    seconds: float
    pool: str = ""
    waits_for: str = ""

    def as_task(self, dag_id: str, run_id: str, task_id: str, url: str, queue: str = "") -> StuckTask:
        return StuckTask(dag_id, run_id, task_id, self.reason, self.seconds, url, queue, self.pool, self.waits_for)


def _waits_for(task: ActiveTask) -> str | None:
    if task.state == "running" and is_sensor(task.operator):
        return "sensor"
    return _WAITING_STATES.get(task.state)


def judge_waiting(tasks: Iterable[ActiveTask], now: float) -> tuple[WaitingTask, ...]:
    longest: dict[tuple[str, str], float] = {}
    for task in tasks:
        if (kind := _waits_for(task)) and task.since is not None:
            longest[task.task_id, kind] = max(longest.get((task.task_id, kind), 0), now - task.since)
    return tuple(WaitingTask(*key, seconds) for key, seconds in sorted(longest.items()))


@dataclass(frozen=True)
class StuckJudge:
    """Finds the stuck tasks of one DAG. If several reasons apply to a task, the first that is checked is reported."""

    facts: DagFacts
    thresholds: Thresholds
    task_limit: Callable[[Run, str], float | None]
    slots: SlotJudge
    airflow: AirflowFacts
    triggerer: Process
    queues: Queues

    @property
    def now(self) -> float:
        return self.airflow.now

    def stuck_tasks(
        self, tasks: Iterable[tuple[ActiveTask, float]], idle: Iterable[IdleRun], last_stopped: float, links: Links
    ) -> tuple[StuckTask, ...]:
        """Returns the DAG's stuck tasks.

        `tasks` are the active task instances, each with the time at which it entered its state. `idle` are the running
        runs with no active task; in those, the task that should start next can count as stuck.
        """
        dag_id = self.facts.dag.dag_id
        longest: dict[tuple[str, str, StuckReason], tuple[_Stuck, ActiveTask, Run | None]] = {}
        for task, since in sorted(tasks, key=lambda each: each[0].map_index):
            run = None if task.run_pk is None else self.facts.runs_by_id.get(task.run_pk)
            if found := self._judge(task, run, since):
                key = task.run_id, task.task_id, found.reason
                if key not in longest or found.seconds > longest[key][0].seconds:
                    longest[key] = found, task, run
        stuck = []
        for found, task, run in longest.values():
            url = (
                links.task_log(run, task.task_id, task.map_index, task.try_number, task.region)
                if run
                else links.dag(dag_id)
            )
            stuck.append(found.as_task(dag_id, task.run_id, task.task_id, url, task.queue))
        for each in idle:
            if found := self._judge_idle(each, last_stopped):
                stuck.append(found.as_task(dag_id, each.run.run_id, each.task_id, links.run(each.run)))
        return tuple(sorted(stuck))

    def _judge(self, task: ActiveTask, run: Run | None, since: float) -> _Stuck | None:
        age = self.now - since
        if task.state == "running":
            return self._running(task, run, age)
        if task.state == "queued":
            return self._queued(task, age)
        if task.state == "deferred":
            return self._deferred(task, age)
        if age < self.thresholds.scheduled_after or run is None:
            return None
        if task.state == "scheduled":
            return self._scheduled(task, run, age)
        if task.state == "up_for_retry":
            age -= self.facts.rules.tasks.get(task.task_id, TaskRules()).retry_delay or _LONGEST_RETRY_DELAY
        elif task.state not in ("restarting", "shutdown"):
            return self._not_resumed(task)
        return self._not_picked_up(age)

    def _judge_idle(self, idle: IdleRun, last_stopped: float) -> _Stuck | None:
        idle_for = self.now - max(idle.since, last_stopped)
        if idle_for < self.thresholds.scheduled_after or _waits_its_turn(self.facts, idle):
            return None
        if idle.earlier:
            return _Stuck(StuckReason.EARLIER_RUN, self.now - idle.since, waits_for=idle.earlier.run_id)
        return _Stuck(StuckReason.NOT_SCHEDULED, self.now - idle.since)

    def _not_picked_up(self, seconds: float) -> _Stuck | None:
        # Airflow schedules nothing for a DAG with an import error, and that error is reported separately.
        late = seconds >= self.thresholds.scheduled_after and not self.facts.dag.import_error
        return _Stuck(StuckReason.NOT_SCHEDULED, seconds) if late else None

    def _not_resumed(self, task: ActiveTask) -> _Stuck | None:
        return None if task.resumes_by is None else self._not_picked_up(self.now - task.resumes_by)

    def _queued(self, task: ActiveTask, age: float) -> _Stuck | None:
        thresholds = self.thresholds
        if self.queues.has_stalled(task.queue, age, thresholds):
            return _Stuck(StuckReason.QUEUED, age)
        # Tasks that were queued later have started: the broker lost this one, say, or its pod fits on no node.
        overtaken_by = self.airflow.queue_reached.get(task.queue, 0) - (self.now - age)
        if age >= thresholds.scheduled_after and overtaken_by >= thresholds.queued_after:
            return _Stuck(StuckReason.PASSED_OVER, age)
        return None

    def _scheduled(self, task: ActiveTask, run: Run, age: float) -> _Stuck | None:
        if (obstacle := self.slots.obstacle(task, run)) is None:
            return None
        full = any(pool.name == obstacle.pool for pool in self.airflow.pools)
        return _Stuck(StuckReason.POOL_FULL if full else StuckReason.SCHEDULED, age, obstacle.pool, obstacle.limit)

    def _deferred(self, task: ActiveTask, age: float) -> _Stuck | None:
        if self.triggerer.down:
            return _Stuck(StuckReason.NO_TRIGGERER, min(age, self.now - (self.triggerer.heartbeat or 0)))
        since = self.airflow.waits.triggerer_last_seen.get((task.dag_id, task.run_id, task.task_id))
        if since is not None and self.now - since >= self.thresholds.scheduled_after:
            return _Stuck(StuckReason.NO_TRIGGERER, self.now - since)
        return self._not_resumed(task)

    def _running(self, task: ActiveTask, run: Run | None, age: float) -> _Stuck | None:
        thresholds = self.thresholds
        limit = self.task_limit(run, task.task_id) if run else None
        if run is None or run.finished:
            outlived = min(age, self.now - run.ended) if run and run.ended is not None else age
            if outlived >= thresholds.leftover_after:
                return _Stuck(StuckReason.LEFTOVER, outlived)
        elif age > (thresholds.earlier_date_after if limit is None else limit) and self._overtaken(run):
            return _Stuck(StuckReason.LEFTOVER, age)
        silence = age if task.heartbeat is None else min(age, self.now - task.heartbeat)
        if silence >= thresholds.no_heartbeat_after and Fact.TASK_HEARTBEATS not in self.airflow.gaps:
            return _Stuck(StuckReason.NO_HEARTBEAT, silence)
        if age >= thresholds.too_long_after and age > (limit or 0) and not _waits_for(task):
            return _Stuck(StuckReason.TOO_LONG, age)
        return None

    def _overtaken(self, run: Run) -> bool:
        return run.kind is not RunKind.BACKFILL and any(
            later.due > run.due and later.kind is RunKind.SCHEDULED and later.finished for later in self.facts.runs
        )


def _waits_its_turn(facts: DagFacts, idle: IdleRun) -> bool:
    """Whether a run with no active task is only waiting for an earlier unfinished run, which is checked separately."""
    if idle.earlier:
        return not idle.earlier.finished
    # Until Airflow 2.1.3, runs beyond the limit were `running` instead of `queued`.
    ahead = sum(run.state == "running" and run.due < idle.run.due for run in facts.unfinished_runs)
    return ahead >= (facts.dag.max_active_runs or 1)


def stuck_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    if not verdict.stuck:
        return
    by_run: dict[str, list[StuckTask]] = defaultdict(list)
    for task in verdict.stuck:
        by_run[task.run_id].append(task)
    for run_id, stuck in by_run.items():
        # A task that nothing else explains comes first, and makes the problem a root cause.
        stuck.sort(key=lambda task: (_cause(task, airflow) is not None, list(StuckReason).index(task.reason)))
        tasks = tuple(
            StuckRunTask(
                task.task_id, task.reason, _why(task).rstrip(","), to_the_minute(airflow.now - task.seconds), task.url
            )
            for task in stuck[:LISTED_TASKS]
        )
        yield Problem(
            kinds.STUCK,
            verdict.dag.dag_id,
            _stuck_detail(stuck),
            stuck[0].url,
            verdict.dag,
            run_id=run_id,
            task=stuck[0].task_id,
            details=StuckRun(run_id, tasks, len(stuck)),
            own_runbook=kinds.STUCK_RUNBOOKS[stuck[0].reason],
            stops_work=stuck[0].reason in _STOPPED_FOR_GOOD,
            grace=_NEXT_SCHEDULER_LOOP if stuck[0].reason is StuckReason.NOT_SCHEDULED else 0,
            cause=_cause(stuck[0], airflow),
        )


def _cause(task: StuckTask, airflow: AirflowVerdicts) -> str | None:
    """Returns the id of the problem that would explain a stuck task, such as a full pool, or None if none would.

    Whether that problem currently exists is not checked.
    """
    if task.pool:
        return problem_id(kinds.POOL, task.pool)
    match task.reason:
        case StuckReason.QUEUED:
            return problem_id(kinds.QUEUE, task.queue)
        case StuckReason.NO_TRIGGERER if airflow.installation.triggerer.down:
            return problem_id(kinds.TRIGGERER, "triggerer")
        case StuckReason.SCHEDULED | StuckReason.NOT_SCHEDULED if airflow.scheduler_silent:
            return problem_id(kinds.SCHEDULER, "scheduler")
        case StuckReason.SCHEDULED if airflow.installation.queues_no_tasks and not task.waits_for:
            return problem_id(kinds.PARALLELISM, "scheduler")
        case StuckReason.NOT_SCHEDULED if airflow.installation.starts_no_runs:
            return problem_id(kinds.SCHEDULER_IDLE, "scheduler")
        case StuckReason.EARLIER_RUN if airflow.dags[task.dag_id].failing:
            return problem_id(kinds.FAILING, task.dag_id)
    return None


def _why(task: StuckTask) -> str:
    if task.reason is StuckReason.EARLIER_RUN:
        return f"waiting for the run {task.waits_for} (depends_on_past)"
    if task.reason is StuckReason.POOL_FULL:
        return f"waiting for a full pool ({task.pool})"
    if task.pool:
        return f"waiting for a pool that does not exist ({task.pool})"
    return f"waiting at {task.waits_for}" if task.waits_for else _WHY[task.reason]


def _stuck_detail(stuck: Sequence[StuckTask]) -> str:
    named = [f"{task.task_id}: {_why(task)} for {duration(task.seconds)}" for task in stuck[:NAMED_TASKS]]
    return "; ".join(named) + (f"; and {len(stuck) - len(named)} more" if len(stuck) > len(named) else "")
