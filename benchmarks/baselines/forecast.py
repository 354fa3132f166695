"""Measures the error of a run's expected finish time at its halfway point, on simulated DAGs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from random import Random
from typing import NamedTuple

from benchmarks.baselines.warehouse import new_dag, new_run
from exporter.model.facts import NO_STATE, DagFacts, Run, Structure, Task
from exporter.model.retention import retained, runs_with_tasks
from exporter.settings import DAY, MINUTE
from exporter.stats.timing.dag_timing import DagTiming
from exporter.stats.timing.model import RunningRun
from exporter.thresholds import Thresholds

TASKS = 12
TASK_NOISE = 0.15
HISTORY_DAYS = 30
CASES = ("ordinary run", "one task slow", "all tasks slow")
METHODS = ("ours", "ours, no edges", "start + usual")


class _Pipeline(NamedTuple):
    upstream: Mapping[str, list[str]]
    """Each task's upstream tasks, with the tasks in dependency order."""
    levels: Mapping[str, float]

    def execute(self, number: int, extra: Mapping[str, float], random: Random) -> tuple[Run, tuple[Task, ...]]:
        start = new_run(number, DAY, "running", None).due
        tasks, ends = [], dict[str, float]()
        for name, parents in self.upstream.items():
            started = max((ends[parent] for parent in parents), default=start) + random.uniform(2, 30)
            ends[name] = started + self.levels[name] * random.lognormvariate(0, TASK_NOISE) + extra.get(name, 0)
            tasks.append(Task(name, "success", started, ends[name]))
        return new_run(number, DAY, "success", max(ends.values()) - start + 1), tuple(tasks)

    @property
    def structure(self) -> Structure:
        edges = self.upstream
        downstream = {name: tuple(child for child in edges if name in edges[child]) for name in edges}
        return Structure(downstream, frozenset(name for name, children in downstream.items() if not children))


class _Trial(NamedTuple):
    case: str
    structure: Structure
    past: Mapping[Run, tuple[Task, ...]]
    run: Run
    tasks: tuple[Task, ...]

    def after(self, elapsed: float, edges: bool = True) -> RunningRun:
        now = self.run.due + elapsed
        runs = retained([self.run._replace(state="running", ended=None), *self.past], now)
        detailed = runs_with_tasks(runs, now)
        known = {each.id: its_tasks for each, its_tasks in self.past.items() if each.id in detailed}
        known[self.run.id] = tuple(_as_of(task, now) for task in self.tasks)
        facts = DagFacts(new_dag(DAY), runs, known, self.structure if edges else None)
        return DagTiming(facts, Thresholds()).timing(now).running[0]


def forecast_errors(seed: int, dags: int) -> dict[tuple[str, str], list[float]]:
    """Returns the forecasts' errors by case and method, each as a share of the run's true duration."""
    errors = defaultdict(list)
    for trial in _trials(seed, dags):
        start, seconds = trial.run.due, trial.run.duration or 0
        with_edges, without = trial.after(seconds / 2), trial.after(seconds / 2, edges=False)
        forecasts = with_edges.expected_finish, without.expected_finish, start + (with_edges.usual or 0)
        for method, forecast in zip(METHODS, forecasts, strict=True):
            errors[trial.case, method].append(abs((forecast or 0) - start - seconds) / seconds)
    return errors


def ranges_held(seed: int, dags: int) -> dict[str, list[bool]]:
    """Returns, by case, whether each run that passed its limit finished within the range forecast at that moment."""
    held = defaultdict(list)
    for trial in _trials(seed, dags):
        limit, seconds = trial.after(0).limit, trial.run.duration or 0
        if seconds > limit and (span := trial.after(limit).finish_range):
            held[trial.case].append(span.earliest <= trial.run.due + seconds <= span.latest)
    return held


def _trials(seed: int, dags: int) -> Iterator[_Trial]:
    for number in range(dags):
        random = Random(f"{seed} forecast {number}")
        pipeline = _pipeline(random)
        past = dict(pipeline.execute(day, {}, random) for day in range(HISTORY_DAYS))
        one_task = {random.choice(list(pipeline.levels)): next(iter(past)).duration or 0}
        for case, extra in zip(CASES, ({}, one_task, pipeline.levels), strict=True):
            yield _Trial(case, pipeline.structure, past, *pipeline.execute(HISTORY_DAYS, extra, random))


def _pipeline(random: Random) -> _Pipeline:
    names = [f"task_{number:02}" for number in range(TASKS)]
    upstream = {name: random.sample(names[:at], min(at, random.randint(1, 2))) for at, name in enumerate(names)}
    return _Pipeline(upstream, {name: 5 * MINUTE * random.lognormvariate(0, 0.8) for name in names})


def _as_of(task: Task, now: float) -> Task:
    if (task.started or 0) > now:
        return Task(task.task_id, NO_STATE, None, None)
    return task._replace(state="running", ended=None) if (task.ended or 0) > now else task
