"""Holds one finished run, with its cached duration and the time that each of its tasks waited."""

from array import array
from collections.abc import Sequence

from exporter.model.facts import Run, RunKind, Task
from exporter.stats.timing.baseline import Observation
from exporter.stats.timing.graph import Graph
from exporter.stats.timing.timeline import Timeline

NO_WAIT = -1


class PastRun:
    """A finished run with its tasks and cached timings. Instances compare by identity, which is fast."""

    __slots__ = ("_waits", "counts", "observation", "run", "seconds", "tasks")

    def __init__(self, run: Run, tasks: Sequence[Task] | None, changed_by_hand: bool) -> None:
        self.run, self.tasks, self.seconds = run, tasks, run.duration or 0
        # A backfill runs under other conditions, and a cleared run may have repeated only a part.
        regular = run.kind is not RunKind.BACKFILL and not run.clears and not changed_by_hand
        self.counts = regular and run.duration is not None
        self.observation: Observation | None = None
        if self.counts and run.state == "success":
            self.observation = Observation(run.ended or 0, run.due, self.seconds, run.id)
        self._waits: Sequence[float] | None = None

    def waits(self, graph: Graph | None) -> Sequence[float]:
        """Returns the seconds that each of the run's tasks waited before it started, or `NO_WAIT` where unknown."""
        if self._waits is None:
            tasks = self.tasks or ()
            waits = Timeline(self.run.started or 0, tasks, graph, self.run.ended or 0).waits if graph else {}
            self._waits = array("d", [waits.get(task.task_id, NO_WAIT) for task in tasks])
        return self._waits
