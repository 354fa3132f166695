"""How far off the expected finish is at a run's halfway point, on simulated DAGs with tasks and edges."""

from collections import defaultdict
from collections.abc import Mapping
from random import Random
from typing import NamedTuple

from benchmarks.baselines.warehouse import new_dag, new_run
from exporter.model.facts import NO_STATE, DagFacts, Run, Structure, Task
from exporter.model.retention import retained, runs_with_tasks
from exporter.settings import DAY, MINUTE
from exporter.verdicts.thresholds import Thresholds
from exporter.verdicts.timing.dag_timing import DagTiming

TASKS = 12
TASK_NOISE = 0.15
HISTORY_DAYS = 30
CASES = ("ordinary run", "one task slow", "all tasks slow")
METHODS = ("ours", "ours, no edges", "start + usual")


class _Pipeline(NamedTuple):
    upstream: Mapping[str, list[str]]
    """In dependency order."""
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


def forecast_errors(seed: int, dags: int) -> dict[tuple[str, str], list[float]]:
    """By case and method: each error as a share of the run's true duration."""
    errors = defaultdict(list)
    for number in range(dags):
        random = Random(f"{seed} forecast {number}")
        pipeline = _pipeline(random)
        past = dict(pipeline.execute(day, {}, random) for day in range(HISTORY_DAYS))
        one_task = {random.choice(list(pipeline.levels)): next(iter(past)).duration or 0}
        for case, extra in zip(CASES, ({}, one_task, pipeline.levels), strict=True):
            run, tasks = pipeline.execute(HISTORY_DAYS, extra, random)
            for method, error in zip(METHODS, _halfway_errors(pipeline, past, run, tasks), strict=True):
                errors[case, method].append(error)
    return errors


def _pipeline(random: Random) -> _Pipeline:
    names = [f"task_{number:02}" for number in range(TASKS)]
    upstream = {name: random.sample(names[:at], min(at, random.randint(1, 2))) for at, name in enumerate(names)}
    return _Pipeline(upstream, {name: 5 * MINUTE * random.lognormvariate(0, 0.8) for name in names})


def _halfway_errors(
    pipeline: _Pipeline, past: Mapping[Run, tuple[Task, ...]], run: Run, tasks: tuple[Task, ...]
) -> list[float]:
    seconds = run.duration or 0
    now = run.due + seconds / 2
    runs = retained([run._replace(state="running", ended=None), *past], now)
    detailed = runs_with_tasks(runs, now)
    known = {each.id: its_tasks for each, its_tasks in past.items() if each.id in detailed}
    known[run.id] = tuple(_as_of(task, now) for task in tasks)
    with_edges, without = (
        DagTiming(DagFacts(new_dag(DAY), runs, known, structure), Thresholds()).timing(now).running[0]
        for structure in (pipeline.structure, None)
    )
    forecasts = with_edges.expected_finish, without.expected_finish, run.due + (with_edges.usual or 0)
    return [abs((forecast or 0) - run.due - seconds) / seconds for forecast in forecasts]


def _as_of(task: Task, now: float) -> Task:
    if (task.started or 0) > now:
        return Task(task.task_id, NO_STATE, None, None)
    return task._replace(state="running", ended=None) if (task.ended or 0) > now else task
