"""What has been decided about one DAG's durations."""

from dataclasses import dataclass
from typing import NamedTuple

from exporter.model.facts import Run, Task


class Baseline(NamedTuple):
    usual: float
    limit: float


class Step(NamedTuple):
    """One task's part in one run."""

    task: Task
    offset: float | None
    """From the run's start. None if it has not started, or ran before the run was cleared."""
    duration: float | None
    """So far, while it is unfinished."""
    wait: float | None
    """Since its last upstream ended, or the run started; so far, while it waits. None with no edges."""
    usual: float | None
    critical: bool

    @property
    def excess(self) -> float | None:
        return None if self.duration is None or self.usual is None else self.duration - self.usual


class RunningRun(NamedTuple):
    run: Run
    elapsed: float
    usual: float | None
    """None with no baseline."""
    limit: float
    long: bool
    expected_finish: float | None
    current_task: str | None
    steps: tuple[Step, ...] = ()


class Habits(NamedTuple):
    """What the finished runs say."""

    upcoming: Baseline | None = None
    """For the next run."""
    last_duration: float | None = None
    last_usual: float | None = None
    trend: float | None = None
    spread: float | None = None
    interval: float | None = None


@dataclass(frozen=True, slots=True)
class Timing:
    running: tuple[RunningRun, ...] = ()
    """Oldest first."""
    getting_slower: bool = False
    about_to_overrun: bool = False
    long_runs: int = 0
    """Ended in 24 h."""
    habits: Habits = Habits()  # noqa: RUF009 (immutable)
    steps: tuple[Step, ...] = ()
    """Of the newest run, in dependency order, or by start with no edges."""

    @property
    def running_long(self) -> bool:
        return any(running.long for running in self.running)
