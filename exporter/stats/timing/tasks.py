"""Learns each task's usual duration and wait from a DAG's earlier runs."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from statistics import median, median_low

from exporter.stats.timing.baseline import DurationRhythm, History, Observation, with_limit
from exporter.stats.timing.graph import Graph
from exporter.stats.timing.model import Baseline, Plan
from exporter.stats.timing.past_run import NO_WAIT, PastRun
from exporter.thresholds import Thresholds


class TaskBaselines:
    """The usual duration and the long-running limit of each of a DAG's tasks, learnt from the runs in `past`.

    `rhythm` says how much slower or faster the whole DAG is at this time of the week or day. Tasks follow that
    pattern, since too few runs keep their tasks in memory to find a pattern for each task.
    """

    def __init__(
        self, past: Sequence[PastRun], rhythm: DurationRhythm | None, graph: Graph | None, thresholds: Thresholds
    ) -> None:
        self._past, self._rhythm, self._graph, self._thresholds = past, rhythm, graph, thresholds

    def baseline(self, task_id: str) -> Baseline | None:
        return self._baselines.get(task_id)

    @cached_property
    def plans(self) -> Mapping[str, Plan]:
        """Each task's expected wait and duration, by task id.

        Tasks that never succeeded, or are mostly skipped, are left out.
        """
        waits: dict[str, list[float]] = defaultdict(list)
        rests: dict[str, list[float]] = defaultdict(list)
        durations: dict[str, list[float]] = defaultdict(list)
        skips: Counter[str] = Counter()
        for past in self._past:
            run_end = past.run.ended or 0
            for task, wait in zip(past.tasks, past.waits(self._graph), strict=True):
                if wait != NO_WAIT:
                    waits[task.task_id].append(wait)
                if task.state == "skipped":
                    skips[task.task_id] += 1
                elif task.state == "success" and (seconds := task.duration) is not None:
                    durations[task.task_id].append(seconds)
                    rests[task.task_id].append(max(0, run_end - (task.ended or 0)))
        plans = {}
        for task_id, seen in durations.items():
            if len(seen) >= skips[task_id]:
                baseline = self.baseline(task_id)
                work = baseline.usual if baseline else median(seen)
                longer = array("d", sorted(each for each in seen if each > work))
                plans[task_id] = Plan(median(waits[task_id] or [0]), work, median(rests[task_id]), longer)
        return plans

    @cached_property
    def _baselines(self) -> Mapping[str, Baseline | None]:
        observations: dict[str, list[Observation]] = defaultdict(list)
        for past in self._past:
            ended, due, run_pk = past.run.ended or 0, past.run.due, past.run.id
            for task in past.tasks:
                if task.state == "success" and (seconds := task.duration) is not None:
                    observations[task.task_id].append(Observation(ended, due, seconds, run_pk))
        return {task_id: self._baseline(each) for task_id, each in observations.items()}

    def _baseline(self, observations: list[Observation]) -> Baseline | None:
        history = History(observations, self._thresholds)
        baseline = history.baseline()
        if baseline is None or self._rhythm is None:
            return baseline
        alike = [each.seconds for each in observations if each.run_pk in self._rhythm.run_pks]
        usual = median_low(alike) if alike else baseline.usual * self._rhythm.factor
        return with_limit(usual, history.spread() or 0, self._thresholds)
