"""Mean durations from statsd, and whether the database bears them out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class StatsdMean(NamedTuple):
    seconds: float
    ratio: float | None
    """As a multiple of the database's mean, if there is one."""
    distrusted: bool


@dataclass(frozen=True)
class StatsdVerdicts:
    dags: Mapping[str, StatsdMean]
    tasks: Mapping[str, Mapping[str, StatsdMean]]
    """By DAG id, then task id."""
    timers: int
    timers_without_quantile: int
    unknown_timers: tuple[str, ...]
    ambiguous_timers: tuple[str, ...]
