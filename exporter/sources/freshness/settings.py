import time
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, NamedTuple, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from exporter.model.edges import TargetText, fill_in
from exporter.model.freshness import fold
from exporter.model.schedule import ScheduleKind, parse_schedule
from exporter.settings import HOUR, MINUTE, UTC, Duration, Interval, Section, Zone
from exporter.sources.freshness.warehouse import WarehouseUrl

UNNAMED = "default"
"""The source name that `freshness.database_url` gets, to tell it from the entries of `freshness.sources`."""


def _cron(text: str) -> str:
    schedule = parse_schedule(text.lower(), UTC)
    if schedule.kind is not ScheduleKind.CRON or schedule.tick_after(time.time()) is None:
        raise ValueError(
            f'{text!r} is not a cron expression of five fields, such as "0 0 * * 1-5". `due` is when a period of data'
            " ends; to expect yesterday's data by 06:30, leave it out and write `delay: 6h 30m`"
        )
    return schedule.text


def _known_placeholders(text: str) -> str:
    if set("{}") & set(fill_in(text, "", "")):
        raise ValueError(f"{text!r} may hold only {{project}} and {{metric}} in braces")
    return text


def _by_name(given: object) -> object:
    """Normalises a config value that maps names to their settings, such as `projects` or `metrics`.

    It also accepts a name with no settings, and a plain list of names. It refuses names that differ only in letter
    case.
    """
    if isinstance(given, list) and not any(isinstance(name, Mapping | list) for name in given):
        given = dict.fromkeys(given)
    if not isinstance(given, Mapping):
        return given
    names = [fold(str(name)) for name in given]
    if len(set(names)) < len(names):
        raise ValueError(f"{max(names, key=names.count)} is given twice; letter case does not count")
    return {str(name): keys or {} for name, keys in given.items()}


class Expectation(NamedTuple):
    """When one product metric's data is expected, after all the settings that apply to the metric are combined."""

    zone: ZoneInfo
    due: str = "0 0 * * *"
    delay: float = 9 * HOUR
    max_age: float | None = None
    """The greatest age that the data may have. If it is set, `due` and `delay` do not apply."""
    produced_by: str | None = None


class ExpectationKeys(Section):
    """The settings for when data is expected. They can be set for all metrics, for a project or for one metric.

    A metric's setting overrides its project's, which overrides the one in the `freshness` section.
    """

    timezone: Zone | None = None
    """The time zone of `due`, and of a `latest` value from the query that has no UTC offset."""
    due: Annotated[str, AfterValidator(_cron)] | None = None
    """When each period of data ends: a cron expression, or a preset such as @hourly."""
    delay: Duration | None = None
    """How long after the end of a period its data may take to arrive."""
    max_age: Interval | None = None
    """How old `latest` may be, if it is the time of the last load. Use this in place of `due` and `delay`."""
    produced_by: Annotated[TargetText, AfterValidator(_known_placeholders)] | None = None
    """The DAG, or DAG/TASK, that writes the metric. `{project}` and `{metric}` are replaced by their names."""

    def applied_to(self, wider: Expectation) -> Expectation:
        by_periods = self.due is not None or self.delay is not None
        return Expectation(
            zone=self.timezone or wider.zone,
            due=self.due or wider.due,
            delay=wider.delay if self.delay is None else self.delay,
            max_age=self.max_age or (None if by_periods else wider.max_age),
            produced_by=self.produced_by or wider.produced_by,
        )


class ProjectSettings(ExpectationKeys):
    metrics: Annotated[dict[str, ExpectationKeys], BeforeValidator(_by_name)] = Field(default_factory=dict)
    """The project's metrics: a list of names, or a map from each name to the keys that differ for that metric."""


class NamedSource(Section):
    database_url: WarehouseUrl
    """The database to query: any SQLAlchemy URL whose dialect is installed."""
    query: str | None = None
    """The SQL query for this database. The default is `freshness.query`."""
    timeout: Interval | None = None
    """How long this database's query may take. The default is `freshness.timeout`."""


class QueryTarget(NamedTuple):
    database_url: SecretStr
    query: str
    timeout: float


SourceName = Annotated[str, Field(pattern=r"^[\w.-]{1,40}$")]


class FreshnessSettings(ExpectationKeys):
    database_url: WarehouseUrl | None = None
    """The database that holds the product metrics: any SQLAlchemy URL whose dialect is installed."""
    query: str | None = None
    """One SQL SELECT that returns the columns `project`, `metric` and `latest` (the time of the newest data)."""
    sources: Annotated[dict[SourceName, NamedSource], BeforeValidator(_by_name)] = Field(default_factory=dict)
    """Each entry is a database of product metrics. If one cannot be read, only its own metrics become unknown."""
    refresh: Interval = 5 * MINUTE
    """How often the query is run."""
    timeout: Interval = MINUTE
    """How long the query may take."""
    projects: Annotated[dict[str, ProjectSettings], BeforeValidator(_by_name)] = Field(default_factory=dict)
    """Each entry sets when one project's data is expected, and can list the metrics that must exist."""

    @model_validator(mode="after")
    def _has_a_database_and_a_query(self) -> Self:
        if not self.database_url and not self.sources:
            raise ValueError("database_url is missing or empty; give it, or named sources")
        if self.database_url and UNNAMED in map(fold, self.sources):
            raise ValueError(f"sources.{UNNAMED} is reserved for freshness.database_url; choose another name")
        if not self.query:
            if self.database_url:
                raise ValueError("query is missing or empty")
            for name, source in self.sources.items():
                if not source.query:
                    raise ValueError(f"sources.{name}.query is missing or empty")
        return self

    @property
    def all_sources(self) -> dict[str, QueryTarget]:
        """Every database to query, by name. One with no query or timeout of its own gets those of `freshness`."""
        own = {UNNAMED: NamedSource(database_url=self.database_url)} if self.database_url else {}
        return {
            fold(name): QueryTarget(each.database_url, each.query or self.query or "", each.timeout or self.timeout)
            for name, each in (own | self.sources).items()
        }

    @cached_property
    def _overrides(self) -> dict[tuple[str, ...], ExpectationKeys]:
        overrides: dict[tuple[str, ...], ExpectationKeys] = {}
        for name, project in self.projects.items():
            overrides[(fold(name),)] = project
            overrides |= {(fold(name), fold(metric)): keys for metric, keys in project.metrics.items()}
        return overrides

    def expectation(self, project: str, metric: str, timezone: ZoneInfo) -> Expectation:
        expected = self.applied_to(Expectation(timezone))
        for names in (fold(project),), (fold(project), fold(metric)):
            if keys := self._overrides.get(names):
                expected = keys.applied_to(expected)
        return expected
