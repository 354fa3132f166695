"""Applies every verdict to one read of Airflow.

The verdicts are pure functions. This class adds what needs memory: results that are still valid,
and the moments that Airflow does not record, such as when a DAG was unpaused.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from exporter.causes.forecast import DependencyJudge
from exporter.causes.settings import Dependency
from exporter.checks.failures import failure_history, judge_failures, judge_streak, paused_by_airflow
from exporter.checks.model import Activity, AirflowVerdicts, DagVerdict, FailureHistory, PoolUse, StuckReason, StuckTask
from exporter.checks.overdue import judge_lateness
from exporter.checks.seen import Seen
from exporter.checks.stops.dag_stops import DagStops
from exporter.checks.stops.idle_runs import IdleRun, find_idle_runs
from exporter.checks.stops.installation import judge_installation
from exporter.checks.stops.model import Process, Stops
from exporter.checks.stops.processes import judge_triggerer
from exporter.checks.stops.slots import SlotJudge
from exporter.checks.stuck import Stuck, StuckJudge, judge_waiting, ready_since
from exporter.errors import first_line
from exporter.model.facts import ActiveTask, AirflowFacts, DagFacts, Release, Run
from exporter.model.links import Links
from exporter.model.schedule import Schedule
from exporter.settings import DAY
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.stats.activity import summarize, unchanged_until, with_tasks
from exporter.stats.capacity import count_tasks, judge_pools, judge_queues, work_in_hand
from exporter.stats.task_totals import TaskTotals
from exporter.stats.timing.dag_timing import DagTiming
from exporter.thresholds import Thresholds, VerdictSettings


class _OfRuns(NamedTuple):
    """It outlasts a change of the tasks."""

    activity: Activity
    since: float
    until: float


class _Past:
    """What one DAG's facts say about its finished work. It holds until they change, or a run grows too old."""

    def __init__(self, facts: DagFacts, thresholds: Thresholds, earlier: "_Past | None", stops: DagStops) -> None:
        self.facts = facts
        self.thresholds = thresholds
        self.dag_timing: DagTiming = DagTiming(facts, thresholds, earlier.dag_timing if earlier else None)
        self._totals: TaskTotals = earlier._totals if earlier else TaskTotals()
        self.stops = stops
        self.failures: FailureHistory = earlier.failures if earlier else FailureHistory()
        self._valid = (0.0, -1.0)
        same_runs = earlier and earlier.facts.runs is facts.runs and earlier.thresholds == thresholds
        self._of_runs: _OfRuns | None = earlier._of_runs if earlier and same_runs else None

    def age_to(self, now: float, window: float, links: Links) -> None:
        if self._valid[0] <= now <= self._valid[1]:
            return
        facts, totals = self.facts, self._totals
        ages = self.thresholds.unscheduled_failing_for, self.thresholds.failed_runs_for
        if self._of_runs is None or not self._of_runs.since <= now <= self._of_runs.until:
            until = unchanged_until(facts, (window, *ages), now)
            self._of_runs = _OfRuns(summarize(facts, window, now), now, until)
        totals.follow(facts.tasks, since=now - window)
        self.paused_by_airflow = paused_by_airflow(facts, links.release, self.thresholds, now)
        self.streak = judge_streak(facts, self.paused_by_airflow, self.thresholds, now)
        failures = judge_failures(facts, totals.runs_with_failed_tasks, self.streak, self.thresholds, now)
        self.failures = failure_history(facts, failures, links, self.failures)
        self.activity = with_tasks(self._of_runs.activity, facts, totals, now)
        self._valid = now, min(self._of_runs.until, totals.oldest_end() + window)


class _Scene(NamedTuple):
    """What all DAGs share in one read."""

    airflow: AirflowFacts
    pools: Mapping[str, PoolUse]
    triggerer: Process
    links: Links


def _stand_in(facts: DagFacts, error: Exception) -> DagFacts:
    dag = facts.dag._replace(schedule=Schedule(text=facts.dag.schedule.text), next_due=None, assets=None)
    return DagFacts(dag, (), {}, fault=f"its rows cannot be judged: {type(error).__name__}: {first_line(error)}")


class Judge:
    def __init__(
        self,
        verdicts: VerdictSettings,
        airflow: AirflowSettings,
        window: float = DAY,
        dependencies: Sequence[Dependency] = (),
    ) -> None:
        """`window` is the span of the mean durations."""
        self._settings = verdicts
        self._airflow = airflow
        self._window = window
        self._across_dags = DependencyJudge(dependencies)
        self._pasts: dict[str, _Past] = {}
        self._seen: dict[str, Seen] | None = None
        self._first_seen: dict[ActiveTask, float] = {}

    def judge(self, facts: AirflowFacts) -> AirflowVerdicts:
        now, links = facts.now, Links(self._airflow.ui_url, facts.release, self._airflow.rbac)
        work = work_in_hand(facts)
        pools = judge_pools(facts, work)
        triggerer = judge_triggerer(facts, work, self._settings)
        histories: dict[str, dict[str, Mapping[int, str]]] = defaultdict(dict)
        for (dag_id, task_id), states in facts.task_history.items():
            histories[dag_id][task_id] = states
        self._first_seen = {task: self._first_seen.get(task, now) for task in work if task.since is None}
        work_by_dag = defaultdict(list)
        for task in work:
            work_by_dag[task.dag_id].append(task)

        # At our own start nothing is new; later, a new DAG gets the same grace as an unpaused one.
        new = Seen(now, 0, 0) if self._seen is None else Seen(now, now, now)
        seen = {dag_id: (self._seen or {}).get(dag_id, new) for dag_id in facts.dags}
        scene = _Scene(facts, pools, triggerer, links)
        dags, pasts, faults = {}, {}, []
        for dag_id, dag in facts.dags.items():
            try:
                pasts[dag_id] = self._past(dag, histories.get(dag_id, {}), facts)
                dags[dag_id] = self._judge_dag(pasts[dag_id], work_by_dag.get(dag_id, ()), seen[dag_id], scene)
            except (ArithmeticError, LookupError, RecursionError, ValueError) as error:
                # One DAG's odd rows must not blind us to the rest. If most are affected, we are blind.
                faults.append(dag_id)
                if 2 * len(faults) > len(facts.dags):
                    raise
                pasts[dag_id] = self._past(_stand_in(dag, error), {}, facts)
                dags[dag_id] = self._judge_dag(pasts[dag_id], (), seen[dag_id], scene)
        self._pasts = pasts
        self._seen = {dag_id: seen[dag_id].after(verdict, now) for dag_id, verdict in dags.items()}
        stalled_queues = {
            task.queue for verdict in dags.values() for task in verdict.stuck if task.reason is StuckReason.QUEUED
        }

        heartbeat = facts.scheduler_heartbeat
        verdicts = AirflowVerdicts(
            now=now,
            links=links,
            dags=dags,
            task_counts=count_tasks(work, facts.dags.values()),
            pools=tuple(pools.values()),
            queues=judge_queues(work, stalled_queues, now),
            import_faults=facts.import_faults,
            scheduler_heartbeat=heartbeat,
            scheduler_silent=heartbeat is None or now - heartbeat >= self._settings.scheduler_silent_after,
            installation=judge_installation(facts, dags, pools, triggerer, self._settings),
            untested=facts.untested,
            cleared_failures=facts.cleared_failures,
        )
        return self._across_dags.judge(facts, verdicts)

    def _past(self, facts: DagFacts, histories: Mapping[str, Mapping[int, str]], airflow: AirflowFacts) -> _Past:
        past = self._pasts.get(facts.dag.dag_id)
        if past is None or past.facts is not facts:
            thresholds = self._settings.for_dag(facts.dag)
            past = _Past(facts, thresholds, past, DagStops(facts, thresholds, histories))
        past.age_to(airflow.now, self._window, Links(self._airflow.ui_url, airflow.release, self._airflow.rbac))
        return past

    def _judge_dag(self, past: _Past, tasks: Sequence[ActiveTask], seen: Seen, scene: _Scene) -> DagVerdict:
        facts, airflow = past.facts, scene.airflow
        stops, stuck = Stops(paused_by_airflow=past.paused_by_airflow), []
        if not facts.dag.paused and not facts.filling and not facts.runs_unknown:
            idle = []
            if not facts.dag.import_error:
                idle = find_idle_runs(facts, {task.run_pk for task in tasks})
                stops = past.stops.judge(airflow, tasks, idle, seen.stopped)
            if tasks or idle:
                stuck = self._stuck_tasks(past, tasks, () if stops.deadlock else idle, seen, scene)
        return DagVerdict(
            facts,
            past.failures,
            past.streak,
            tuple(sorted(stuck)),
            judge_waiting(tasks, airflow.now),
            None
            if facts.runs_unknown and not facts.dag.paused
            else judge_lateness(facts, airflow, past.thresholds, seen),
            past.dag_timing.timing(airflow.now),
            past.activity,
            stops,
        )

    def _stuck_tasks(
        self, past: _Past, tasks: Sequence[ActiveTask], idle: Sequence[IdleRun], seen: Seen, scene: _Scene
    ) -> list[StuckTask]:
        facts, limit, airflow, links = past.facts, past.dag_timing.task_limit, scene.airflow, scene.links
        dag_id = facts.dag.dag_id
        slots = SlotJudge(facts, tasks, past.thresholds, limit, scene.pools, airflow.release is Release.V3, airflow.now)
        judge = StuckJudge(facts, past.thresholds, limit, slots, airflow, scene.triggerer)
        longest: dict[tuple[str, str, StuckReason], tuple[Stuck, ActiveTask, Run | None]] = {}
        for task in sorted(tasks, key=lambda task: task.map_index):
            run = None if task.run_pk is None else facts.runs_by_id.get(task.run_pk)
            if found := judge.judge(task, run, self._since(facts, task, run)):
                key = task.run_id, task.task_id, found.reason
                if key not in longest or found.seconds > longest[key][0].seconds:
                    longest[key] = found, task, run

        def stuck(found: Stuck, run_id: str, task_id: str, url: str, queue: str = "") -> StuckTask:
            return StuckTask(
                dag_id, run_id, task_id, found.reason, found.seconds, url, queue, found.pool, found.waits_for
            )

        def log(task: ActiveTask, run: Run | None) -> str:
            if run is None:
                return links.dag(dag_id)
            return links.task_log(run, task.task_id, task.map_index, task.try_number, task.region)

        return [
            *(
                stuck(found, task.run_id, task.task_id, log(task, run), task.queue)
                for found, task, run in longest.values()
            ),
            *(
                stuck(found, each.run.run_id, each.task_id, links.run(each.run))
                for each in idle
                if (found := judge.judge_idle(each, seen.stopped))
            ),
        ]

    def _since(self, facts: DagFacts, task: ActiveTask, run: Run | None) -> float:
        if task.since is not None:
            return task.since
        ready = ready_since(facts, run, task.task_id) if run and task.state == "scheduled" else None
        return ready or self._first_seen[task]
