"""Predicts when a task or a run will end, given what it waits for in other DAGs. Stopped work has no predicted end."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from math import inf
from typing import NamedTuple

from exporter.causes.dag_runs import BROKEN, EXPECTED, LATE_MARGIN, PASSED, TaskIds
from exporter.causes.graph import DagGraph, Edge, EdgeKind, build_graph
from exporter.causes.run_graph import PATIENCE, Awaited, RunGraph
from exporter.causes.settings import Dependency
from exporter.causes.walk import Walk, contained, step
from exporter.checks.model import AirflowVerdicts, DagVerdict, StuckReason, StuckTask
from exporter.model.facts import NO_STATE, AirflowFacts, Run, Task
from exporter.model.waiting import WAITING_STATES, is_waiter
from exporter.stats.timing.model import Plan, RunningRun
from exporter.stats.timing.timeline import is_done

_NEEDS_A_PERSON = (StuckReason.NO_HEARTBEAT, StuckReason.QUEUED, StuckReason.NO_TRIGGERER)
_STILL_AT_WORK = (StuckReason.TOO_LONG, StuckReason.LEFTOVER)


class Estimate(NamedTuple):
    """When a task or a run is predicted to start or end, and how far that prediction can be trusted."""

    at: float
    """The predicted time, or `inf` if somebody must act first."""
    overdue: bool = False
    """True if some required work is well past its usual end. It is taken to end now, so `at` is a lower bound."""
    open_ended: bool = False
    """True if some required work has no history, or is a wait with no known end. `at` is then a lower bound."""
    second_chance: bool = False
    """True if the estimate relies on another upstream run, because one that should start this DAG is blocked."""
    past_usual: bool = False
    """True if some required work is past its usual end, though it may have lasted as long before."""

    @property
    def is_only_earliest(self) -> bool:
        return self.overdue or self.open_ended or self.past_usual

    def plus(self, seconds: float) -> "Estimate":
        return self._replace(at=self.at + seconds) if seconds else self


NEVER = Estimate(inf)


def _last(estimates: Iterable[Estimate]) -> Estimate:
    at, overdue, open_ended, second_chance, past_usual = 0.0, False, False, False, False
    for each in estimates:
        if each.at == inf:
            return NEVER
        at, overdue, open_ended = max(at, each.at), overdue or each.overdue, open_ended or each.open_ended
        second_chance, past_usual = second_chance or each.second_chance, past_usual or each.past_usual
    return Estimate(at, overdue, open_ended, second_chance, past_usual)


def _unknown(walk: Walk) -> Estimate:
    return Estimate(walk.now, open_ended=True)


class Forecast(Walk):
    """Predicts when tasks and runs will succeed, from their usual durations and the upstream runs that they need."""

    deepest = 50

    def __init__(self, airflow: AirflowVerdicts) -> None:
        super().__init__(airflow)
        self._unknown = _unknown(self)
        self._ends: dict[Run, dict[str, Estimate]] = {}
        self._plans: dict[Run, Mapping[str, Plan]] = {}

    @step(unknown=_unknown)
    def success(self, run: Run, task_ids: TaskIds) -> Estimate:
        """Predicts when these tasks, or the whole run if `task_ids` is empty, will have succeeded."""
        runs = self.runs.of(run.dag_id)
        if (succeeded := runs.succeeded_at(run, task_ids)) is not None:
            return Estimate(succeeded)
        structure, tasks = runs.facts.structure, runs.tasks(run)
        deciding = task_ids or (structure.leaves if structure else tasks)
        if run.state == "failed" or any(task_id in tasks and tasks[task_id].state in BROKEN for task_id in deciding):
            return NEVER
        if run.finished:
            return self._unknown
        start = self._start(run)
        if start.at == inf or (not task_ids and self._has_no_scheduler(run)):
            return NEVER
        if structure or (task_ids and run.state == "running"):
            return _last(chain([Estimate(self.now)], (self._end(run, task_id) for task_id in deciding)))
        return self._without_edges(run, start)

    def estimate_if_stopped(self, run: Run, task_id: str = "") -> Estimate | None:
        """Predicts when a stopped task (any in the run, without `task_id`) will go on. None if nothing stops it.

        A task that is only stuck as `too_long` or `leftover` is not stopped. The result is `NEVER` if somebody must
        act, as for a dead scheduler. It is only a lower bound if the obstacle can go away by itself, as a full pool
        can.
        """
        verdict, triggerer_down = self.airflow.dags[run.dag_id], self.airflow.installation.triggerer.down
        deadlock = verdict.deadlock
        if not (deadlock or verdict.stuck or triggerer_down or self.airflow.scheduler_silent):
            return None
        tasks = self.runs.of(run.dag_id).tasks(run)
        states = {task.state for task in ([tasks.get(task_id)] if task_id else tasks.values()) if task}
        if deadlock and run in (deadlock.earlier, deadlock.holder):
            return NEVER
        if self._has_no_scheduler(run) and not (task_id and "running" in states):
            return NEVER
        if triggerer_down and "deferred" in states:
            return NEVER
        return self._estimate_if_stuck(run, task_id)

    def _estimate_if_stuck(self, run: Run, task_id: str) -> Estimate | None:
        verdict = self.airflow.dags[run.dag_id]
        stuck = [each for each in verdict.stuck if each.run_id == run.run_id and task_id in ("", each.task_id)]
        if any(map(_needs_a_person, stuck)):
            return NEVER
        # The task is kept from starting, as by a full pool. That can end by itself, at a time that nobody knows.
        is_held_back = any(each.reason not in _STILL_AT_WORK for each in stuck)
        return Estimate(self.now, overdue=True, open_ended=True) if is_held_back else None

    def _has_no_scheduler(self, run: Run) -> bool:
        """Whether the scheduler is down and the run is due. For a later run, the scheduler may be back in time."""
        return self.airflow.scheduler_silent and run.due <= self.now

    def wait_end(self, run: Run, task_id: str) -> Estimate | None:
        """Predicts when a task's wait for other runs will end. Returns None if the task waits for no other run."""
        awaited = self.runs.awaited(run, task_id)
        return _last(self._noticed(run, task_id, each) for each in awaited) if awaited else None

    def _noticed(self, run: Run, task_id: str, awaited: Awaited) -> Estimate:
        estimate = self.success(awaited.run, awaited.task_ids).plus(awaited.reaction)
        if estimate.at > self.now - PATIENCE:
            return estimate
        runs = self.runs.of(run.dag_id)
        task = runs.tasks(run).get(task_id)
        if task and _has_begun(task) and runs.ready_at(run, task_id) < self.now - PATIENCE:
            # The task should have passed by now, so it waits for something else.
            return Estimate(self.now, overdue=True, open_ended=True)
        return estimate

    def _end(self, run: Run, task_id: str) -> Estimate:
        """Predicts when a task will end. It uses a stack, since a DAG can be deeper than Python's recursion limit."""
        ends, runs = self._ends.setdefault(run, {}), self.runs.of(run.dag_id)
        tasks = runs.tasks(run)
        stack = [(task_id, False)]
        while stack:
            current, parents_known = stack.pop()
            task = tasks.get(current)
            if parents_known:
                ready = _last([self._start(run), *(ends[parent] for parent in runs.parents(current))])
                ends[current] = self._task_end(run, current, task, ready)
            elif current in ends:
                pass
            elif task and task.state in (*PASSED, *BROKEN):
                # If this failure blocked the tasks after it, Airflow would have marked them.
                ends[current] = Estimate(task.ended or self.now)
            else:
                # A placeholder while the task's end is worked out, so that a cycle of waits stops here.
                ends[current] = self._unknown
                if task and _has_begun(task):
                    ends[current] = self._task_end(run, current, task, Estimate(self.now))
                else:
                    stack += [(current, True), *((parent, False) for parent in runs.parents(current))]
            if ends[current].at == inf:
                # Every task that is being worked out comes after this one, so none of them can end either.
                ends.update((follower, NEVER) for follower, begun in stack if begun)
                break
        return ends[task_id]

    def _task_end(self, run: Run, task_id: str, task: Task | None, ready: Estimate) -> Estimate:
        if stopped := self.estimate_if_stopped(run, task_id):
            ready = _last([ready, stopped])
        if ready.at == inf:
            return NEVER
        if waited := self.wait_end(run, task_id):
            return _last([ready, waited, Estimate(self.now)])
        if (plans := self._plans.get(run)) is None:
            plans = self._plans[run] = self.airflow.dags[run.dag_id].timing.plans(run)
        if not plans:
            return _last([ready, self._unknown])
        plan = plans.get(task_id, Plan())
        if task and task.started is not None and _has_begun(task):
            longest = max([plan.work, *plan.longer[-1:]])
            end, lasted = max(self.now, task.started + plan.work), self.now - task.started - LATE_MARGIN
            overdue = lasted > longest
            return Estimate(end, overdue, overdue and is_waiter(task), past_usual=lasted > plan.work)
        begins = max(self.now, ready.at + plan.wait)
        kept_waiting = task is not None and task.state != NO_STATE and begins - ready.at > plan.wait + PATIENCE
        return ready._replace(at=begins + plan.work, overdue=ready.overdue or kept_waiting)

    def _without_edges(self, run: Run, start: Estimate) -> Estimate:
        """Predicts a run's end for a DAG whose task dependencies Airflow does not store.

        It uses the waits in the config, and how long the run usually goes on after each wait.
        """
        timing = self.airflow.dags[run.dag_id].timing
        tasks, plans = self.runs.of(run.dag_id).tasks(run), timing.plans(run)
        estimates = [
            waited.plus(plans.get(task_id, Plan()).rest)
            for task_id in self.graph.waits_of(run.dag_id)
            if not (task_id in tasks and tasks[task_id].state in PASSED) and (waited := self.wait_end(run, task_id))
        ]
        if running := next((each for each in timing.running if each.run == run), None):
            own = Estimate(running.earliest_finish or self.now, running.long, running.expected_finish is None)
            own = own._replace(past_usual=running.finish_range is not None)
        else:
            own = start.plus(timing.stats.upcoming.usual) if timing.stats.upcoming else self._unknown
        return _last([own, *estimates, self.estimate_if_stopped(run) or own])

    @step(unknown=_unknown)
    def _start(self, run: Run) -> Estimate:
        verdict, runs = self.airflow.dags[run.dag_id], self.runs.of(run.dag_id)
        if verdict.dag.paused or (verdict.dag.import_error and run.state == EXPECTED):
            return NEVER
        if run.state == "running":
            return Estimate(run.started or self.now)
        estimates = [Estimate(max(self.now, run.due), overdue=bool(verdict.overdue))]
        if ahead := self.runs_ahead(run.dag_id):
            estimates.append(min(_last(self._end(each, task_id) for task_id in runs.tasks(each)) for each in ahead))
        if run.state == EXPECTED and not runs.on_a_clock:
            ways = self.ways_to_start(run.dag_id, lambda edge: self._arrival(edge, run.due), _last, self._first)
            estimates.append(self._first(ways))
        return _last(estimates)

    def _first(self, estimates: Sequence[Estimate]) -> Estimate:
        return min(estimates, default=self._unknown)

    def _arrival(self, edge: Edge, since: float) -> Estimate:
        delivered, pending = self.runs.deliveries(edge.upstream, edge.upstream_tasks, since)
        if delivered:
            return self._unknown
        if edge.kind is EdgeKind.TRIGGER and edge.waits:
            # A trigger task that waits creates the run when it starts, not when it ends.
            parents = tuple(self.runs.of(edge.upstream).parents(edge.upstream_tasks[0]))
            chances = [self.success(run, parents) if parents else self._start(run) for run in pending]
        else:
            chances = [self.success(run, edge.upstream_tasks) for run in pending]
        first = min(chances, default=self._unknown)
        return first._replace(second_chance=True) if NEVER in chances and first != NEVER else first


def _has_begun(task: Task) -> bool:
    return task.state == "running" or task.state in WAITING_STATES


def _needs_a_person(task: StuckTask) -> bool:
    pool_is_missing = bool(task.pool) and task.reason is not StuckReason.POOL_FULL
    return pool_is_missing or task.reason in _NEEDS_A_PERSON


class DependencyJudge:
    """Adds the dependencies between DAGs to the results of the checks, after each read of Airflow.

    It also corrects each running run's expected finish for the upstream runs that it waits for.
    """

    def __init__(self, configured: Sequence[Dependency]) -> None:
        self._configured = configured
        self._graph = DagGraph()
        self._runs = RunGraph()
        self._built_from: object = None

    def judge(self, facts: AirflowFacts, verdicts: AirflowVerdicts) -> AirflowVerdicts:
        definitions = {dag_id: (dag.structure, dag.assets) for dag_id, dag in facts.dags.items()}
        if definitions != self._built_from:
            self._graph, self._built_from = build_graph(facts, self._configured), definitions
        # The verdicts' facts leave out the rows on which a check raised an error. Those would raise here too.
        judged = {dag_id: verdict.facts for dag_id, verdict in verdicts.dags.items()}
        self._runs = RunGraph(self._graph, judged, facts.now, self._runs)
        verdicts = replace(verdicts, run_graph=self._runs)
        forecast, dags = Forecast(verdicts), dict(verdicts.dags)
        for dag_id in dict.fromkeys([*self._graph.order, *dags]):
            if dags[dag_id].timing.running:
                dags[dag_id] = _with_forecasts(dags[dag_id], forecast)
        return replace(verdicts, dags=dags)


def _with_forecasts(verdict: DagVerdict, forecast: Forecast) -> DagVerdict:
    timing = verdict.timing
    running = tuple(map(_without_a_finish, timing.running))
    with contained(f"when {verdict.dag.dag_id} will finish"):
        running = tuple(_corrected(each, verdict, forecast) for each in timing.running)
    if all(new is old for new, old in zip(running, timing.running, strict=True)):
        return verdict
    overruns = timing.about_to_overrun and any(each.earliest_finish is not None for each in running)
    return replace(verdict, timing=replace(timing, running=running, about_to_overrun=overruns))


def _without_a_finish(running: RunningRun) -> RunningRun:
    return running._replace(expected_finish=None, finish_range=None, earliest_finish=None)


def _corrected(running: RunningRun, verdict: DagVerdict, forecast: Forecast) -> RunningRun:
    """Returns `running` with its expected finish corrected for whatever holds the run up.

    A run that cannot go on, as when its DAG is paused or the scheduler is dead, is marked `stopped` and gets no
    finish. A sensor is assumed to end with its upstream run. If that end is unknown, so is the waiting run's.
    """
    run, ends = running.run, {}
    if verdict.dag.paused or verdict.dag.import_error or forecast.estimate_if_stopped(run):
        return _without_a_finish(running)._replace(stopped=True)
    for task_id in forecast.graph.waits_of(run.dag_id):
        task = forecast.runs.of(run.dag_id).tasks(run).get(task_id)
        if task and not is_done(task) and (end := forecast.wait_end(run, task_id)):
            if end.at == inf or end.is_only_earliest:
                return running._replace(expected_finish=None, finish_range=None)
            ends[task_id] = end.at
    return _finishing_at(running, running.finish_if(ends), forecast.now) if ends else running


def _finishing_at(running: RunningRun, finish: float | None, now: float) -> RunningRun:
    """Returns `running` with a new expected finish, and with its finish range shifted by the same amount."""
    own, span = running.expected_finish, running.finish_range
    if finish is None or own is None or span is None:
        return running._replace(expected_finish=finish, finish_range=None)
    span = span._replace(earliest=max(now, span.earliest + finish - own), latest=span.latest + finish - own)
    return running._replace(expected_finish=finish, finish_range=span)
