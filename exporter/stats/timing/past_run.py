"""Holds one finished run, with the time that each of its tasks waited."""

from array import array
from collections.abc import Sequence

from exporter.model.facts import Run, Task
from exporter.stats.timing.graph import Graph
from exporter.stats.timing.timeline import Timeline

NO_WAIT = -1


class PastRun:
    """A finished run with its tasks, and a cache of how long each task waited to start.

    Instances compare by identity, which is fast.
    """

    __slots__ = ("_waits", "changed_by_hand", "run", "tasks")

    def __init__(self, run: Run, tasks: Sequence[Task], changed_by_hand: bool) -> None:
        self.run, self.tasks, self.changed_by_hand = run, tasks, changed_by_hand
        self._waits: Sequence[float] | None = None

    def waits(self, graph: Graph | None) -> Sequence[float]:
        """Returns the seconds that each of the run's tasks waited before it started, or `NO_WAIT` where unknown."""
        if self._waits is None:
            tasks = self.tasks
            waits = Timeline(self.run.started or 0, tasks, graph, self.run.ended or 0).waits if graph else {}
            self._waits = array("d", [waits.get(task.task_id, NO_WAIT) for task in tasks])
        return self._waits
