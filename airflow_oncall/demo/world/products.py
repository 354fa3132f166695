"""The product metrics of 25 projects: a row a day for each, loaded in the early hours."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from airflow_oncall.demo.world.fleet import TEAMS
from airflow_oncall.demo.world.specs import DAY, HOUR, NEVER

EXPECTED_DELAY = 6 * HOUR
MISSING = ("fraud", "chargebacks")
"""On the bad night the config asks for this metric, which has no row."""
_NAMES = ("active_users", "new_users", "sessions", "conversion", "revenue", "orders", "errors", "latency", "retention")
_DAYS_BEHIND = {("payments", "conversion"): 1, ("payments", "sessions"): 1, ("ads", "sessions"): 2}


class ProductMetric(NamedTuple):
    project: str
    name: str
    delay: float
    last_day: float = NEVER

    def newest_day(self, now: float) -> int:
        """In days since 1970."""
        return int(min((now - self.delay) // DAY - 1, self.last_day))


def product_metrics() -> Iterator[ProductMetric]:
    dice = Random(25)
    for projects in TEAMS.values():
        for project in projects:
            for name in _NAMES[: dice.randint(4, len(_NAMES))]:
                yield ProductMetric(project, name, dice.uniform(0.2, 0.9) * EXPECTED_DELAY)


def stalled(metric: ProductMetric, night: int) -> ProductMetric:
    behind = _DAYS_BEHIND.get((metric.project, metric.name))
    expected = (night - HOUR - EXPECTED_DELAY) // DAY - 1
    return metric._replace(last_day=expected - behind) if behind else metric
