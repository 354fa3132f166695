"""A cron schedule's time zone, from when its runs were due. The API shows Airflow's default zone for every DAG."""

from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import takewhile

from exporter.model.schedule import Schedule

EVIDENCE = 24
"""Runs enough to show a whole day of an hourly schedule."""
_OFFSETS = tuple(timezone(timedelta(minutes=15 * quarters)) for quarters in sorted(range(-48, 57), key=abs))


@lru_cache(maxsize=1024)
def in_its_own_zone(schedule: Schedule, dues: tuple[float, ...], configured: tzinfo) -> Schedule:
    """`dues` are newest first. A fixed offset follows a change of the clocks with the first date after it."""

    def fits(candidate: Schedule) -> int:
        return len(list(takewhile(lambda due: candidate.tick_after(due - 1) == due, dues)))

    if fits(schedule) == len(dues):
        return schedule
    return max((schedule._replace(zone=zone) for zone in (schedule.zone, configured, *_OFFSETS)), key=fits)
