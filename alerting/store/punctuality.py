"""The table of how punctual each project's metrics were."""

from sqlalchemy.orm import Mapped, mapped_column

from alerting.store.columns import Json, Table


class MetricDay(Table):
    __tablename__ = "metric_days"

    day: Mapped[str] = mapped_column(primary_key=True)
    """As in 2026-12-28, in the config's time zone."""
    project: Mapped[str] = mapped_column(primary_key=True)
    outcomes: Mapped[Json]
    """By metric. The counts repeat it, so that a year of them is quick to read."""
    on_time: Mapped[int]
    late: Mapped[int]
    unknown: Mapped[int]
