"""Parses a DAG's schedule from any of the forms in which Airflow stores it, and computes its next times."""

import json
import re
from collections.abc import Collection
from datetime import datetime, timedelta, tzinfo
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

from cronsim import CronSim, CronSimError
from dateutil.relativedelta import relativedelta

from exporter.settings import UTC

_PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
}
_BY_HAND = ("None", "@once", "PartitionedAtRuntime")
_ON_ASSETS = ("Dataset", "Asset", "Partitioned Asset", "Unresolved DatasetAlias", "Unresolved AssetAlias")
_UNTIMED = {text.lower() for text in (*_BY_HAND, *_ON_ASSETS, "@continuous")}
_CLOCK_AND_ASSETS = re.compile(r"(?:Asset|Dataset) (or|and) (.+)")
_STEPS_FROM_ONE_DAY = re.compile(r"(?:^|,)\w+/")
_PRINTED_TIMEDELTA = re.compile(r"(?:(\d+) days?, )?(\d+):(\d\d):(\d\d(?:\.\d+)?)")


class ScheduleKind(StrEnum):
    UNTIMED = "untimed"
    """The DAG does not run by the clock: it is manual, `@once`, `@continuous` or triggered by assets."""
    CRON = "cron"
    DELTA = "delta"
    UNKNOWN = "unknown"
    """A timetable that only Airflow can compute."""


class Schedule(NamedTuple):
    kind: ScheduleKind = ScheduleKind.UNTIMED
    text: str = "None"
    """The schedule as it is shown to people."""
    delta: timedelta | relativedelta | None = None
    zone: tzinfo = UTC
    cron: str = ""
    waits_for_assets: bool = False
    """True if a run needs both its scheduled time and its assets before it starts."""

    @property
    def by_hand_only(self) -> bool:
        """Whether Airflow will never start another run by itself, as for the schedules `None` and `@once`."""
        return self.text in _BY_HAND

    def tick_after(self, moment: float) -> float | None:
        """Returns the next scheduled time after `moment`. None if there is none, or if we cannot compute it."""
        if isinstance(self.delta, timedelta):
            return moment + self.delta.total_seconds()
        try:
            if self.delta is not None:
                return (datetime.fromtimestamp(moment, self.zone) + self.delta).timestamp()
            return _cron_tick(self.cron, self.zone, moment) if self.cron else None
        except (OverflowError, ValueError):
            return None

    def is_repeated_later(self, moment: float) -> bool:
        """Returns whether the local time of `moment` will occur again, because the clocks are about to go back."""
        return datetime.fromtimestamp(moment, self.zone).replace(fold=1).timestamp() > moment


@lru_cache(maxsize=4096)
def _cron_tick(expression: str, zone: tzinfo, after: float) -> float | None:
    tick = next(CronSim(expression, datetime.fromtimestamp(after, zone)), None)
    return tick.timestamp() if tick else None


@lru_cache(maxsize=4096)
def parse_schedule(stored: str | None, zone: tzinfo) -> Schedule:
    """Parses the schedule column of `dag`. It holds JSON before Airflow 3, and the timetable's summary from then on."""
    try:
        value: Any = json.loads(stored or "null")
    except ValueError:
        value = stored
    if isinstance(value, str) and (mixed := _CLOCK_AND_ASSETS.fullmatch(value)):
        return parse_schedule(mixed[2], zone)._replace(text=value[:100], waits_for_assets=mixed[1] == "and")
    try:
        return _interpret(value, zone)
    except (CronSimError, KeyError, TypeError, ValueError, OverflowError):
        return Schedule(ScheduleKind.UNKNOWN, str(value)[:100], zone=zone)


def _interpret(value: Any, zone: tzinfo) -> Schedule:
    delta: timedelta | relativedelta
    if isinstance(value, dict):
        delta = (timedelta if value["type"] == "timedelta" else relativedelta)(**value["attrs"])
        return _every(delta, zone)
    text = str(value).strip()
    if text.lower() in _UNTIMED:
        return Schedule(text=text, zone=zone)
    if printed := _PRINTED_TIMEDELTA.fullmatch(text):
        days, hours, minutes, seconds = (float(part or 0) for part in printed.groups())
        return _every(timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds), zone)
    expression = _PRESETS.get(text, text)
    if len(expression.split()) != 5:
        raise ValueError("with six fields Airflow puts the seconds last, and cronsim first")
    _, _, day, _, weekday = expression.split()
    if _STEPS_FROM_ONE_DAY.search(weekday) or ("#" in weekday and day != "*"):
        raise ValueError("cronsim finds days in it on which Airflow makes no run")
    CronSim(expression, datetime.now(zone))
    return Schedule(ScheduleKind.CRON, expression, zone=zone, cron=expression)


def _every(delta: timedelta | relativedelta, zone: tzinfo) -> Schedule:
    if not delta:
        raise ValueError("an empty interval")
    return Schedule(ScheduleKind.DELTA, str(delta), delta, zone)


def last_date(of_dag: float | None, of_tasks: Collection[float | None]) -> float | None:
    """Returns the DAG's effective `end_date`: its own or, if every task has one, the latest among its tasks.

    An `end_date` in `default_args` is stored only on the tasks, but it ends the DAG all the same.
    """
    known = [date for date in of_tasks if date is not None]
    return max(known) if of_dag is None and known and len(known) == len(of_tasks) else of_dag
