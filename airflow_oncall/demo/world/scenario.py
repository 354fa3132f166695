from dataclasses import dataclass
from enum import StrEnum

from airflow_oncall.demo.world.bad_night import WORKER_LOST_AGO, spoil
from airflow_oncall.demo.world.fleet import fleet
from airflow_oncall.demo.world.products import MISSING, ProductMetric, product_metrics, stalled
from airflow_oncall.demo.world.specs import MINUTE, NEVER, DagSpec


class Scenario(StrEnum):
    BAD_NIGHT = "bad-night"
    ALL_WELL = "all-well"


@dataclass(frozen=True)
class World:
    dags: dict[str, DagSpec]
    metrics: tuple[ProductMetric, ...]
    missing_metrics: tuple[tuple[str, str], ...] = ()
    worker_lost: float = NEVER

    def workers(self, now: float) -> dict[str, bool]:
        """Whether each is alive."""
        return {"celery@worker-1": True, "celery@worker-2": True, "celery@worker-gpu": now < self.worker_lost}


def build_world(scenario: Scenario, opened: float) -> World:
    """`opened` is when the demo first started: by then the bad night is in full swing."""
    night = int(opened // MINUTE) * MINUTE
    if scenario is Scenario.ALL_WELL:
        return World(fleet(night), tuple(product_metrics()))
    metrics = tuple(stalled(metric, night) for metric in product_metrics())
    return World(spoil(fleet(night), night), metrics, (MISSING,), night - WORKER_LOST_AGO)
