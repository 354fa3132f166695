"""The sources, each joined to its verdicts, behind one protocol and in one list."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

from exporter.causes.settings import Dependency
from exporter.checks.freshness import FreshnessVerdicts, judge_freshness
from exporter.checks.judge import Judge
from exporter.checks.model import AirflowVerdicts
from exporter.checks.workers import WorkersVerdict
from exporter.errors import ConfigError
from exporter.settings import DAY, UTC, Section, Zone
from exporter.sources.airflow_access import open_reader
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.freshness import FreshnessSettings, FreshnessSource
from exporter.sources.statsd.settings import StatsdSettings
from exporter.sources.statsd.source import StatsdSource
from exporter.sources.workers import WorkersSettings, WorkersSource
from exporter.stats.statsd import StatsdVerdicts, judge_statsd
from exporter.thresholds import VerdictSettings

T_co = TypeVar("T_co", covariant=True)


class SourceSettings(Section):
    """The part of the config that says what to read and how to judge it."""

    timezone: Zone = UTC
    """Of times in messages, and wherever no other is named."""
    state_dir: Path = Path("state")
    """Holds incidents, silences and waiting messages."""
    airflow: AirflowSettings | None = None
    """See docs/configuration.md."""
    verdicts: VerdictSettings = VerdictSettings()
    """See docs/verdicts.md and docs/long-running.md."""
    dependencies: tuple[Dependency, ...] = ()
    """See docs/causes.md."""
    statsd: StatsdSettings | None = None
    """See docs/statsd.md."""
    workers: WorkersSettings = WorkersSettings()
    """See docs/workers.md."""
    freshness: FreshnessSettings | None = None
    """See docs/freshness.md."""

    def require_airflow(self) -> AirflowSettings:
        if self.airflow is None:
            raise ConfigError(
                "airflow.database_url is not set, in airflow-oncall.yaml or as AIRFLOW_ONCALL_AIRFLOW__DATABASE_URL;"
                " to read the REST API instead, set airflow.api_url and a login"
            )
        return self.airflow


class Surroundings(NamedTuple):
    clock: Callable[[], float] | None
    """Stands in for ours and the database's."""
    read_only: bool
    """For a command that only looks, and leaves the service's files alone."""
    last_airflow: Callable[[], AirflowVerdicts | None]


class Source(Protocol[T_co]):
    name: ClassVar[str]
    """Of its section in the config, and of its field in an `Evaluation`."""
    without: ClassVar[str]
    """What follows from leaving it out."""
    remedy: ClassVar[str]
    """What to check when it cannot be read."""
    interval: float

    @classmethod
    def open(cls, settings: SourceSettings, surroundings: Surroundings) -> Self | None:
        """None if it is not configured. Makes no request."""

    def read(self) -> T_co:
        """Its verdicts as of now, or a `SourceError`."""

    def progress(self) -> str | None:
        """How far a long first read has come."""
        return None

    def close(self) -> None:
        return None


class Airflow(Source[AirflowVerdicts]):
    name = "airflow"
    without = "nothing is watched"
    remedy = "see whether a migration is running; if it timed out, raise airflow.timeout"

    def __init__(self, settings: SourceSettings, surroundings: Surroundings) -> None:
        airflow = settings.require_airflow()
        self.interval = airflow.refresh
        self._reader = open_reader(airflow, surroundings.clock, once=surroundings.read_only)
        window = settings.statsd.window if settings.statsd else DAY
        self._judge = Judge(settings.verdicts, airflow, window, settings.dependencies)

    @classmethod
    def open(cls, settings: SourceSettings, surroundings: Surroundings) -> Self:
        return cls(settings, surroundings)

    def read(self) -> AirflowVerdicts:
        return self._judge.judge(self._reader.read())

    def close(self) -> None:
        self._reader.close()


class Statsd(Source[StatsdVerdicts]):
    name = "statsd"
    without = "mean durations come from the database"
    remedy = "check statsd.query_url (all that comes before /api/v1/query), its login and ca_file"

    def __init__(self, statsd: StatsdSettings, surroundings: Surroundings) -> None:
        self.interval = statsd.refresh
        self._timers = StatsdSource(statsd, surroundings.clock or time.time)
        self._last_airflow = surroundings.last_airflow

    @classmethod
    def open(cls, settings: SourceSettings, surroundings: Surroundings) -> Self | None:
        return cls(settings.statsd, surroundings) if settings.statsd else None

    def read(self) -> StatsdVerdicts:
        # Old ids are good enough, so statsd carries on while Airflow's database is away.
        return judge_statsd(self._timers.read(), self._last_airflow())

    def progress(self) -> str | None:
        return self._timers.progress


class Freshness(Source[FreshnessVerdicts]):
    name = "freshness"
    without = "no product metrics are watched"
    remedy = "run its query as the role in its database_url; it must give project, metric and latest"

    def __init__(self, freshness: FreshnessSettings, settings: SourceSettings, surroundings: Surroundings) -> None:
        self.interval = freshness.refresh
        self._settings, self._timezone = freshness, settings.timezone
        self._table = FreshnessSource(
            freshness, settings.timezone, settings.state_dir, surroundings.clock or time.time, surroundings.read_only
        )

    @classmethod
    def open(cls, settings: SourceSettings, surroundings: Surroundings) -> Self | None:
        return cls(settings.freshness, settings, surroundings) if settings.freshness else None

    def read(self) -> FreshnessVerdicts:
        return judge_freshness(self._table.read(), self._settings, self._timezone)

    def close(self) -> None:
        self._table.close()


class Workers(Source[WorkersVerdict]):
    name = "workers"
    without = "the number of workers is unknown"
    remedy = "check workers.flower_url or workers.query; Flower's API needs a login or FLOWER_UNAUTHENTICATED_API"

    def __init__(self, settings: SourceSettings) -> None:
        self.interval = settings.workers.refresh
        self._minimum = settings.workers.minimum
        self._count = WorkersSource(settings.workers, settings.statsd)

    @classmethod
    def open(cls, settings: SourceSettings, surroundings: Surroundings) -> Self | None:
        return cls(settings) if settings.workers.configured else None

    def read(self) -> WorkersVerdict:
        return WorkersVerdict(self._count.read(), self._minimum)


SOURCES: tuple[type[Source[Any]], ...] = (Airflow, Statsd, Freshness, Workers)
