"""What has been decided about one DAG's durations."""

from dataclasses import dataclass
from typing import NamedTuple

from exporter.sources.airflow.facts import Run


class Baseline(NamedTuple):
    usual: float
    limit: float


class RunningRun(NamedTuple):
    run: Run
    elapsed: float
    usual: float | None
    """None with no baseline."""
    limit: float
    long: bool
    expected_finish: float | None
    current_task: str | None


@dataclass(frozen=True, slots=True)
class Timing:
    running: tuple[RunningRun, ...] = ()
    """Oldest first."""
    getting_slower: bool = False
    about_to_overrun: bool = False

    @property
    def running_long(self) -> bool:
        return any(running.long for running in self.running)
