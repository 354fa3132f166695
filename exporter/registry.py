"""Lists the sources (Airflow, statsd, freshness and workers), and gives them one interface for reading."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

from exporter.causes.settings import Dependency
from exporter.changes.edits import EditHistory
from exporter.changes.finder import ChangeFinder
from exporter.errors import ConfigError
from exporter.model.facts import AirflowFacts
from exporter.model.freshness import FreshnessFacts
from exporter.settings import UTC, Section, Zone
from exporter.sources.airflow_access import open_reader
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.freshness import FreshnessSettings, FreshnessSource
from exporter.sources.statsd.settings import StatsdSettings
from exporter.sources.statsd.source import StatsdFacts, StatsdSource
from exporter.sources.workers import WorkersSettings, WorkersSource
from exporter.thresholds import VerdictSettings

T_co = TypeVar("T_co", covariant=True)


class SourceSettings(Section):
    """The part of the config that says what to read and how to judge it."""

    timezone: Zone = UTC
    """The time zone of times in messages, and the default for sections that name no time zone."""
    state_dir: Path = Path("state")
    """The folder that stores incidents, silences and messages that are not yet sent."""
    airflow: AirflowSettings | None = None
    """See docs/getting-started.md."""
    verdicts: VerdictSettings = VerdictSettings()
    """See docs/verdicts.md and docs/long-running.md."""
    dependencies: tuple[Dependency, ...] = ()
    """See docs/causes.md."""
    statsd: StatsdSettings | None = None
    """See docs/sources.md."""
    workers: WorkersSettings = WorkersSettings()
    """See docs/sources.md."""
    freshness: FreshnessSettings | None = None
    """See docs/sources.md."""

    def require_airflow(self) -> AirflowSettings:
        if self.airflow is None:
            raise ConfigError(
                "airflow.database_url is not set. Set it in the config file, which is airflow-oncall.yaml in the"
                " current folder unless you give --config, or as AIRFLOW_ONCALL_AIRFLOW__DATABASE_URL."
                " To read the REST API instead, set airflow.api_url and a login"
            )
        return self.airflow


class SourceContext(NamedTuple):
    """What every source needs from the running program, apart from the settings."""

    clock: Callable[[], float] | None
    """If set, this clock replaces both ours and the database's."""
    read_only: bool
    """True for a command that only reads, and must not change the service's files."""
    wait_for_airflow: Callable[[], None]
    """Waits until the first read of Airflow has succeeded or failed."""


class Source(Protocol[T_co]):
    name: ClassVar[str]
    """The name of the source's section in the config, and of its field in an `Evaluation`."""
    without: ClassVar[str]
    """What `doctor` says is lost when the source is not configured."""
    remedy: ClassVar[str]
    """What `doctor` advises when the source cannot be read."""
    interval: float
    source_name: str = ""
    """What a message calls the source, where that depends on the config."""

    @classmethod
    def open(cls, settings: SourceSettings, context: SourceContext) -> Self | None:
        """Creates the source, without making any request. Returns None if it is not configured."""

    def read(self) -> T_co:
        """Returns the source's current facts. Raises `SourceError` if they cannot be read."""

    def progress(self) -> str | None:
        """Returns a text that says how far a long first read has come, or None."""
        return None

    def close(self) -> None:
        return None


class Airflow(Source[AirflowFacts]):
    name = "airflow"
    without = "nothing is watched"
    remedy = "see whether a migration is running; if it timed out, raise airflow.timeout"

    def __init__(self, settings: SourceSettings, context: SourceContext) -> None:
        airflow = settings.require_airflow()
        self.interval = airflow.refresh
        self.source_name = "Airflow's REST API" if airflow.by_api else "Airflow's database"
        self._reader = open_reader(airflow, context.clock, once=context.read_only)
        edits = EditHistory(settings.state_dir, read_only=context.read_only)
        self.changes = ChangeFinder(self._reader.records, edits, airflow, once=context.read_only)

    @classmethod
    def open(cls, settings: SourceSettings, context: SourceContext) -> Self:
        return cls(settings, context)

    def read(self) -> AirflowFacts:
        return self._reader.read()

    def close(self) -> None:
        self._reader.close()


class Statsd(Source[StatsdFacts]):
    name = "statsd"
    without = "mean durations come from the database"
    remedy = "check statsd.query_url (all that comes before /api/v1/query), its login and ca_file"

    def __init__(self, statsd: StatsdSettings, context: SourceContext) -> None:
        self.interval = statsd.refresh
        self._timers = StatsdSource(statsd, context.clock or time.time)
        self._wait_for_airflow = context.wait_for_airflow

    @classmethod
    def open(cls, settings: SourceSettings, context: SourceContext) -> Self | None:
        return cls(settings.statsd, context) if settings.statsd else None

    def read(self) -> StatsdFacts:
        timers = self._timers.read()
        # Timers mean nothing without the ids of Airflow's DAGs and tasks.
        self._wait_for_airflow()
        return timers

    def progress(self) -> str | None:
        return self._timers.progress


class Freshness(Source[FreshnessFacts]):
    name = "freshness"
    without = "no product metrics are watched"
    remedy = "run its query as the role in its database_url; it must give project, metric and latest"

    def __init__(self, freshness: FreshnessSettings, settings: SourceSettings, context: SourceContext) -> None:
        self.interval = freshness.refresh
        self._table = FreshnessSource(
            freshness, settings.timezone, settings.state_dir, context.clock or time.time, context.read_only
        )

    @classmethod
    def open(cls, settings: SourceSettings, context: SourceContext) -> Self | None:
        return cls(settings.freshness, settings, context) if settings.freshness else None

    def read(self) -> FreshnessFacts:
        return self._table.read()

    def close(self) -> None:
        self._table.close()


class Workers(Source[int]):
    name = "workers"
    without = "the number of workers is unknown"
    remedy = "check workers.flower_url or workers.query; Flower's API needs a login or FLOWER_UNAUTHENTICATED_API"

    def __init__(self, settings: SourceSettings) -> None:
        self.interval = settings.workers.refresh
        self._count = WorkersSource(settings.workers, settings.statsd)

    @classmethod
    def open(cls, settings: SourceSettings, context: SourceContext) -> Self | None:
        return cls(settings) if settings.workers.configured else None

    def read(self) -> int:
        return self._count.read()


SOURCES: tuple[type[Source[Any]], ...] = (Airflow, Statsd, Freshness, Workers)
