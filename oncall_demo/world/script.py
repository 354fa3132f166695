"""Helpers with which a demo scenario adds faults to a simulated Airflow in which nothing is wrong."""

from dataclasses import replace
from typing import Any

from oncall_demo.world.specs import NEVER, Fate, Mishap
from oncall_demo.world.world import World


class Script:
    """Adds a demo scenario's faults to the simulated Airflow, before the simulation starts.

    `demo_start` is a Unix time, rounded down to a whole minute.
    """

    def __init__(self, world: World, demo_start: int) -> None:
        self.world, self.dags = world, world.dags
        self.demo_start = demo_start

    def change(self, dag_id: str, **changes: Any) -> None:
        self.dags[dag_id] = replace(self.dags[dag_id], **changes)

    def due(self, dag_id: str, ago: float = 0) -> int:
        """Returns the DAG's last scheduled time that is at least `ago` seconds before the demo's start."""
        clock = self.dags[dag_id].clock
        assert clock
        return clock.after(self.demo_start - ago) - clock.period

    def add_mishap(
        self, dag_id: str, task_id: str, fate: Fate, ago: float = 0, every: float = NEVER, error: str = ""
    ) -> None:
        """Makes a task go wrong in the way that `fate` says.

        The fault first hits the last run that was due at least `ago` seconds before the demo's start, and recurs at
        intervals of `every` seconds.
        """
        mishap = Mishap(task_id, fate, self.due(dag_id, ago), every, error)
        self.change(dag_id, mishaps=(*self.dags[dag_id].mishaps, mishap))

    def block_run(self, dag_id: str, task_id: str, fate: Fate, ago: float = 0) -> None:
        """Makes a task get stuck in the way that `fate` says, and stops its DAG from getting later runs."""
        self.add_mishap(dag_id, task_id, fate, ago)
        self.change(dag_id, max_active_runs=1, last_due=self.due(dag_id, ago))
