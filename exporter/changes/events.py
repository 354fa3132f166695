"""Finds failures that the task's code did not cause: a lost heartbeat, a task stuck in the queue, a manual mark."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from exporter.checks.model import AirflowVerdicts
from exporter.model import audit_events
from exporter.model.facts import Release, Run, Task
from exporter.model.records import Event, Records
from exporter.problems.changes import FailureEvent, LostWorker
from exporter.settings import MINUTE

TOGETHER = 2 * MINUTE
"""Tasks that Airflow gives up on within this time of each other were lost together."""
_FAILS_WITHIN = 30 * MINUTE
"""How long after the scheduler's event a task may fail. Airflow 2 waits until it next parses the DAG's file."""
_MARK_TAKES = 10
"""The most seconds between a manual mark in the audit log and the end date that it gives the task or run."""
_SILENT_AFTER = 20
"""Seconds without a heartbeat after which a task counts as silent. By default Airflow sends one every 5."""


class FailedTry(NamedTuple):
    """The failed instances of one task in one run. A run that failed with no failed task has an empty `task_id`."""

    dag_id: str
    run_id: str
    task_id: str
    try_number: int
    instances: int
    ended: float

    @classmethod
    def of(cls, run: Run, task: Task | None) -> "FailedTry":
        if task is None:
            return cls(run.dag_id, run.run_id, "", 0, 0, run.ended or run.due)
        ended = task.last_ended or task.ended or task.started or run.ended or run.due
        return cls(run.dag_id, run.run_id, task.task_id, task.try_number, task.failed, ended)

    def was_ended_by(self, event: Event) -> bool:
        """Whether a scheduler event in the audit log is about this try, and happened around the time that it failed."""
        same_try = (event.dag_id, event.run_id, event.task_id, event.try_number) == self[:4]
        return same_try and self.ended - _FAILS_WITHIN <= event.time <= self.ended + MINUTE


class Loss(NamedTuple):
    """When and on which host a task lost its heartbeat. For a mapped task, every failed instance must have lost it."""

    time: float
    host: str
    """Empty if the host is unknown, or if the instances ran on several hosts."""


class Heartbeats:
    """Tracks which failed tasks lost their heartbeat, and which hosts lost tasks of several DAGs at once.

    Such a host is reported as one lost worker, in place of a page for each DAG.
    """

    def __init__(self, records: Records) -> None:
        self._records = records
        self._checked: set[FailedTry] = set()
        self._workers: dict[FailedTry, LostWorker] = {}
        self._losses: dict[FailedTry, Loss] = {}

    @property
    def losses(self) -> Mapping[FailedTry, Loss]:
        return dict(self._losses)

    @property
    def lost_workers(self) -> Mapping[FailedTry, LostWorker]:
        return dict(self._workers)

    def unchecked(self, airflow: AirflowVerdicts) -> list[FailedTry]:
        """Returns the failed tasks that are yet to be checked for a lost heartbeat, and forgets those that have
        recovered.
        """
        live = {
            FailedTry.of(failure.run, task)
            for verdict in airflow.dags.values()
            for failure in verdict.live_failures
            for task in failure.causes
        }
        self._checked &= live
        self._losses = {failed: loss for failed, loss in self._losses.items() if failed in live}
        self._workers = {failed: worker for failed, worker in self._workers.items() if failed in live}
        return sorted(live - self._checked)

    def give_up_on(self, failures: Sequence[FailedTry]) -> None:
        self._checked.update(failures)

    def check(self, failures: Sequence[FailedTry], now: float, has_time: Callable[[], bool]) -> None:
        """Looks in Airflow's audit log for heartbeat timeouts of these failed tasks, and records the lost workers.

        This takes one query, and more only if heartbeats were lost. If time runs out, the rest wait for the next call.
        """
        since = min(each.ended for each in failures) - _FAILS_WITHIN
        timeouts = self._records.events([audit_events.HEARTBEAT_TIMEOUT], since, now + MINUTE, "")
        host_of, silent_tasks = cache(self._host_of), cache(self._records.silent_tasks)
        for failed in failures:
            own = {event.map_index: event for event in timeouts if failed.was_ended_by(event)}.values()
            if len(own) >= failed.instances:
                hosts = {host_of(event) for event in own if has_time()}
                if not has_time():
                    continue
                loss = Loss(min(event.time for event in own), hosts.pop() if len(hosts) == 1 else "")
                self._losses[failed] = loss
                # The host's other tasks may not have failed yet, or even timed out, and the page must not wait.
                near = (event for event in timeouts if abs(event.time - loss.time) <= TOGETHER and has_time())
                beside = [(host_of(event), event.dag_id or "") for event in near]
                if now - loss.time <= TOGETHER and has_time():
                    beside += silent_tasks(now - _SILENT_AFTER)
                self._note_lost_together(loss, {dag_id for host, dag_id in beside if host == loss.host})
            self._checked.add(failed)

    def _host_of(self, event: Event) -> str:
        """Returns the host on which the event's task ran, or "" if that is unknown.

        Airflow overwrites the host when the task is tried again.
        """
        task = event.dag_id or "", event.run_id or "", event.task_id or ""
        placement = self._records.placement(task, -1 if event.map_index is None else event.map_index)
        return placement.host if placement and placement.try_number == event.try_number else ""

    def _note_lost_together(self, loss: Loss, dags: set[str]) -> None:
        together = {
            failed: other
            for failed, other in self._losses.items()
            if other.host == loss.host and abs(other.time - loss.time) <= TOGETHER
        }
        dags |= {failed.dag_id for failed in together}
        if loss.host and len(dags) > 1:
            worker = LostWorker(loss.host, min(each.time for each in together.values()), tuple(sorted(dags)))
            self._workers |= dict.fromkeys(together, worker)


def lost_heartbeat(failed: FailedTry, loss: Loss) -> FailureEvent:
    where = f" on {loss.host}" if loss.host else ""
    text = f"{failed.task_id} lost its heartbeat{where}: its process or worker was killed, or cut off"
    return FailureEvent("lost_heartbeat", text, loss.time, host=loss.host)


def read_failure_event(failed: FailedTry, records: Records, release: Release) -> FailureEvent | None:
    """Returns the audit log event that explains a failure: a manual mark, a task stuck in the queue, or a killed task.

    Returns None if there is none. Lost heartbeats are left to `Heartbeats`.
    """
    names = {
        audit_events.STUCK_IN_QUEUED,
        audit_events.STATE_MISMATCH,
        *audit_events.TASK_MARKS,
        *audit_events.RUN_MARKS,
    }
    if release is Release.V3:
        names.remove(audit_events.MARKED_IN_THE_UI)
    events = records.events(sorted(names), failed.ended - _FAILS_WITHIN, failed.ended + MINUTE, failed.dag_id)
    # A person's mark makes the scheduler report a mismatch too.
    if mark := next((event for event in events if _is_its_mark(event, failed)), None):
        what = failed.task_id if mark.event in audit_events.TASK_MARKS else "The run"
        by = f" by {mark.owner}" if mark.owner else " by hand"
        return FailureEvent("marked", f"{what} was marked as failed{by}", mark.time, by=mark.owner)
    times = {event.event: event.time for event in events if failed.was_ended_by(event)}
    if time := times.get(audit_events.STUCK_IN_QUEUED):
        text = f"{failed.task_id} never started: it was stuck in the queue until Airflow gave up"
        return FailureEvent("stuck_in_queue", text, time)
    if time := times.get(audit_events.STATE_MISMATCH):
        text = f"{failed.task_id} ended without reporting a result: its process or pod was killed, or never started"
        return FailureEvent("killed", text, time)
    return None


def _is_its_mark(event: Event, failed: FailedTry) -> bool:
    """Whether an audit log event is a person marking this task or run as failed.

    The state that was set is in the `extra` column, which we do not read. So any mark just before the failure is taken
    to be its cause.
    """
    if event.run_id not in (None, failed.run_id) or not 0 <= failed.ended - event.time <= _MARK_TAKES:
        return False
    if event.event == audit_events.MARKED_IN_THE_UI and (event.has_logical_date or event.try_number is not None):
        return False
    if event.event in audit_events.TASK_MARKS:
        return bool(failed.task_id) and event.task_id in (None, failed.task_id)
    return event.event in audit_events.RUN_MARKS
