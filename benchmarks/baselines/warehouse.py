"""Simulated run histories, in which it is known which runs were slow."""

from collections.abc import Callable
from datetime import UTC, datetime
from random import Random
from typing import NamedTuple

from exporter.model.facts import Dag, Run, RunKind
from exporter.model.schedule import parse_schedule
from exporter.settings import DAY, HOUR, MINUTE
from exporter.settings import UTC as UTC_ZONE

START = datetime(2026, 1, 5, tzinfo=UTC).timestamp()
DAYS = 70
SLOW_SHARE = 0.05
FAILED_SHARE = 0.02

Shape = Callable[[float], float]
"""Maps a day's number to the DAG's true usual duration on that day, as a multiple of its base duration."""


def _flat(_: Random) -> Shape:
    return lambda _: 1


def _heavy_day(random: Random) -> Shape:
    weekday, factor = random.randrange(7), random.uniform(1.5, 3)
    return lambda day: factor if int(day) % 7 == weekday else 1


def _step_up(random: Random) -> Shape:
    at, factor = random.randrange(20, 50), random.uniform(1.5, 2.5)
    return lambda day: factor if day >= at else 1


def _step_down(random: Random) -> Shape:
    up = _step_up(random)
    return lambda day: 1 / up(day)


def _drift(random: Random) -> Shape:
    factor = random.uniform(1.5, 2.5)
    return lambda day: float(factor ** (day / DAYS))


class Kind(NamedTuple):
    name: str
    shape: Callable[[Random], Shape] = _flat
    level: tuple[float, float] = (15 * MINUTE, 3 * HOUR)
    noise: tuple[float, float] = (0.03, 0.10)
    """The range of the standard deviation of a duration's logarithm."""
    slow_factor: float = 2
    period: float = DAY
    first_day: int = 0
    freak: bool = False


FEW_SECONDS = Kind("few seconds", level=(3, 30), noise=(0.10, 0.30))
KINDS = (
    Kind("steady"),
    Kind("noisy", noise=(0.20, 0.30), slow_factor=3.5),
    Kind("weekly heavy day", _heavy_day),
    Kind("one freak run", freak=True),
    Kind("step up", _step_up),
    Kind("step down", _step_down),
    Kind("drift", _drift),
    Kind("hourly", level=(6 * MINUTE, 25 * MINUTE), period=HOUR),
    Kind("new", first_day=DAYS - 14),
    FEW_SECONDS,
)


class SimulatedDag(NamedTuple):
    dag: Dag
    runs: list[Run]
    slow: set[int]
    """The ids of the runs that should be flagged."""


def new_dag(period: float) -> Dag:
    return Dag("simulated", schedule=parse_schedule("@daily" if period == DAY else "@hourly", UTC_ZONE))


def new_run(number: int, period: float, state: str, seconds: float | None) -> Run:
    due = START + number * period
    ended = None if seconds is None else due + seconds
    return Run(number, "simulated", f"run_{number}", RunKind.SCHEDULED, state, due, due, due, ended, 0)


def simulate(kind: Kind, random: Random) -> SimulatedDag:
    shape, level, noise = kind.shape(random), random.uniform(*kind.level), random.uniform(*kind.noise)
    freak = random.randrange(10, 50) if kind.freak else None
    runs, slow = [], set()
    for number in range(round(kind.first_day * DAY / kind.period), round(DAYS * DAY / kind.period)):
        true_level, fate = level * shape(number * kind.period / DAY), random.random()
        state, factor = "success", random.lognormvariate(0, noise)
        if number == freak or fate < SLOW_SHARE:
            factor = 7 if number == freak else kind.slow_factor
            slow.add(number)
        elif fate < SLOW_SHARE + FAILED_SHARE:
            state, factor = "failed", factor * random.random()
        runs.append(new_run(number, kind.period, state, true_level * factor))
    return SimulatedDag(new_dag(kind.period), runs, slow)
