"""Runs the checks on one read of Airflow. The results ("verdicts") feed the gauges and the list of problems.

The other modules of this package are pure functions. This one keeps state between reads: cached results, and the
moments that Airflow does not record, such as when a DAG was unpaused.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from exporter.checks import faults as parts
from exporter.checks.assets import judge_asset_wait
from exporter.checks.deleted import judge_deleted_dags
from exporter.checks.failure_problems import failure_history
from exporter.checks.failures import judge_failures, judge_streak, paused_by_airflow
from exporter.checks.faults import CheckFault, Faults
from exporter.checks.model import (
    AirflowVerdicts,
    DagVerdict,
    DeletedDags,
    FailureHistory,
    Installation,
    Lateness,
    Process,
    Seen,
    StuckTask,
    should_run,
)
from exporter.checks.overdue import ON_TIME, judge_lateness, on_time_until, seen_after
from exporter.checks.processes import (
    has_no_heartbeat,
    judge_dag_processor,
    judge_triggerer,
    scheduler_is_silent,
    starts_no_runs,
)
from exporter.checks.queued_runs import IdleRun, find_idle_runs, judge_deadlock, judge_queued_runs
from exporter.checks.queues import Queues
from exporter.checks.skips import judge_skips, judge_undone_run
from exporter.checks.slots import SlotJudge, queues_no_tasks, stalled_pools
from exporter.checks.stuck import StuckJudge, judge_waiting
from exporter.model.facts import ActiveTask, AirflowFacts, DagFacts, Release
from exporter.model.links import Links
from exporter.model.schedule import Schedule
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.stats.activity import Activity, summarize, unchanged_until, with_tasks
from exporter.stats.capacity import PoolUse, count_tasks, pool_use, tasks_under_way
from exporter.stats.rhythm import ArrivalRhythm, find_rhythm
from exporter.stats.task_totals import TaskTotals
from exporter.stats.timing.dag_timing import DagTiming
from exporter.stats.waits import ready_since
from exporter.thresholds import Thresholds, VerdictSettings

_TaskHistories = Mapping[str, Mapping[int, str]]
"""For each of a DAG's tasks that has lately been skipped, its state by `Run.id`."""


class _OfRuns(NamedTuple):
    """Cached statistics of a DAG's runs, which are valid from `since` to `until`."""

    activity: Activity
    since: float
    until: float


class _DagCache:
    """Caches the results of checking one DAG's finished runs, until the DAG's data changes or a run gets too old."""

    def __init__(
        self, facts: DagFacts, thresholds: Thresholds, earlier: "_DagCache | None", histories: _TaskHistories
    ) -> None:
        self.facts = facts
        self.thresholds = thresholds
        self.dag_timing: DagTiming = DagTiming(facts, thresholds, earlier.dag_timing if earlier else None)
        self._totals: TaskTotals = earlier._totals if earlier else TaskTotals()
        self.undone_run = judge_undone_run(facts)
        self.on_time_until = on_time_until(facts, thresholds)
        self.skips = tuple(filter(None, (judge_skips(facts, *each, thresholds) for each in histories.items())))
        self.failures: FailureHistory = earlier.failures if earlier else FailureHistory()
        self.idle_verdict: DagVerdict | None = None
        """The last verdict, if the DAG had nothing under way and the cached results have not changed since."""
        self._valid = (0.0, -1.0)
        same_runs = earlier and earlier.facts.runs is facts.runs and earlier.thresholds == thresholds
        self._of_runs: _OfRuns | None = earlier._of_runs if earlier and same_runs else None

    @cached_property
    def rhythm(self) -> ArrivalRhythm | None:
        has_no_clock = self.facts.dag.schedule.by_hand_only or self.facts.assets is not None
        return find_rhythm(self.facts, self.thresholds) if has_no_clock else None

    def advance_to(self, now: float, window: float, links: Links) -> None:
        if self._valid[0] <= now <= self._valid[1]:
            return
        self.idle_verdict = None
        facts, totals = self.facts, self._totals
        ages = self.thresholds.unscheduled_failing_for, self.thresholds.failed_runs_for
        if self._of_runs is None or not self._of_runs.since <= now <= self._of_runs.until:
            until = unchanged_until(facts, (window, *ages), now)
            self._of_runs = _OfRuns(summarize(facts, window, now), now, until)
        totals.update(facts.tasks, since=now - window)
        self.paused_by_airflow = paused_by_airflow(facts, links.release, self.thresholds, now)
        self.streak = judge_streak(facts, self.paused_by_airflow, self.thresholds, now)
        failures = judge_failures(facts, totals.runs_with_failed_tasks, self.streak, self.thresholds, now)
        self.failures = failure_history(facts, failures, links, self.failures)
        self.activity = with_tasks(self._of_runs.activity, facts, totals, now)
        self._valid = now, min(self._of_runs.until, totals.oldest_end() + window)


class _Shared(NamedTuple):
    """The data from one read of Airflow that every DAG's checks need, such as the use of pools and queues."""

    airflow: AirflowFacts
    pools: Mapping[str, PoolUse]
    queues: Queues
    triggerer: Process
    links: Links


def _empty_facts(facts: DagFacts, fault: CheckFault) -> DagFacts:
    """Returns a copy of a DAG's data without runs or a schedule, to use after the real data made a check raise."""
    dag = facts.dag._replace(schedule=Schedule(text=facts.dag.schedule.text), next_due=None, assets=None)
    return DagFacts(dag, (), {}, fault=fault.error)


class AirflowJudge:
    """Checks every DAG and Airflow's own processes after each read of Airflow, reusing results that are still valid.

    `window` is the period, in seconds, over which mean durations are calculated.
    """

    def __init__(self, verdicts: VerdictSettings, airflow: AirflowSettings, window: float) -> None:
        self._settings = verdicts
        self._airflow = airflow
        self._window = window
        self._caches: dict[str, _DagCache] = {}
        self._seen: dict[str, Seen] | None = None
        self._first_seen: dict[ActiveTask, float] = {}
        self._queues: Queues | None = None

    def judge(self, facts: AirflowFacts) -> AirflowVerdicts:
        settings, faults = self._settings, Faults()
        work = tasks_under_way(facts)
        self._first_seen = {task: self._first_seen.get(task, facts.now) for task in work if task.since is None}
        queues = self._queues = Queues(facts, work, self._queues)
        shared = _Shared(
            facts,
            faults.attempt(parts.POOLS, lambda: pool_use(facts, work), {}),
            queues,
            faults.attempt(parts.TRIGGERER, lambda: judge_triggerer(facts, work, settings), Process()),
            Links(self._airflow.ui_url, facts.release, self._airflow.rbac),
        )
        dags = self._judge_dags(work, shared, faults)
        return AirflowVerdicts(
            now=facts.now,
            links=shared.links,
            dags=dags,
            task_counts=count_tasks(work, facts.dags.values()),
            pools=tuple(shared.pools.values()),
            queues=faults.attempt(parts.QUEUES, lambda: queues.waits(dags.values(), settings), ()),
            import_errors=facts.import_errors,
            scheduler_heartbeat=facts.scheduler_heartbeat,
            scheduler_silent=faults.attempt(
                parts.SCHEDULER, lambda: scheduler_is_silent(facts, settings), has_no_heartbeat(facts, settings)
            ),
            installation=self._judge_installation(dags, shared, faults),
            untested=facts.untested,
            cleared_failures=facts.cleared_failures,
            facts=facts,
            settings=settings,
            faults=tuple(faults.found),
        )

    def _judge_installation(self, dags: Mapping[str, DagVerdict], shared: _Shared, faults: Faults) -> Installation:
        facts, settings = shared.airflow, self._settings
        lately = facts.now - settings.overdue_after
        return Installation(
            triggerer=shared.triggerer,
            dag_processor=faults.attempt(parts.DAG_PROCESSOR, lambda: judge_dag_processor(facts, settings), Process()),
            deleted_dags=faults.attempt(parts.DELETED_DAGS, lambda: judge_deleted_dags(facts, settings), DeletedDags()),
            stalled_pools=faults.attempt(parts.POOLS, lambda: tuple(stalled_pools(facts, dags, shared.pools)), ()),
            starts_no_runs=faults.attempt(parts.SCHEDULER, lambda: starts_no_runs(dags, lately), False),
            queues_no_tasks=faults.attempt(parts.SCHEDULER, lambda: queues_no_tasks(dags.values()), False),
            gaps=facts.gaps,
        )

    def _judge_dags(self, work: Sequence[ActiveTask], shared: _Shared, faults: Faults) -> dict[str, DagVerdict]:
        airflow, now = shared.airflow, shared.airflow.now
        histories: dict[str, dict[str, Mapping[int, str]]] = defaultdict(dict)
        for (dag_id, task_id), states in airflow.task_history.items():
            histories[dag_id][task_id] = states
        work_by_dag = defaultdict(list)
        for task in work:
            work_by_dag[task.dag_id].append(task)

        # On our first read no DAG counts as new. Later, a new DAG gets the same grace period as an unpaused one.
        new = Seen(now) if self._seen is None else Seen(now, now, now)
        dags, caches, failed = {}, {}, 0
        for dag_id, facts in airflow.dags.items():
            seen = (self._seen or {}).get(dag_id, new)
            try:
                caches[dag_id] = self._cache(facts, histories.get(dag_id, {}), shared)
                dags[dag_id] = self._judge_dag(caches[dag_id], work_by_dag.get(dag_id, ()), seen, shared)
            except Exception as error:
                # One DAG's odd rows must not stop the checks of the rest. If most DAGs fail, so does the whole read.
                failed += 1
                if 2 * failed > len(airflow.dags) > 1:
                    raise
                empty = _empty_facts(facts, faults.add(parts.SOME_DAGS, error, facts.dag))
                self._caches.pop(dag_id, None)
                caches[dag_id] = self._cache(empty, {}, shared)
                dags[dag_id] = self._judge_dag(caches[dag_id], (), seen, shared)
        self._caches = caches
        self._seen = {dag_id: seen_after(verdict, now) for dag_id, verdict in dags.items()}
        return dags

    def _cache(self, facts: DagFacts, histories: _TaskHistories, shared: _Shared) -> _DagCache:
        cache = self._caches.get(facts.dag.dag_id)
        if cache is None or cache.facts is not facts:
            cache = _DagCache(facts, self._settings.for_dag(facts.dag), cache, histories)
        cache.advance_to(shared.airflow.now, self._window, shared.links)
        return cache

    def _judge_dag(self, cache: _DagCache, work: Sequence[ActiveTask], seen: Seen, shared: _Shared) -> DagVerdict:
        facts, thresholds, airflow = cache.facts, cache.thresholds, shared.airflow
        lateness = ON_TIME if airflow.now < cache.on_time_until else judge_lateness(facts, airflow, thresholds, seen)
        # Most DAGs are idle most of the time. Returning the same object also makes later comparisons quick.
        is_idle = not (work or facts.unfinished_runs or facts.assets)
        if is_idle and (last := cache.idle_verdict):
            long_runs = cache.dag_timing.long_runs(airflow.now)
            if (last.lateness, last.seen, last.timing.long_runs) == (lateness, seen, long_runs):
                return last
        verdict = self._new_verdict(cache, work, seen, lateness, shared)
        cache.idle_verdict = verdict if is_idle else None
        return verdict

    def _new_verdict(
        self, cache: _DagCache, work: Sequence[ActiveTask], seen: Seen, lateness: Lateness | None, shared: _Shared
    ) -> DagVerdict:
        facts, thresholds, airflow = cache.facts, cache.thresholds, shared.airflow
        active = should_run(facts)
        has_runs = active and bool(facts.unfinished_runs)
        idle = find_idle_runs(facts, {task.run_pk for task in work}) if has_runs else []
        deadlock = judge_deadlock(facts, idle, airflow, thresholds) if idle else None
        may_be_stuck = (work or idle) and not (facts.dag.paused or facts.filling or facts.runs_unknown)
        return DagVerdict(
            facts=facts,
            failure_history=cache.failures,
            streak=cache.streak,
            stuck=self._stuck_tasks(cache, work, () if deadlock else idle, seen, shared) if may_be_stuck else (),
            waiting=judge_waiting(work, airflow.now) if work else (),
            lateness=lateness,
            timing=cache.dag_timing.timing(airflow.now),
            activity=cache.activity,
            thresholds=thresholds,
            seen=seen,
            work=work,
            paused_by_airflow=cache.paused_by_airflow,
            asset_wait=judge_asset_wait(facts, airflow, thresholds, cache.rhythm, seen.stopped) if active else None,
            queued_runs=judge_queued_runs(facts, airflow, thresholds, seen.stopped) if has_runs else None,
            deadlock=deadlock,
            skips=cache.skips if active else (),
            undone_run=cache.undone_run if active else None,
            rhythm=cache.rhythm if active else None,
        )

    def _stuck_tasks(
        self, cache: _DagCache, work: Sequence[ActiveTask], idle: Sequence[IdleRun], seen: Seen, shared: _Shared
    ) -> tuple[StuckTask, ...]:
        facts, limit, airflow = cache.facts, cache.dag_timing.task_limit, shared.airflow
        slots = SlotJudge(
            facts, work, cache.thresholds, limit, shared.pools, airflow.release is Release.V3, airflow.now
        )
        judge = StuckJudge(facts, cache.thresholds, limit, slots, airflow, shared.triggerer, shared.queues)
        return judge.stuck_tasks(((task, self._since(facts, task)) for task in work), idle, seen.stopped, shared.links)

    def _since(self, facts: DagFacts, task: ActiveTask) -> float:
        """Returns when the task entered its state, or our best estimate where Airflow does not record that."""
        if task.since is not None:
            return task.since
        run = facts.runs_by_id.get(task.run_pk or 0)
        ready = ready_since(facts, run, task.task_id) if run and task.state == "scheduled" else None
        return ready or self._first_seen[task]
