"""The types that describe a DAG's durations: what is usual, how its runs are doing, and when they should end."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from exporter.model.facts import Run, Task
from exporter.model.waiting import is_waiter


class Baseline(NamedTuple):
    """The usual duration of a DAG or task, and the limit above which it is running long. Both are in seconds."""

    usual: float
    limit: float


class StepUp(NamedTuple):
    """A sudden and lasting rise in a DAG's durations. `before` and `after` are median durations, in seconds."""

    before: float
    after: float
    runs: int
    """How many runs have succeeded since the rise."""
    first_run: int = 0
    """The `Run.id` of the first slower run."""


class FinishRange(NamedTuple):
    earliest: float
    latest: float
    runs: int
    """How many recent successful runs took longer than this run has so far. With none, `latest` is a guess."""


class Plan(NamedTuple):
    """The expected times, in seconds, for a task that has not ended. They are used to predict when its run ends."""

    wait: float = 0
    """The usual time from the end of its upstream tasks to its start."""
    work: float = 0
    """The task's usual duration."""
    rest: float = 0
    """The usual time from the task's end to the run's end."""
    longer: Sequence[float] = ()
    """The task's earlier durations that exceed `work`, shortest first."""


class Step(NamedTuple):
    """The timing of one task in one run: when it started, and how long it waited and ran."""

    task: Task
    offset: float | None
    """Seconds from the run's start to the task's. None if it has not started, or ran before the run was cleared."""
    duration: float | None
    """For an unfinished task, the duration so far."""
    wait: float | None
    """Seconds from when the task could start until it did, or until now. None if the dependencies are unknown."""
    usual: float | None
    critical: bool
    """True if the task is on the run's critical path."""

    @property
    def only_waits(self) -> bool:
        """Whether the task waits instead of working: it is a sensor or an approval, or is deferred."""
        return is_waiter(self.task)

    @property
    def excess(self) -> float | None:
        return None if self.duration is None or self.usual is None else self.duration - self.usual


class RunningRun(NamedTuple):
    run: Run
    elapsed: float
    usual: float | None
    """None if too few runs have succeeded to know the usual duration."""
    limit: float
    long: bool
    expected_finish: float | None
    """None if the usual duration is unknown, or if the run waits for something whose end cannot be predicted."""
    current_task: str | None
    steps: tuple[Step, ...]
    waits_in: tuple[str, ...]
    """The tasks that are waiting now: sensors, deferred tasks and approvals."""
    finish_range: FinishRange | None
    """The likely range of the finish time. Set only once the run has taken longer than usual."""
    earliest_finish: float | None
    """When the run would finish at usual durations, if every wait that cannot be predicted ended now."""
    finish_if: Callable[[Mapping[str, float]], float | None]
    """Returns the expected finish if the given tasks end at the given times. A time of `inf` means never."""
    stopped: bool = False
    """True if the run cannot progress, as with a dead scheduler or a stuck task. It then has no expected finish."""


class DurationStats(NamedTuple):
    """Statistics from a DAG's finished runs: its usual and last durations, their trend and their variation."""

    upcoming: Baseline | None = None
    """The usual duration and the limit for the DAG's next run."""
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
    """Set if the DAG became slower suddenly, and not gradually."""
    about_to_overrun: bool = False
    long_runs: int = 0
    """How many of the runs that ended in the last 24 h took longer than their limit."""
    stats: DurationStats = DurationStats()  # noqa: RUF009 (immutable)
    steps: tuple[Step, ...] = ()
    """The tasks of the newest run, in dependency order, or by start time if the dependencies are unknown."""
    plans: Callable[[Run], Mapping[str, Plan]] = field(default=lambda _: {}, compare=False)
    """Returns each task's expected times, by task id, for a run that is unfinished or not yet created."""

    @property
    def running_long(self) -> bool:
        return any(running.long for running in self.running)
