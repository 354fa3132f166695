"""When a task or a run should end, given all that it waits for in other DAGs."""

from collections.abc import Iterable, Mapping
from itertools import chain
from math import inf
from typing import NamedTuple

from exporter.causes.dag_runs import BROKEN, EXPECTED, LATE_MARGIN, PASSED, TaskIds
from exporter.causes.graph import Edge, EdgeKind
from exporter.causes.run_graph import PATIENCE, Awaited
from exporter.checks.model import AirflowVerdicts
from exporter.model.assets import AssetCondition
from exporter.model.facts import NO_STATE, Run, Task
from exporter.model.waiting import WAITING_STATES, is_waiter
from exporter.stats.timing.model import Plan

DEEPEST = 50
"""A longer chain of runs is not followed, which keeps within Python's stack."""


class Estimate(NamedTuple):
    at: float
    """`inf` if somebody must act first."""
    overdue: bool = False
    """Something that it needs is well past its usual end. That is taken to end now, so `at` is the earliest."""
    open_ended: bool = False
    """Something that it needs has no history, or is a wait with no end in sight. Again `at` is the earliest."""
    second_chance: bool = False
    """It counts on a later run upstream, since the one that should have served is blocked."""
    past_usual: bool = False
    """Something that it needs is past its usual end, though it may have lasted as long before."""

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


class Outlook:
    def __init__(self, airflow: AirflowVerdicts) -> None:
        self._airflow, self._runs, self._now = airflow, airflow.run_graph, airflow.now
        self._unknown = Estimate(self._now, open_ended=True)
        self._starts: dict[Run, Estimate] = {}
        self._ends: dict[Run, dict[str, Estimate]] = {}
        self._successes: dict[tuple[Run, TaskIds], Estimate] = {}
        self._plans: dict[Run, Mapping[str, Plan]] = {}
        self._depth = 0

    def success(self, run: Run, task_ids: TaskIds = ()) -> Estimate:
        """When these tasks, or the whole run, will have succeeded."""
        if (estimate := self._successes.get((run, task_ids))) is None:
            estimate = self._successes[run, task_ids] = self._success(run, task_ids)
        return estimate

    def _success(self, run: Run, task_ids: TaskIds) -> Estimate:
        runs = self._runs.of(run.dag_id)
        if (succeeded := runs.succeeded_at(run, task_ids)) is not None:
            return Estimate(succeeded)
        structure, tasks = runs.facts.structure, runs.tasks(run)
        deciding = task_ids or (structure.leaves if structure else tasks)
        if run.state == "failed" or any(task_id in tasks and tasks[task_id].state in BROKEN for task_id in deciding):
            return NEVER
        if run.finished or self._depth >= DEEPEST:
            return self._unknown
        self._depth += 1
        start = self._start(run)
        if start.at == inf:
            estimate = start
        elif structure or (task_ids and run.state == "running"):
            estimate = _last(chain([Estimate(self._now)], (self._end(run, task_id) for task_id in deciding)))
        else:
            estimate = self._without_edges(run, start)
        self._depth -= 1
        return estimate

    def wait_end(self, run: Run, task_id: str) -> Estimate | None:
        """None for a task that waits for no other run."""
        awaited = self._runs.awaited(run, task_id)
        return _last(self._noticed(run, task_id, each) for each in awaited) if awaited else None

    def _noticed(self, run: Run, task_id: str, awaited: Awaited) -> Estimate:
        estimate = self.success(awaited.run, awaited.task_ids).plus(awaited.reaction)
        if estimate.at > self._now - PATIENCE:
            return estimate
        runs = self._runs.of(run.dag_id)
        task = runs.tasks(run).get(task_id)
        if task and _has_begun(task) and runs.ready_at(run, task_id) < self._now - PATIENCE:
            # It should have passed by now, so it waits for something else.
            return Estimate(self._now, overdue=True, open_ended=True)
        return estimate

    def _end(self, run: Run, task_id: str) -> Estimate:
        ends, runs = self._ends.setdefault(run, {}), self._runs.of(run.dag_id)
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
                # Were a failure to block what follows, Airflow would have marked that.
                ends[current] = Estimate(task.ended or self._now)
            else:
                # It stands in while the task is worked out, so that a cycle ends here.
                ends[current] = self._unknown
                if task and _has_begun(task):
                    ends[current] = self._task_end(run, current, task, Estimate(self._now))
                else:
                    stack += [(current, True), *((parent, False) for parent in runs.parents(current))]
            if ends[current].at == inf:
                # All that is being worked out comes after it, whatever else that waits for.
                ends.update((follower, NEVER) for follower, begun in stack if begun)
                break
        return ends[task_id]

    def _task_end(self, run: Run, task_id: str, task: Task | None, ready: Estimate) -> Estimate:
        if ready.at == inf:
            return NEVER
        if waited := self.wait_end(run, task_id):
            return _last([ready, waited, Estimate(self._now)])
        if (plans := self._plans.get(run)) is None:
            plans = self._plans[run] = self._airflow.dags[run.dag_id].timing.plans(run)
        if not plans:
            return _last([ready, self._unknown])
        plan = plans.get(task_id, Plan())
        if task and task.started is not None and _has_begun(task):
            longest = max([plan.work, *plan.longer[-1:]])
            end, lasted = max(self._now, task.started + plan.work), self._now - task.started - LATE_MARGIN
            overdue = lasted > longest
            return Estimate(end, overdue, overdue and is_waiter(task), past_usual=lasted > plan.work)
        begins = max(self._now, ready.at + plan.wait)
        kept_waiting = task is not None and task.state != NO_STATE and begins - ready.at > plan.wait + PATIENCE
        return ready._replace(at=begins + plan.work, overdue=ready.overdue or kept_waiting)

    def _without_edges(self, run: Run, start: Estimate) -> Estimate:
        """Only the waits that the config names are known, and what usually follows each."""
        timing = self._airflow.dags[run.dag_id].timing
        tasks, plans = self._runs.of(run.dag_id).tasks(run), timing.plans(run)
        estimates = [
            waited.plus(plans.get(task_id, Plan()).rest)
            for task_id in self._runs.graph.waits_of(run.dag_id)
            if not (task_id in tasks and tasks[task_id].state in PASSED) and (waited := self.wait_end(run, task_id))
        ]
        if running := next((each for each in timing.running if each.run == run), None):
            own = Estimate(running.earliest_finish or self._now, running.long, running.expected_finish is None)
            own = own._replace(past_usual=running.finish_range is not None)
        else:
            own = start.plus(timing.habits.upcoming.usual) if timing.habits.upcoming else self._unknown
        return _last([own, *estimates])

    def _start(self, run: Run) -> Estimate:
        if run not in self._starts:
            self._starts[run] = self._unknown
            self._starts[run] = self._work_out_start(run)
        return self._starts[run]

    def _work_out_start(self, run: Run) -> Estimate:
        verdict, runs = self._airflow.dags[run.dag_id], self._runs.of(run.dag_id)
        if verdict.dag.paused or (verdict.dag.import_error and run.state == EXPECTED):
            return NEVER
        if run.state == "running":
            return Estimate(run.started or self._now)
        estimates = [Estimate(max(self._now, run.due), overdue=bool(verdict.overdue))]
        running = [each.run for each in verdict.timing.running]
        if verdict.dag.max_active_runs and len(running) >= verdict.dag.max_active_runs:
            estimates.append(min(_last(self._end(each, task_id) for task_id in runs.tasks(each)) for each in running))
        if run.state == EXPECTED and not runs.on_a_clock:
            estimates.append(self._started_by_others(run))
        return _last(estimates)

    def _started_by_others(self, run: Run) -> Estimate:
        edges = self._runs.graph.starts_of(run.dag_id)
        ways = [self._arrival(edge, run.due) for edge in edges if edge.kind is EdgeKind.TRIGGER]
        if wait := self._airflow.dags[run.dag_id].stops.asset_wait:
            ways.append(self._met(wait.awaited, run))
        return min(ways, default=self._unknown)

    def _met(self, condition: AssetCondition | str, run: Run) -> Estimate:
        if isinstance(condition, str):
            edges = (edge for edge in self._runs.graph.starts_of(run.dag_id) if edge.asset == condition)
            return min((self._arrival(edge, run.due) for edge in edges), default=self._unknown)
        parts = [self._met(part, run) for part in condition.parts]
        return _last(parts) if condition.needs_all else min(parts)

    def _arrival(self, edge: Edge, since: float) -> Estimate:
        delivered, pending = self._runs.deliveries(edge.upstream, edge.upstream_tasks, since)
        if delivered:
            return self._unknown
        if edge.kind is EdgeKind.TRIGGER and edge.waits:
            # The run is made as the task starts, not as it ends.
            parents = tuple(self._runs.of(edge.upstream).parents(edge.upstream_tasks[0]))
            chances = [self.success(run, parents) if parents else self._start(run) for run in pending]
        else:
            chances = [self.success(run, edge.upstream_tasks) for run in pending]
        first = min(chances, default=self._unknown)
        return first._replace(second_chance=True) if NEVER in chances and first != NEVER else first


def _has_begun(task: Task) -> bool:
    return task.state == "running" or task.state in WAITING_STATES
