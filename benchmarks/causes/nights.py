"""Simulates Airflow running a graph of DAGs for several nights, and gives the state of its runs at any moment."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from itertools import chain
from math import inf
from random import Random
from typing import NamedTuple

from benchmarks.causes.graph import DagSpec, TaskSpec
from exporter.model.assets import AssetCondition
from exporter.model.edges import Sensor, Trigger
from exporter.model.facts import (
    NO_STATE,
    ActiveTask,
    AirflowFacts,
    Dag,
    DagFacts,
    Release,
    Run,
    RunKind,
    Structure,
    Task,
    Waits,
)
from exporter.model.schedule import parse_schedule
from exporter.settings import DAY, HOUR, MINUTE

TONIGHT = datetime(2026, 11, 4, tzinfo=UTC).timestamp()
DAYS = range(-10, 1)
"""The simulated days. Tonight is day 0, and is the only one with faults."""
JITTER = 0.1
_LATENCY = 3
_POKE = MINUTE
_BROKEN = ("failed", "upstream_failed")

TaskName = tuple[str, str]


class Fate(NamedTuple):
    """How a simulated task or run turns out: its final state, start and end."""

    state: str
    start: float
    end: float
    """`inf` if the task or run never ends."""
    faults: frozenset[str] = frozenset()
    """The DAGs whose own failures keep this task or run from succeeding."""


class RunKey(NamedTuple):
    dag_id: str
    day: int
    turn: int = 0
    """Which of the day's runs this is. A DAG that starts on either of two assets runs once for each."""


class Nights:
    def __init__(
        self,
        dags: Mapping[str, DagSpec],
        seed: int,
        failing: Iterable[TaskName] = (),
        delays: Mapping[TaskName, float] | None = None,
        sensors_fail: bool = False,
    ) -> None:
        self.dags, self._seed, self._sensors_fail = dags, seed, sensors_fail
        self._failing, self._delays = set(failing), delays or {}
        self._fates: dict[tuple[RunKey, str], Fate] = {}
        self._structures = {dag_id: self._structure(dag_id) for dag_id in dags}
        self._runs = {
            dag_id: [RunKey(dag_id, day, turn) for day in DAYS for turn in range(1 if dag.needs_all else 2)]
            for dag_id, dag in dags.items()
        }
        self._run_ids = {key: pk for pk, key in enumerate(chain.from_iterable(self._runs.values()), start=1)}
        self._settled: dict[RunKey, tuple[Run, tuple[Task, ...]]] = {}
        self._last: dict[str, DagFacts] = {}

    def held_up(self, fault: str) -> set[str]:
        """Returns the other DAGs that end up failed, waiting or not started tonight because the DAG `fault` failed."""
        return {
            dag_id
            for dag_id, dag in self.dags.items()
            if any(fault in self.fate(RunKey(dag_id, 0), task_id).faults for task_id in dag.tasks)
        } - {fault}

    def outcome(self, key: RunKey) -> Fate:
        fates = [self.fate(key, task_id) for task_id in self.dags[key.dag_id].tasks]
        end = max(fate.end for fate in fates) + _LATENCY
        state = "failed" if any(fate.state in _BROKEN for fate in fates) else "success"
        return Fate(state if end < inf else "running", self._start(key).start, end, _faults(fates))

    def fate(self, key: RunKey, task_id: str) -> Fate:
        if (key, task_id) not in self._fates:
            self._fates[key, task_id] = self._fate(key, task_id)
        return self._fates[key, task_id]

    def _fate(self, key: RunKey, task_id: str) -> Fate:
        spec, chance = self.dags[key.dag_id].tasks[task_id], Random(f"{self._seed} {key} {task_id}")
        before = [self.fate(key, other) for other in spec.after] or [self._start(key)]
        if broken := [fate.end for fate in before if fate.state in _BROKEN]:
            return Fate("upstream_failed", min(broken), min(broken), _faults(before))
        start = max(fate.end for fate in before) + _LATENCY
        if start == inf:
            return Fate(NO_STATE, inf, inf, _faults(before))
        if spec.senses:
            other = RunKey(spec.senses[0], key.day - spec.days_back)
            if other.day not in DAYS:
                return Fate("success", start, start + 1)
            awaited = self.fate(other, spec.senses[1]) if spec.senses[1] else self.outcome(other)
            if awaited.state in _BROKEN and not self._sensors_fail:
                return Fate(NO_STATE, start, inf, awaited.faults)
            return _waited(start, awaited, chance)
        if spec.triggers:
            if spec.waits_for_child:
                # Record this task's start first, because the triggered run's start depends on it.
                self._fates[key, task_id] = Fate("running", start, inf)
                return _waited(start, self.outcome(RunKey(spec.triggers, key.day)), chance)
            return Fate("success", start, start + 2)
        seconds = spec.seconds * chance.lognormvariate(0, JITTER)
        if key.day == 0 and (key.dag_id, task_id) in self._failing:
            return Fate("failed", start, start + seconds / 2, frozenset([key.dag_id]))
        return Fate("success", start, start + seconds + (key.day == 0) * self._delays.get((key.dag_id, task_id), 0))

    def _start(self, key: RunKey) -> Fate:
        dag = self.dags[key.dag_id]
        if dag.due is not None:
            start, faults = TONIGHT + key.day * DAY + dag.due + 1, frozenset[str]()
        elif dag.trigger:
            parent = RunKey(dag.trigger[0], key.day)
            (before,) = self.dags[parent.dag_id].tasks[dag.trigger[1]].after
            fate = self.fate(parent, before)
            start, faults = _arrival(fate) + _LATENCY + 1, fate.faults
        else:
            fates = [self.fate(RunKey(dag_id, key.day), task_id) for dag_id, task_id in dag.assets]
            arrivals = sorted(map(_arrival, fates))
            start, faults = arrivals[-1 if dag.needs_all else key.turn] + _LATENCY, _faults(fates)
        return Fate("success", start, start, faults if start == inf else frozenset())

    def facts(self, now: float) -> AirflowFacts:
        dags = {dag_id: self._dag_facts(dag_id, now) for dag_id in self.dags}
        active = tuple(
            _active(run, task, now)
            for facts in dags.values()
            for run in facts.unfinished_runs
            for task in facts.tasks[run.id]
            if task.started and not task.ended
        )
        arrivals = {dag_id: self._arrivals(dag_id, now) for dag_id, dag in self.dags.items() if dag.assets}
        return AirflowFacts(
            now, Release.V3, dags, active, (), (), now, {}, triggerer_heartbeat=now, waits=Waits(arrivals)
        )

    def _arrivals(self, dag_id: str, now: float) -> dict[str, float]:
        if not self.dags[dag_id].needs_all or self._start(RunKey(dag_id, 0)).start <= now:
            return {}
        times = {"/".join(name): _arrival(self.fate(RunKey(name[0], 0), name[1])) for name in self.dags[dag_id].assets}
        return {asset: time for asset, time in times.items() if time <= now}

    def _dag_facts(self, dag_id: str, now: float) -> DagFacts:
        spec = self.dags[dag_id]
        made = [self._settled.get(key) or self._run(key, now) for key in reversed(self._runs[dag_id])]
        runs = dict(filter(None, made))
        cron = "None" if spec.due is None else f"{spec.due % HOUR // MINUTE:.0f} {spec.due // HOUR:.0f} * * *"
        dag = Dag(
            dag_id,
            owners=(spec.owner,),
            schedule=parse_schedule("Asset" if spec.assets else cron, UTC),
            next_due=None if spec.due is None else next(iter(runs)).due + DAY,
            max_active_runs=16,
            assets=AssetCondition(spec.needs_all, tuple(map("/".join, spec.assets))) if spec.assets else None,
        )
        facts = DagFacts(dag, tuple(runs), {run.id: tasks for run, tasks in runs.items()}, self._structures[dag_id])
        # Reuse unchanged facts, as the real reader does, so that results cached on them stay valid.
        if facts != self._last.get(dag_id):
            self._last[dag_id] = facts
        return self._last[dag_id]

    def _run(self, key: RunKey, now: float) -> tuple[Run, tuple[Task, ...]] | None:
        spec, outcome = self.dags[key.dag_id], self.outcome(key)
        if outcome.start > now:
            return None
        over, due = outcome.end <= now, outcome.start - 1
        run = Run(
            id=self._run_ids[key],
            dag_id=key.dag_id,
            run_id=f"day_{key.day}_{key.turn}",
            kind=RunKind.TRIGGERED if spec.due is None else RunKind.SCHEDULED,
            state=outcome.state if over else "running",
            logical_date=None if spec.due is None else due,
            due=due,
            started=outcome.start,
            ended=outcome.end if over else None,
            clears=0,
            queued=due,
        )
        tasks = tuple(_task(name, each, self.fate(key, name), now) for name, each in sorted(spec.tasks.items()))
        if over and key.day < 0:
            self._settled[key] = run, tasks
        return run, tasks

    def _structure(self, dag_id: str) -> Structure:
        tasks = self.dags[dag_id].tasks
        downstream = {name: tuple(other for other in tasks if name in tasks[other].after) for name in tasks}
        produced = {name for dag in self.dags.values() for name in dag.assets if name[0] == dag_id}
        return Structure(
            downstream,
            leaves=frozenset(name for name in tasks if not downstream[name]),
            outlets={"/".join(name): (name[1],) for name in produced},
            sensors=tuple(
                Sensor(name, task.senses[0], tuple(filter(None, task.senses[1:])))
                for name, task in tasks.items()
                if task.senses
            ),
            triggers=tuple(
                Trigger(name, task.triggers, task.waits_for_child) for name, task in tasks.items() if task.triggers
            ),
        )


def _faults(fates: Iterable[Fate]) -> frozenset[str]:
    return frozenset().union(*(fate.faults for fate in fates))


def _arrival(fate: Fate) -> float:
    return fate.end if fate.state == "success" else inf


def _waited(start: float, awaited: Fate, chance: Random) -> Fate:
    end = start + 1 if awaited.end <= start else awaited.end + chance.uniform(1, _POKE)
    return Fate("failed" if awaited.state in _BROKEN else awaited.state, start, end, awaited.faults)


def _active(run: Run, task: Task, now: float) -> ActiveTask:
    names = run.dag_id, run.id, run.run_id, task.task_id
    return ActiveTask(*names, -1, task.state, task.started, now, "default_pool", 1, "default", task.operator, 1)


def _task(task_id: str, spec: TaskSpec, fate: Fate, now: float) -> Task:
    operator = "ExternalTaskSensor" if spec.senses else "TriggerDagRunOperator" if spec.triggers else "BashOperator"
    if fate.start > now:
        return Task(task_id, NO_STATE, None, None, operator=operator)
    if fate.state == "upstream_failed":
        return Task(task_id, fate.state, None, fate.end, blocked=1, operator=operator)
    # Each poke of a rescheduled sensor overwrites its start.
    start = max(fate.start, min(fate.end, now) - 1) if spec.waiting_state == "up_for_reschedule" else fate.start
    if fate.end > now:
        return Task(task_id, spec.waiting_state, start, None, try_number=1, operator=operator)
    succeeded = fate.state == "success"
    return Task(
        task_id,
        fate.state,
        start,
        fate.end,
        failed=int(not succeeded),
        succeeded=int(succeeded),
        success_seconds=succeeded * (fate.end - start),
        try_number=1,
        operator=operator,
    )
