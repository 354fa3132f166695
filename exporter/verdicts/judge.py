"""Applies every verdict to one read of Airflow.

The verdicts are pure functions. This class adds what needs memory: results that are still valid,
and the moments that Airflow does not record, such as when a DAG was unpaused.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from exporter.model.facts import ActiveTask, AirflowFacts, DagFacts, Run
from exporter.model.links import Links
from exporter.settings import DAY
from exporter.sources.airflow.settings import AirflowSettings
from exporter.verdicts.activity import summarize, unchanged_until
from exporter.verdicts.capacity import count_tasks, judge_pools, judge_queues, work_in_hand
from exporter.verdicts.dependencies.judge import DependencyJudge
from exporter.verdicts.dependencies.settings import Dependency
from exporter.verdicts.failures import judge_failures, judge_streak
from exporter.verdicts.model import AirflowVerdicts, DagVerdict, PoolUse, StuckReason, StuckTask
from exporter.verdicts.overdue import judge_lateness
from exporter.verdicts.stuck import StuckJudge, judge_waiting, ready_since
from exporter.verdicts.thresholds import Thresholds, VerdictSettings
from exporter.verdicts.timing.dag_timing import DagTiming


class _Past:
    """What one DAG's facts say about its finished work. It holds until they change, or a run grows too old."""

    def __init__(self, facts: DagFacts, thresholds: Thresholds, earlier: DagTiming | None) -> None:
        self.facts = facts
        self.thresholds = thresholds
        self.dag_timing = DagTiming(facts, thresholds, earlier)
        self._valid = (0.0, -1.0)

    def age_to(self, now: float, window: float) -> None:
        if not self._valid[0] <= now <= self._valid[1]:
            self.streak = judge_streak(self.facts, self.thresholds, now)
            self.failures = judge_failures(self.facts, self.streak is not None, now)
            self.activity = summarize(self.facts, window, now)
            self._valid = now, unchanged_until(self.facts, window, self.thresholds.unscheduled_failing_for, now)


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
        self._held_back_until: dict[str, float] | None = None
        self._first_seen: dict[ActiveTask, float] = {}

    def judge(self, facts: AirflowFacts) -> AirflowVerdicts:
        now, links = facts.now, Links(self._airflow.ui_url, facts.release, self._airflow.rbac)
        work = work_in_hand(facts)
        pools = judge_pools(facts, work)
        self._pasts = {dag_id: self._past(dag, now) for dag_id, dag in facts.dags.items()}
        self._first_seen = {task: self._first_seen.get(task, now) for task in work if task.since is None}
        work_by_dag = defaultdict(list)
        for task in work:
            work_by_dag[task.dag_id].append(task)

        dags, held_back_until, stalled_queues = {}, {}, set()
        for dag_id, past in self._pasts.items():
            dag, tasks = past.facts.dag, work_by_dag.get(dag_id, ())
            # At our own start nothing is new; later, a new DAG gets the same grace as an unpaused one.
            since = 0 if self._held_back_until is None else self._held_back_until.get(dag_id, now)
            lateness = judge_lateness(past.facts, past.thresholds, now, since, facts.backfills_count_as_active)
            held_back_until[dag_id] = (
                now if dag.paused or dag.import_error or (lateness and lateness.blocked) else since
            )
            stuck = [] if dag.paused or not tasks else self._stuck_tasks(past, tasks, facts, pools, links)
            stalled_queues |= {task.queue for task in stuck if task.reason is StuckReason.QUEUED}
            dags[dag_id] = DagVerdict(
                past.facts,
                past.failures,
                past.streak,
                tuple(sorted(stuck)),
                judge_waiting(tasks, now),
                lateness,
                past.dag_timing.timing(now),
                past.activity,
            )
        self._held_back_until = held_back_until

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
        )
        return self._across_dags.judge(facts, verdicts)

    def _past(self, facts: DagFacts, now: float) -> _Past:
        past = self._pasts.get(facts.dag.dag_id)
        if past is None or past.facts is not facts:
            past = _Past(facts, self._settings.for_dag(facts.dag), past.dag_timing if past else None)
        past.age_to(now, self._window)
        return past

    def _stuck_tasks(
        self, past: _Past, tasks: Sequence[ActiveTask], facts: AirflowFacts, pools: Mapping[str, PoolUse], links: Links
    ) -> list[StuckTask]:
        judge = StuckJudge(
            past.facts, past.thresholds, past.dag_timing.task_limit, pools, facts.queue_last_start, facts.now
        )
        longest: dict[tuple[str, str, StuckReason], tuple[float, ActiveTask, Run | None]] = {}
        for task in sorted(tasks, key=lambda task: task.map_index):
            run = None if task.run_pk is None else past.facts.runs_by_id.get(task.run_pk)
            if found := judge.judge(task, run, self._since(past.facts, task, run)):
                reason, seconds = found
                key = task.run_id, task.task_id, reason
                if key not in longest or seconds > longest[key][0]:
                    longest[key] = seconds, task, run
        return [
            StuckTask(
                task.dag_id,
                *key,
                seconds,
                links.task_log(run, task.task_id, task.map_index, task.try_number) if run else links.dag(task.dag_id),
                task.queue,
            )
            for key, (seconds, task, run) in longest.items()
        ]

    def _since(self, facts: DagFacts, task: ActiveTask, run: Run | None) -> float:
        if task.since is not None:
            return task.since
        ready = ready_since(facts, run, task.task_id) if run and task.state == "scheduled" else None
        return ready or self._first_seen[task]
