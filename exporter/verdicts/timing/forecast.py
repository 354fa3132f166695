"""When a run would finish if its waits ended at other times than they usually do."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from exporter.model.facts import NO_STATE, Task
from exporter.verdicts.timing.graph import Graph
from exporter.verdicts.timing.tasks import TaskHabits
from exporter.verdicts.timing.timeline import Timeline


@dataclass(frozen=True, slots=True)
class Forecast:
    """Of a running run. Each question costs one pass over the DAG's tasks and edges."""

    start: float
    tasks: tuple[Task, ...]
    graph: Graph | None
    now: float
    habits: TaskHabits
    usual: float | None

    def timeline(self, wait_ends: Mapping[str, float] | None = None) -> Timeline:
        return Timeline(self.start, self.tasks, self.graph, self.now, self.habits.plans, wait_ends)

    def finish_if(self, wait_ends: Mapping[str, float]) -> float | None:
        timeline = self.timeline(wait_ends)
        return None if self.usual is None or timeline.open_ended else timeline.finish(self.usual)


def work_without_waits(habits: TaskHabits, graph: Graph | None, usual: float, waiters: Collection[str]) -> float:
    plans = habits.plans
    waiting = (habits.waiters | set(waiters)) & plans.keys()
    if not waiting:
        return usual
    if graph is None:
        # Without edges, the work is what usually follows the wait that ends last.
        return min(plans[task_id].rest for task_id in waiting)
    tasks = [Task(task_id, NO_STATE, None, None) for task_id in plans]
    return Timeline(0, tasks, graph, 0, plans, dict.fromkeys(waiting, 0)).finish(usual)
