"""Predicts when a run would finish if some of its tasks, such as sensors, ended at given times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from exporter.model.facts import Task
from exporter.stats.timing.graph import Graph
from exporter.stats.timing.tasks import TaskBaselines
from exporter.stats.timing.timeline import Timeline


@dataclass(frozen=True, slots=True)
class Forecast:
    """Predicts the finish time of a running run. Each prediction takes one pass over the DAG's tasks and edges."""

    start: float
    tasks: Sequence[Task]
    graph: Graph | None
    now: float
    baselines: TaskBaselines
    usual: float | None

    def timeline(self, wait_ends: Mapping[str, float] | None = None) -> Timeline:
        return Timeline(self.start, self.tasks, self.graph, self.now, self.baselines.plans, wait_ends)

    def finish_if(self, wait_ends: Mapping[str, float]) -> float | None:
        timeline = self.timeline(wait_ends)
        return None if self.usual is None or timeline.open_ended else timeline.finish(self.usual)
