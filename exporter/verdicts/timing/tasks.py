"""What is usual for each task of a DAG, as seen from one run."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import median, median_low
from typing import NamedTuple

from exporter.model.facts import Task
from exporter.verdicts.thresholds import Thresholds
from exporter.verdicts.timing.baseline import History, Observation, Rhythm, with_limit
from exporter.verdicts.timing.graph import Graph
from exporter.verdicts.timing.model import Baseline
from exporter.verdicts.timing.timeline import Plan, Timeline


class PastRun(NamedTuple):
    run_pk: int
    due: float
    started: float
    ended: float
    tasks: tuple[Task, ...]


class TaskHabits:
    """Too few runs' tasks are kept to find a weekly rhythm in them, so the DAG's `rhythm` is taken over."""

    def __init__(
        self, past: Sequence[PastRun], rhythm: Rhythm | None, graph: Graph | None, thresholds: Thresholds
    ) -> None:
        self._past, self._rhythm, self._graph, self._thresholds = past, rhythm, graph, thresholds
        self._observations: dict[str, list[Observation]] = defaultdict(list)
        for run in past:
            for task in run.tasks:
                if task.state == "success" and (seconds := task.duration) is not None:
                    self._observations[task.task_id].append(Observation(run.ended, run.due, seconds, run.run_pk))
        self._baselines = {task_id: self._baseline(each) for task_id, each in self._observations.items()}

    def baseline(self, task_id: str) -> Baseline | None:
        return self._baselines.get(task_id)

    @cached_property
    def plans(self) -> Mapping[str, Plan]:
        """Nothing is planned for a task that has never succeeded, or is mostly skipped."""
        waits: dict[str, list[float]] = defaultdict(list)
        rests: dict[str, list[float]] = defaultdict(list)
        skips: Counter[str] = Counter()
        for run in self._past:
            for task_id, wait in Timeline(run.started, run.tasks, self._graph, run.ended).waits.items():
                waits[task_id].append(wait)
            for task in run.tasks:
                skips[task.task_id] += task.state == "skipped"
                if task.state == "success" and task.ended:
                    rests[task.task_id].append(max(0, run.ended - task.ended))
        plans = {}
        for task_id, observations in self._observations.items():
            if len(observations) >= skips[task_id]:
                baseline = self._baselines[task_id]
                work = baseline.usual if baseline else median(each.seconds for each in observations)
                plans[task_id] = Plan(median(waits[task_id] or [0]), work, median(rests[task_id]))
        return plans

    def _baseline(self, observations: list[Observation]) -> Baseline | None:
        history = History(observations, self._thresholds)
        baseline = history.baseline()
        if baseline is None or self._rhythm is None:
            return baseline
        alike = [each.seconds for each in observations if each.run_pk in self._rhythm.run_pks]
        usual = median_low(alike) if alike else baseline.usual * self._rhythm.factor
        return with_limit(usual, history.spread() or 0, self._thresholds)
