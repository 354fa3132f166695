"""What has been decided about one DAG's durations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from exporter.model.facts import Run, Task
from exporter.model.waiting import is_waiter


class Baseline(NamedTuple):
    usual: float
    limit: float


class StepUp(NamedTuple):
    """Durations rose at once, and have stayed up."""

    before: float
    after: float
    runs: int
    """Successes since."""
    first_run: int = 0
    """The `Run.id` of the first of those."""


class FinishRange(NamedTuple):
    earliest: float
    latest: float
    runs: int
    """Recent successes that lasted as long. With none, `latest` is a rule of thumb."""


class Plan(NamedTuple):
    """What to allow for a task that has not ended."""

    wait: float = 0
    work: float = 0
    rest: float = 0
    """From its end to the run's."""
    longer: Sequence[float] = ()
    """Its earlier durations that exceed `work`, shortest first."""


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
    def only_waits(self) -> bool:
        """Its duration is no work: it is a sensor or an approval, or is deferred."""
        return is_waiter(self.task)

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
    """None with no baseline, and while it waits for something with no end in sight."""
    current_task: str | None
    steps: tuple[Step, ...]
    waits_in: tuple[str, ...]
    """The tasks that are waiting now: sensors, deferred tasks and approvals."""
    finish_range: FinishRange | None
    """Around the expected finish, once the run is past usual."""
    earliest_finish: float | None
    """The finish at usual durations, were each wait with no end in sight to end now."""
    finish_if: Callable[[Mapping[str, float]], float | None]
    """The expected finish if these tasks, begun or not, end at these times; `inf` is never."""
    stopped: bool = False
    """It is known not to move, as under a dead scheduler or with a stuck task, and so has no finish."""


class DurationStats(NamedTuple):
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
    step_up: StepUp | None = None
    """Set if it is getting slower by a step, and not by a drift."""
    about_to_overrun: bool = False
    long_runs: int = 0
    """Ended in 24 h."""
    stats: DurationStats = DurationStats()  # noqa: RUF009 (immutable)
    steps: tuple[Step, ...] = ()
    """Of the newest run, in dependency order, or by start with no edges."""
    plans: Callable[[Run], Mapping[str, Plan]] = field(default=lambda _: {}, compare=False)
    """By task, for a run that has not finished or is yet to be made."""

    @property
    def running_long(self) -> bool:
        return any(running.long for running in self.running)
