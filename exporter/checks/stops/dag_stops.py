"""Asks of one DAG: should it be doing something, is it, and if not, what is it waiting for?"""

from collections.abc import Mapping, Sequence
from functools import cached_property

from exporter.checks.overdue import has_ended
from exporter.checks.stops.assets import assets_arrived, judge_asset_wait
from exporter.checks.stops.idle_runs import IdleRun, judge_deadlock
from exporter.checks.stops.model import Approval, Skips, Stops, Untriggered
from exporter.checks.stops.moving_dates import start_date_moves
from exporter.checks.stops.queued_runs import future_run_in_the_way, judge_queued_runs
from exporter.checks.stops.rhythm import ArrivalRhythm, find_rhythm
from exporter.checks.stops.skips import judge_skips, judge_undone_run
from exporter.model.facts import ActiveTask, AirflowFacts, DagFacts
from exporter.model.waiting import is_approval
from exporter.thresholds import Thresholds


class DagStops:
    """Keeps what follows from the DAG's history for as long as its facts stay the same."""

    def __init__(self, facts: DagFacts, thresholds: Thresholds, histories: Mapping[str, Mapping[int, str]]) -> None:
        """`histories` are those of its tasks that have lately been skipped."""
        self._facts = facts
        self._thresholds = thresholds
        found = (judge_skips(facts, task_id, states, thresholds) for task_id, states in histories.items())
        self._skips: tuple[Skips, ...] = tuple(filter(None, found))

    def judge(
        self, airflow: AirflowFacts, work: Sequence[ActiveTask], idle: Sequence[IdleRun], last_stopped: float
    ) -> Stops:
        """For a DAG that is neither paused nor broken; `last_stopped` is when it was last seen so, or absent."""
        facts, thresholds = self._facts, self._thresholds
        on_assets = facts.assets is not None and not has_ended(facts, airflow.now)
        queued = judge_queued_runs(facts, airflow, thresholds, last_stopped)
        return Stops(
            asset_wait=judge_asset_wait(facts, airflow, thresholds, self._rhythm, last_stopped) if on_assets else None,
            assets_arrived=assets_arrived(facts, airflow, last_stopped),
            untriggered=self._untriggered(airflow.now, last_stopped),
            queued=queued,
            deadlock=judge_deadlock(facts, idle, airflow, thresholds),
            approvals=self._approvals(airflow, work) if work else (),
            skips=self._skips,
            undone_run=judge_undone_run(facts, airflow.now),
            start_date_moves=start_date_moves(facts, airflow.now),
            future_run=future_run_in_the_way(facts, airflow.now, queued),
        )

    @cached_property
    def _rhythm(self) -> ArrivalRhythm | None:
        return find_rhythm(self._facts, self._thresholds)

    def _untriggered(self, now: float, last_stopped: float) -> Untriggered | None:
        facts = self._facts
        # A trigger that waits for the last run cannot come while that goes on.
        if not facts.dag.schedule.by_hand_only or facts.assets or facts.unfinished_runs or has_ended(facts, now):
            return None
        if (rhythm := self._rhythm) is None or not rhythm.steady or now - last_stopped < rhythm.late_from - rhythm.last:
            return None
        if rhythm.late_from <= now < rhythm.late_from + self._thresholds.unscheduled_failing_for:
            return Untriggered(rhythm.last, rhythm.usual_gap)
        return None

    def _approvals(self, airflow: AirflowFacts, work: Sequence[ActiveTask]) -> tuple[Approval, ...]:
        before = airflow.now - self._thresholds.approval_after
        asking = sorted(
            (task.since, task.run_pk, task.task_id)
            for task in work
            if _asks_a_person(task, airflow) and task.since is not None and task.since <= before and task.run_pk
        )
        longest: dict[int, Approval] = {}
        for since, pk, task_id in asking:
            longest.setdefault(pk, Approval(self._facts.runs_by_id[pk], task_id, since))
        return tuple(longest.values())


def _asks_a_person(task: ActiveTask, airflow: AirflowFacts) -> bool:
    if task.state == "deferred":
        return is_approval(task.operator) or (task.dag_id, task.run_id, task.task_id) in airflow.waits.approvals
    return task.state == "awaiting_input"
