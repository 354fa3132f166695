"""Resolves each dependency between DAGs to the particular runs that it connects."""

from collections.abc import Iterator, Mapping
from itertools import takewhile
from math import inf
from typing import NamedTuple

from exporter.causes.dag_runs import EXPECTED, DagRuns, TaskIds, date_of
from exporter.causes.graph import DagGraph, Edge, EdgeKind
from exporter.causes.lag import Lag, learn_lag
from exporter.model.facts import DagFacts, Run, RunKind, Task
from exporter.model.waiting import WAITING_STATES
from exporter.settings import MINUTE
from exporter.stats.timing.timeline import CLOCK_SKEW

PATIENCE = 10 * MINUTE
"""How long a sensor may take to see that its awaited run succeeded, or the scheduler to create a run for an asset."""


class Awaited(NamedTuple):
    """A run, or some of its tasks, that a task in another run waits for."""

    run: Run
    """The awaited run. Its state is `EXPECTED` if Airflow has not created it."""
    task_ids: TaskIds = ()
    reaction: float = 0
    """How many seconds the waiting task usually takes to notice that the run has succeeded."""


class _Sensor(NamedTuple):
    """Caches which upstream run a sensor waits for in each of its runs. Valid until either DAG's runs change."""

    runs: tuple[object, object]
    lag: Lag | None
    likeliest: dict[Run, Run | None]


class RunGraph:
    """The dependencies between runs at one read of Airflow. It reuses `earlier`'s results for unchanged DAGs."""

    def __init__(
        self,
        graph: DagGraph | None = None,
        dags: Mapping[str, DagFacts] | None = None,
        now: float = 0,
        earlier: "RunGraph | None" = None,
    ) -> None:
        self.graph, self.now, self._dags = graph or DagGraph(), now, dags or {}
        known = earlier._outdated | earlier._runs if earlier else {}
        self._outdated: dict[str, DagRuns] = {dag_id: runs for dag_id, runs in known.items() if dag_id in self._dags}
        self._runs: dict[str, DagRuns] = {
            dag_id: runs for dag_id, runs in self._outdated.items() if runs.facts is self._dags[dag_id]
        }
        same_edges = earlier is not None and earlier.graph is graph
        self._sensors: dict[Edge, _Sensor] = earlier._sensors if earlier and same_edges else {}
        self._awaited: dict[tuple[Run, str], list[Awaited]] = {}

    def of(self, dag_id: str) -> DagRuns:
        if dag_id not in self._runs:
            self._runs[dag_id] = DagRuns(self._dags[dag_id], self._outdated.get(dag_id))
        return self._runs[dag_id]

    def awaited(self, run: Run, task_id: str) -> list[Awaited]:
        """The runs of other DAGs that a task waits, waited or will wait for. Empty if none, or if that is unknown."""
        if (awaited := self._awaited.get((run, task_id))) is None:
            edges = self.graph.waits_of(run.dag_id).get(task_id, ())
            # Cache the list only once it is complete, since another thread may read it at any time.
            awaited = [each for edge in edges for each in self._follow(edge, run, task_id)]
            self._awaited[run, task_id] = awaited
        return awaited

    def should_have_passed(self, run: Run, task_id: str) -> bool:
        """Whether everything that the task waits for succeeded so long ago that the task should have noticed."""
        awaited = self.awaited(run, task_id)
        for other, task_ids, reaction in awaited:
            succeeded = self.of(other.dag_id).succeeded_at(other, task_ids)
            if succeeded is None:
                return False
            # `reaction` is about half the time between two pokes, so twice that is the longest it can take.
            if self.now - max(succeeded, self.of(run.dag_id).ready_at(run, task_id)) <= PATIENCE + 2 * reaction:
                return False
        return bool(awaited)

    def feeders(self, run: Run) -> Iterator[Awaited]:
        """Yields the upstream runs that started this run, by a trigger or by producing its last assets."""
        if run.kind is not RunKind.TRIGGERED or run.state == EXPECTED:
            return
        made = run.queued or run.due
        for edge in self.graph.starts_of(run.dag_id):
            upstream = self.of(edge.upstream)
            for other in upstream.facts.runs:
                task = upstream.past_task(other, edge.upstream_tasks[0])
                if task and task.started and task.started - CLOCK_SKEW <= made <= (task.ended or self.now) + PATIENCE:
                    yield Awaited(other, edge.upstream_tasks)
                    break

    def children(self, edge: Edge, run: Run) -> list[Run]:
        """Returns the runs that a trigger task created. They are matched by time, since we do not read XCom."""
        parent = self.of(run.dag_id)
        task = parent.past_task(run, edge.upstream_tasks[0])
        if task is None or task.started is None:
            return []
        started = task.started
        # A deferred trigger's start can be that of its resumption.
        earliest = min(started, parent.ready_at(run, task.task_id)) - CLOCK_SKEW
        latest = (task.ended or self.now) + CLOCK_SKEW
        made = [
            (min(abs(time - started) for time in times), child)
            for child in self._dags[edge.downstream].runs
            if child.kind is RunKind.TRIGGERED and child != run
            if (
                times := [
                    time for time in (child.due, child.queued, child.started) if time and earliest <= time <= latest
                ]
            )
        ]
        return [child for _, child in sorted(made)[: task.instances]]

    def yet_to_start(self, edge: Edge) -> list[Run]:
        """Returns the upstream runs that should start the downstream DAG, by a trigger or an asset, and have not.

        That includes a run that is due but not yet created, and a run in which the starting task was skipped. The list
        is empty if that task is skipped more often than it succeeds. If the upstream DAG itself waits for an asset or
        a trigger, the list can hold a placeholder run whose `due` is 0.
        """
        upstream, started = self.of(edge.upstream), self._dags[edge.downstream].runs
        last_start = started[0].due if started else 0
        pending = []
        for run in upstream.facts.runs:
            task = upstream.past_task(run, edge.upstream_tasks[0])
            if self._has_had_its_turn(edge, run, task, last_start):
                break
            pending.append(run)
            if task and task.state == "skipped":
                break
        if upcoming := upstream.next_run():
            pending += [upcoming] if last_start < upcoming.due <= self.now else []
        elif not upstream.facts.unfinished_runs and (upstream.facts.assets or self.graph.starts_of(edge.upstream)):
            pending.append(upstream.expected(0, 0))
        return [] if not pending or upstream.mostly_skips(edge.upstream_tasks[0]) else pending

    def _has_had_its_turn(self, edge: Edge, run: Run, task: Task | None, last_start: float) -> bool:
        """Whether this upstream run has started the downstream DAG, or that DAG has since started in another way."""
        passed = run.id not in self.of(edge.upstream).facts.tasks or (task is not None and task.state == "success")
        # The downstream DAG has been started since, by hand or by this run before it was cleared.
        served = last_start > ((run.ended or run.due) if run.finished else run.due if run.clears else inf)
        return passed or served or (edge.kind is EdgeKind.TRIGGER and bool(self.children(edge, run)))

    def deliveries(self, dag_id: str, task_ids: TaskIds, since: float) -> tuple[Run | None, list[Run]]:
        """Returns the newest run in which these tasks succeeded (or None), and the later runs, newest first.

        Only runs due at or after `since` count. The later runs include the next one that Airflow should create.
        """
        runs, pending, delivered = self.of(dag_id), [], None
        for run in takewhile(lambda run: run.due >= since, runs.facts.runs):
            if runs.succeeded_at(run, task_ids) is not None:
                delivered = run
                break
            pending.append(run)
        if upcoming := runs.next_run():
            return delivered, [upcoming, *pending]
        if not runs.on_a_clock and not pending and not delivered:
            return None, [runs.expected(since, since)]
        return delivered, pending

    def _follow(self, edge: Edge, run: Run, task_id: str) -> list[Awaited]:
        task = self.of(run.dag_id).tasks(run).get(task_id)
        if edge.kind is EdgeKind.TRIGGER:
            children = self.children(edge, run)
            if edge.waits is None and task and task.ended:
                # Airflow did not store whether this trigger waits. It did if it outlasted the run that it made.
                children = [child for child in children if child.clears or (child.ended or self.now) <= task.ended]
            return [Awaited(child) for child in children]
        _, lag, known = self._sensor(edge)
        if run not in known:
            known[run] = self._likeliest(edge, lag, run)
        target = known[run]
        if target and task:
            target = self._instead_of(target, edge, lag, run, task) or target
        return [Awaited(target, edge.upstream_tasks, lag.reaction if lag else 0)] if target else []

    def _sensor(self, edge: Edge) -> _Sensor:
        waiter, target = self.of(edge.downstream), self.of(edge.upstream)
        runs, known = (waiter.version, target.version), self._sensors.get(edge)
        if known is None or known.runs != runs:
            known = self._sensors[edge] = _Sensor(runs, learn_lag(waiter, edge.task, target, edge.upstream_tasks), {})
        return known

    def _likeliest(self, edge: Edge, lag: Lag | None, run: Run) -> Run | None:
        waiter, target = self.of(edge.downstream), self.of(edge.upstream)
        date, interval = _wanted_date(edge, lag, run), waiter.interval_after(run)
        if waiter.is_by_hand(run):
            # A manual run has a date that no schedule gives, so it may wait for a run that will never exist.
            return target.by_date.get(date) or target.by_date.get(date_of(run))
        latest = target.latest_for(date)
        if not target.on_a_clock and interval and (latest is None or date_of(latest) <= date - interval):
            # The waiting DAG's previous run used the latest upstream run, so this run needs the next one.
            return next(iter(target.after(date)), None) or target.expected(date, date)
        return latest

    def _instead_of(self, likeliest: Run, edge: Edge, lag: Lag | None, run: Run, task: Task) -> Run | None:
        """Returns the upstream run that a sensor must really need, if `likeliest`, the first guess, proves wrong.

        The guess is wrong if that run has succeeded and the sensor still failed or kept waiting. None keeps the guess.
        """
        failed = task.state == "failed"
        if not failed and task.state not in ("running", *WAITING_STATES) and (task.ended or task.started is None):
            return None
        succeeded, ended = self.of(edge.upstream).succeeded_at(likeliest, edge.upstream_tasks), task.ended or self.now
        if succeeded is None or succeeded > ended:
            return None
        ready = self.of(run.dag_id).ready_at(run, task.task_id)
        if ended - max(succeeded, ready) > PATIENCE:
            return next(self._unmet(edge, lag, run, ended), None)
        if not failed or (lag and lag.certain):
            return None
        # A quick failure may be a crash, so a run that had failed before the wait began is no evidence.
        return next((other for other in self._unmet(edge, lag, run, ended) if (other.ended or inf) >= ready), None)

    def _unmet(self, edge: Edge, lag: Lag | None, run: Run, moment: float) -> Iterator[Run]:
        """Yields the upstream runs that the sensor in `run` might need, and that had not succeeded by `moment`.

        The candidates are dated within one schedule interval of the date that the sensor is thought to wait for.
        """
        waiter, target = self.of(edge.downstream), self.of(edge.upstream)
        date, interval = _wanted_date(edge, lag, run), 0 if waiter.is_by_hand(run) else waiter.interval_after(run)
        others = list(takewhile(lambda other: date_of(other) > date - interval, target.up_to(date)))
        if lag is None and date not in target.by_date:
            others += (other for other in target.after(date) if date_of(other) < date + interval and other.due < moment)
        for other in others:
            succeeded = target.succeeded_at(other, edge.upstream_tasks)
            if succeeded is None or succeeded > moment:
                yield other


def _wanted_date(edge: Edge, lag: Lag | None, run: Run) -> float:
    if lag:
        return date_of(run) - lag.seconds
    # A sensor on its own DAG must wait for an earlier run, so look one second back.
    return date_of(run) - (edge.upstream == edge.downstream)
