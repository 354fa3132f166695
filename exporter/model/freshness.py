"""Facts about product metrics."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from pydantic import Field

from exporter.feed import Reading

EARLIEST, FARTHEST = 0, 32_503_680_000
"""The years 1970 and 3000. Between them, no sum of dates can overflow."""


def fold(name: str) -> str:
    """Names of projects and metrics that differ only in letter case are the same."""
    return name.strip().casefold()


class Latest(NamedTuple):
    time: Annotated[float, Field(ge=EARLIEST, le=FARTHEST)]
    whole_day: bool
    """It is a date, and `time` is the start of that day in the metric's time zone."""


class MetricFacts(NamedTuple):
    project: str
    metric: str
    latest: Latest | None
    """Of a missing metric, what it last had."""
    missing: bool
    as_of: float
    """When its source was asked. A source that has missed a refresh says nothing of the deadlines since."""
    unreadable: str | None = None
    """What its row has for `latest`, if that is no date or time."""


class UnknownMetric(NamedTuple):
    """Neither fresh nor missing: the source that may hold it cannot be read."""

    project: str
    metric: str


@dataclass(frozen=True)
class FreshnessFacts:
    now: float
    metrics: tuple[MetricFacts, ...]
    unknown: tuple[UnknownMetric, ...] = ()
    sources: tuple[Reading[object], ...] = ()
    """Of the named sources, if there are any. Each is called `freshness:NAME`."""
    unseen_source: bool = False
    """A source of which nothing is remembered cannot be read, so it may hold any metric."""
