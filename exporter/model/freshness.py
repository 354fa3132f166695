"""The types that describe how fresh the product metrics in a warehouse are: the latest date that each has data for."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field

from exporter.feed import Reading

EARLIEST, FARTHEST = 0, 32_503_680_000
"""The years 1970 and 3000 as Unix times. Dates are kept in this range, so that date arithmetic cannot overflow."""


def fold(name: str) -> str:
    """Normalises the name of a project or metric, so that letter case and surrounding spaces do not matter."""
    return name.strip().casefold()


class Latest(NamedTuple):
    time: Annotated[float, Field(ge=EARLIEST, le=FARTHEST)]
    whole_day: bool
    """True if the source gave a date without a time. `time` is then the start of that day in the metric's time zone."""


class MetricFacts(NamedTuple):
    project: str
    metric: str
    latest: Latest | None
    """The time of the metric's newest data. For a missing metric, this is the last value that was seen."""
    missing: bool
    as_of: float
    """When the metric's source was queried. Deadlines after this time cannot be judged from that answer."""
    unreadable: str | None = None
    """The text in the row's `latest` column, if it could not be read as a date or time."""


class UnknownMetric(NamedTuple):
    """A product metric whose freshness is unknown, because the database that may hold it cannot be read."""

    project: str
    metric: str


@dataclass(frozen=True)
class FreshnessFacts:
    now: float
    metrics: tuple[MetricFacts, ...]
    unknown: tuple[UnknownMetric, ...] = ()
    sources: tuple[Reading[object], ...] = ()
    """The status of each named freshness source, if the config has any. Each is called `freshness:NAME`."""
    unseen_source: bool = False
    """True if a source cannot be read and we remember none of its metrics, so that it could hold any metric."""
