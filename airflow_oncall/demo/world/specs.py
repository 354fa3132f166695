"""How a simulated DAG is described."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from typing import NamedTuple

NEVER = math.inf
# Whole numbers, unlike the exporter's, as schedules are ranges.
MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY


class TaskSpec(NamedTuple):
    task_id: str
    minutes: float
    upstream: tuple[str, ...] = ()
    operator: str = "PythonOperator"
    pool: str = "default_pool"
    queue: str = "default"
    copies: int = 0
    """Above 0 for a mapped task."""
    always_runs: bool = False
    """The trigger rule `all_done`."""


def chain(*tasks: TaskSpec) -> tuple[TaskSpec, ...]:
    """Puts each task that names no upstream after the one before it."""
    before = [(), *((task.task_id,) for task in tasks)]
    return tuple(task._replace(upstream=task.upstream or last) for task, last in zip(tasks, before, strict=False))


class Fate(Enum):
    FAILS = auto()
    FAILS_ONCE = auto()
    IS_SLOW = auto()
    TIMES_OUT_THE_RUN = auto()
    HANGS = auto()
    LOSES_ITS_WORKER = auto()
    STAYS_QUEUED = auto()
    STAYS_SCHEDULED = auto()
    STAYS_DEFERRED = auto()
    KEEPS_POKING = auto()


class Mishap(NamedTuple):
    """What becomes of one task in the run that is due at `first`, and then again `every` so many seconds."""

    task_id: str
    fate: Fate
    first: int
    every: float = NEVER
    error: str = ""

    def strikes(self, due: int) -> bool:
        return due >= self.first and (due - self.first) % self.every == 0


class Clock(NamedTuple):
    """A schedule in UTC."""

    period: int
    tick: int
    """Any one of its ticks."""

    def after(self, moment: float) -> int:
        return self.tick + (int((moment - self.tick) // self.period) + 1) * self.period

    @property
    def summary(self) -> str:
        """As Airflow 3 stores it."""
        at = datetime.fromtimestamp(self.tick, UTC)
        return {
            HOUR: f"{at.minute} * * * *",
            6 * HOUR: f"{at.minute} {at.hour % 6}-23/6 * * *",
            DAY: f"{at.minute} {at.hour} * * *",
            WEEK: f"{at.minute} {at.hour} * * {at.isoweekday() % 7}",
        }.get(self.period, str(timedelta(seconds=self.period)))


@dataclass(frozen=True)
class DagSpec:
    dag_id: str
    owners: str
    tags: tuple[str, ...]
    clock: Clock | None
    tasks: tuple[TaskSpec, ...]
    """In dependency order."""
    serialized: bool = True
    max_active_runs: int = 16
    pace: Callable[[int], float] = lambda due: 1
    """Multiplies the durations of the run that is due then."""
    noise: float = 0.08
    mishaps: tuple[Mishap, ...] = ()
    triggered_at: tuple[int, ...] = ()
    last_due: float = NEVER
    """Nothing is scheduled after this."""
    paused: bool = False
    unimportable_since: float = NEVER
    timer_scale: float = 1
    """Not 1 if statsd is sent the wrong unit."""

    @property
    def file(self) -> str:
        return f"{self.dag_id.replace('.', '_')}.py"

    def next_due(self, now: float) -> int | None:
        """As in Airflow 3, it stays in the past while no run is created."""
        return self.clock.after(min(now, self.last_due)) if self.clock else None

    def due_between(self, since: float, until: float) -> list[int]:
        """Leaves out `since` and takes in `until`."""
        manual = [due for due in self.triggered_at if since < due <= until]
        if self.clock is None:
            return manual
        return [
            *range(self.clock.after(since), self.clock.after(min(until, self.last_due)), self.clock.period),
            *manual,
        ]
