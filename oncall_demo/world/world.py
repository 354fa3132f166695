from dataclasses import dataclass, field
from functools import cached_property

from oncall_demo.world.planner import Planner
from oncall_demo.world.products import ProductMetric
from oncall_demo.world.specs import NEVER, DagSpec, Process

AIRFLOW_3_3 = "d2f4e1b3c5a7"


@dataclass
class World:
    """A simulated Airflow, with all its future faults. It must not be changed once the simulation has started."""

    dags: dict[str, DagSpec]
    pools: dict[str, int]
    metrics: tuple[ProductMetric, ...]
    missing_metrics: tuple[tuple[str, str], ...] = ()
    silent: dict[Process, float] = field(default_factory=dict)
    """The time of the last heartbeat of each process that dies."""
    worker_lost: float = NEVER
    audit_log: tuple[tuple[float, str, str], ...] = ()
    """The time, event and login of each change to a Variable, connection or pool."""
    flower_lost: float = NEVER
    rota_broken: bool = False
    revision: str = AIRFLOW_3_3
    """The Alembic revision of the simulated database."""

    @cached_property
    def planner(self) -> Planner:
        return Planner(self.dags)

    def last_alive(self, process: Process, now: float) -> float:
        return min(now, self.silent.get(process, NEVER))

    def workers(self, now: float) -> dict[str, bool]:
        """Returns whether each worker is alive, by its name."""
        return {"celery@worker-1": True, "celery@worker-2": True, "celery@worker-gpu": now < self.worker_lost}
