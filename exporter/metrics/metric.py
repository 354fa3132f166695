"""The types for declaring a Prometheus metric and for its samples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

PREFIX = "airflow_oncall_"
DIGITS = 6
"""Decimal places in a value. Airflow records microseconds, so further digits are only floating-point noise."""


@dataclass(frozen=True, eq=False)
class Metric:
    """Declares a gauge or a counter. In an f-string, a `Metric` becomes its full name."""

    short_name: str
    labels: tuple[str, ...]
    help: str
    type: Literal["gauge", "counter"] = "gauge"

    @property
    def name(self) -> str:
        return PREFIX + self.short_name

    def __str__(self) -> str:
        return self.name

    def sample(self, value: float | None, *labels: str) -> "Sample":
        """Returns a sample of this metric, with the label values in their declared order.

        A value of None means unknown, and produces no series.
        """
        return Sample(self, labels, value)


class Sample(NamedTuple):
    metric: Metric
    labels: tuple[str, ...]
    value: float | None


class Column(NamedTuple):
    """Many samples of one metric, which is far cheaper than a `Sample` for each.

    `labels` can be a generator, so that the samples can be counted without building their labels.
    """

    metric: Metric
    labels: Iterable[tuple[str, ...]]
    values: Sequence[float | None]
    digits: int = DIGITS
