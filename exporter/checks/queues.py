"""Reports queues that have stalled, because no worker takes their queued tasks."""

from collections.abc import Iterable, Iterator, Sequence

from exporter.checks.model import (
    AirflowVerdicts,
    DagVerdict,
    QueueWait,
    StuckReason,
)
from exporter.model.facts import (
    ActiveTask,
    AirflowFacts,
)
from exporter.model.gaps import Fact
from exporter.problems import kinds
from exporter.problems.details import (
    StalledQueue,
)
from exporter.problems.problem import Problem, problem_id
from exporter.settings import MINUTE
from exporter.stats.waits import longest_usual_wait
from exporter.thresholds import Thresholds
from exporter.words import duration, to_the_minute

_FRESH = MINUTE
FAR_BEHIND = 2
"""A queue whose workers are busy has stalled once the wait is this many times the longest usual one."""


class Queues:
    """Tracks whether each queue's workers are alive, from task heartbeats and starts.

    Each read of Airflow makes one.
    """

    def __init__(self, facts: AirflowFacts, work: Sequence[ActiveTask], earlier: "Queues | None" = None) -> None:
        self._facts, self._work = facts, work
        # Heartbeats are kept from the previous read, since a live worker runs nothing for a moment between two tasks.
        self._heartbeats: dict[str, float] = dict(earlier._heartbeats) if earlier else {}
        unreadable = Fact.TASK_HEARTBEATS in facts.gaps
        self._beating: set[str] = set()
        """The queues that have a running task whose heartbeat is fresh."""
        running = set()
        for task in work:
            if task.state == "running":
                heartbeat = facts.now if unreadable else task.heartbeat or task.since or 0
                self._heartbeats[task.queue] = max(heartbeat, self._heartbeats.get(task.queue, 0))
                running.add(task.queue)
                if facts.now - heartbeat < _FRESH:
                    self._beating.add(task.queue)
        # Workers that have finished their tasks since the last read were alive until then, however long ago it was.
        self._heartbeats |= dict.fromkeys(earlier._beating - running if earlier else (), facts.now)
        self._usual_waits: dict[str, float] = {}

    def has_workers(self, queue: str, thresholds: Thresholds) -> bool:
        sign_of_life = max(self._heartbeats.get(queue, 0), self._facts.queue_last_start.get(queue, 0))
        return self._facts.now - sign_of_life < thresholds.queued_after

    def has_stalled(self, queue: str, queued_for: float, thresholds: Thresholds) -> bool:
        """Whether the queue has stalled, judging by a task that has been queued for `queued_for` seconds."""
        nothing_started_for = min(queued_for, self._facts.now - self._facts.queue_last_start.get(queue, 0))
        if nothing_started_for < thresholds.queued_after:
            return False
        if not self.has_workers(queue, thresholds):
            return True
        # The queue's workers are alive and busy, as in a nightly peak, so allow a longer wait.
        if nothing_started_for < thresholds.scheduled_after:
            return False
        return nothing_started_for >= FAR_BEHIND * self._usual_wait(queue)

    def waits(self, dags: Iterable[DagVerdict], thresholds: Thresholds) -> tuple[QueueWait, ...]:
        stalled = {task.queue for verdict in dags for task in verdict.stuck if task.reason is StuckReason.QUEUED}
        oldest = {"default": 0.0}
        for task in self._work:
            wait = self._facts.now - task.since if task.state == "queued" and task.since is not None else 0
            oldest[task.queue] = max(oldest.get(task.queue, 0), wait)
        return tuple(
            QueueWait(name, wait, name in stalled, self.has_workers(name, thresholds))
            for name, wait in sorted(oldest.items())
        )

    def _usual_wait(self, queue: str) -> float:
        """Returns how many seconds of waiting are normal in this queue: the longest usual wait among its queued tasks.

        Taking the longest means that a new DAG which joins a nightly peak raises no alarm.
        """
        if queue not in self._usual_waits:
            queued = {
                (task.dag_id, task.run_pk, task.task_id)
                for task in self._work
                if task.state == "queued" and task.queue == queue and task.run_pk is not None
            }
            dags = self._facts.dags
            waits = (longest_usual_wait(dags[dag], dags[dag].runs_by_id[pk], task) for dag, pk, task in queued)
            self._usual_waits[queue] = max(waits, default=0)
        return self._usual_waits[queue]


def queue_problems(airflow: AirflowVerdicts, workers_alive: int | None = None) -> Iterator[Problem]:
    """Yields a problem for each stalled queue. `workers_alive` is None unless a source counts the workers."""
    for queue in airflow.queues:
        if queue.stalled:
            yield _queue_problem(queue, airflow.now, _cause(queue, airflow, workers_alive))


def _queue_problem(queue: QueueWait, now: float, cause: str | None) -> Problem:
    detail = f"nothing starts, and the oldest task has waited {duration(queue.oldest)}"
    if queue.has_workers:
        detail += "; its workers are alive, but do not usually keep tasks waiting this long"
        runbook = "See whether the tasks that its workers run have hung, and end them or add a worker."
        runbook += " If a worker has free slots and takes nothing, restart it."
    else:
        runbook = "No worker shows a sign of life. Check that one listens on this queue and can reach the broker."
    details = StalledQueue(to_the_minute(now - queue.oldest))
    return Problem(kinds.QUEUE, queue.name, detail, details=details, own_runbook=runbook, cause=cause)


def _cause(queue: QueueWait, airflow: AirflowVerdicts, workers_alive: int | None) -> str | None:
    """Returns the id of the problem that explains a stalled queue, or None.

    If no queue has a worker left, as when the broker is down, all stalled queues are one fault.
    """
    if any(each.has_workers for each in airflow.queues):
        return None
    if airflow.scheduler_silent:
        # The executor, which hands tasks to the workers, is a part of the scheduler.
        return problem_id(kinds.SCHEDULER, "scheduler")
    if workers_alive == 0:
        return problem_id(kinds.WORKERS, "workers")
    first = next(each for each in airflow.queues if each.stalled)
    return None if first is queue else problem_id(kinds.QUEUE, first.name)
