import time
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, field_validator

from exporter.model.schedule import ScheduleKind, parse_schedule
from exporter.settings import HOUR, MINUTE, UTC, Duration, Interval, Section, Zone
from exporter.sources.database import DatabaseUrl, parse_url


def fold(name: str) -> str:
    """Names of projects and metrics that differ only in letter case are the same."""
    return name.strip().casefold()


def _cron(text: str) -> str:
    schedule = parse_schedule(text.lower(), UTC)
    if schedule.kind is not ScheduleKind.CRON or schedule.tick_after(time.time()) is None:
        raise ValueError(f'{text!r} is not a cron expression of five fields, such as "0 0 * * 1-5"')
    return schedule.text


def _by_name(given: object) -> object:
    """A name with nothing to add can stand alone, or in a list."""
    if isinstance(given, list) and not any(isinstance(name, Mapping | list) for name in given):
        given = dict.fromkeys(given)
    if not isinstance(given, Mapping):
        return given
    names = [fold(str(name)) for name in given]
    if len(set(names)) < len(names):
        raise ValueError(f"{max(names, key=names.count)} is given twice; letter case does not count")
    return {str(name): keys or {} for name, keys in given.items()}


class Expectation(NamedTuple):
    zone: ZoneInfo
    due: str = "0 0 * * *"
    delay: float = 9 * HOUR
    max_age: float | None = None
    """If set, `due` and `delay` do not apply."""


class ExpectationKeys(Section):
    """A metric's own keys win over its project's, and those over the section's."""

    timezone: Zone | None = None
    due: Annotated[str, AfterValidator(_cron)] | None = None
    delay: Duration | None = None
    max_age: Interval | None = None

    def laid_over(self, wider: Expectation) -> Expectation:
        by_periods = self.due is not None or self.delay is not None
        return Expectation(
            zone=self.timezone or wider.zone,
            due=self.due or wider.due,
            delay=wider.delay if self.delay is None else self.delay,
            max_age=self.max_age or (None if by_periods else wider.max_age),
        )


class ProjectSettings(ExpectationKeys):
    metrics: Annotated[dict[str, ExpectationKeys], BeforeValidator(_by_name)] = Field(default_factory=dict)


class FreshnessSettings(ExpectationKeys):
    database_url: DatabaseUrl
    query: Annotated[str, Field(min_length=1)]
    refresh: Interval = 5 * MINUTE
    timeout: Interval = MINUTE
    projects: Annotated[dict[str, ProjectSettings], BeforeValidator(_by_name)] = Field(default_factory=dict)

    @field_validator("database_url")
    @classmethod
    def _not_mysql(cls, url: SecretStr) -> SecretStr:
        if parse_url(url.get_secret_value()).get_backend_name() == "mysql":
            raise ValueError("must be a PostgreSQL or SQLite database")
        return url

    @cached_property
    def _overrides(self) -> dict[tuple[str, ...], ExpectationKeys]:
        overrides: dict[tuple[str, ...], ExpectationKeys] = {}
        for name, project in self.projects.items():
            overrides[(fold(name),)] = project
            overrides |= {(fold(name), fold(metric)): keys for metric, keys in project.metrics.items()}
        return overrides

    def expectation(self, project: str, metric: str, timezone: ZoneInfo) -> Expectation:
        expected = self.laid_over(Expectation(timezone))
        for names in (fold(project),), (fold(project), fold(metric)):
            if keys := self._overrides.get(names):
                expected = keys.laid_over(expected)
        return expected
