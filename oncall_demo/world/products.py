"""The demo's product metrics, whose freshness is watched. Each belongs to one of 25 projects, and gets a row a day."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from oncall_demo.world.fleet import TEAMS
from oncall_demo.world.orders import DUE_AGO
from oncall_demo.world.planner import Planner
from oncall_demo.world.specs import DAY, HOUR, MINUTE, NEVER, DagSpec

EXPECTED_DELAY = 9 * HOUR
USUAL_PRODUCER = "{project}_daily_metrics"
PUBLISH = "publish"
"""The id of the task that writes a metric's row."""
MISSING = ("fraud", "chargebacks")
"""A metric that the config of the bad-night scenario expects, but that has no row."""
_NAMES = ("active_users", "new_users", "sessions", "conversion", "revenue", "orders", "errors", "latency", "retention")
_DAYS_BEHIND = {("payments", "conversion"): 1, ("ads", "sessions"): 2}


class ProductMetric(NamedTuple):
    project: str
    name: str
    producer: str
    delay: float | None = None
    """How long after its DAG's scheduled time the metric is due. None means `EXPECTED_DELAY` after midnight."""
    last_day: float = NEVER

    def newest_day(self, producer: DagSpec, planner: Planner, now: float) -> int:
        """Returns the newest day for which the metric has a row at `now`, in days since 1970.

        Each run of the `producer` DAG writes the row for the day before it was due.
        """
        assert producer.clock
        due = producer.clock.after(min(now, producer.last_due)) - DAY
        while planner.plan(producer.dag_id, due).succeeded(PUBLISH) > now:
            due -= DAY
        return int(min(due // DAY - 1, self.last_day))


_OF_THE_ORDERS = (
    # When the demo starts, the first metric's deadline has passed, and the second's is still ahead.
    ProductMetric("shop", "revenue", "shop_revenue", delay=DUE_AGO - 20 * MINUTE),
    ProductMetric("billing", "margin", "billing_margin", delay=DUE_AGO + 2 * HOUR),
)


def product_metrics() -> Iterator[ProductMetric]:
    yield from _OF_THE_ORDERS
    rng, taken = Random(25), {metric[:2] for metric in _OF_THE_ORDERS}
    for projects in TEAMS.values():
        for project in projects:
            for name in _NAMES[: rng.randint(4, len(_NAMES))]:
                if (project, name) not in taken:
                    yield ProductMetric(project, name, USUAL_PRODUCER.format(project=project))


def stalled(metric: ProductMetric, demo_start: int) -> ProductMetric:
    """Returns a copy of `metric` that stops getting its daily rows, so that it is late although its DAG succeeds.

    A metric that is not listed in `_DAYS_BEHIND` is returned unchanged.
    """
    behind = _DAYS_BEHIND.get((metric.project, metric.name))
    expected = (demo_start - HOUR - EXPECTED_DELAY) // DAY - 1
    return metric._replace(last_day=expected - behind) if behind else metric
