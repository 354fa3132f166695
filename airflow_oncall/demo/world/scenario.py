from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from airflow_oncall.demo.world.bad_night import WORKER_LOST_AGO, spoil
from airflow_oncall.demo.world.fleet import fleet
from airflow_oncall.demo.world.planner import Planner
from airflow_oncall.demo.world.products import MISSING, ProductMetric, product_metrics, stalled
from airflow_oncall.demo.world.script import Script
from airflow_oncall.demo.world.specs import HOUR, MINUTE, NEVER, DagSpec

LATEST_FIX = 20 * HOUR
"""The cascade must be over before the next day's runs."""


class Scenario(StrEnum):
    BAD_NIGHT = "bad-night"
    ALL_WELL = "all-well"


@dataclass(frozen=True)
class World:
    dags: dict[str, DagSpec]
    metrics: tuple[ProductMetric, ...]
    missing_metrics: tuple[tuple[str, str], ...] = ()
    worker_lost: float = NEVER

    @cached_property
    def planner(self) -> Planner:
        return Planner(self.dags)

    def workers(self, now: float) -> dict[str, bool]:
        """Whether each is alive."""
        return {"celery@worker-1": True, "celery@worker-2": True, "celery@worker-gpu": now < self.worker_lost}


def build_world(scenario: Scenario, opened: float, fix_after: float = LATEST_FIX) -> World:
    """`opened` is when the demo first started: by then the bad night is in full swing."""
    night = int(opened // MINUTE) * MINUTE
    if scenario is Scenario.ALL_WELL:
        return World(fleet(night), tuple(product_metrics()))
    metrics = tuple(stalled(metric, night) for metric in product_metrics())
    script = Script(fleet(night), night)
    spoil(script, opened - night + fix_after)
    return World(script.dags, metrics, (MISSING,), night - WORKER_LOST_AGO)
