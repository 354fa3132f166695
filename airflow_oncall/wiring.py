"""Joins the config's sources to their verdicts."""

import time
from collections.abc import Callable
from contextlib import closing

from airflow_oncall.config import Config
from alerting.service import AlertingService
from exporter.feed import Feed
from exporter.monitor import Monitor
from exporter.settings import DAY
from exporter.snapshot import Snapshot
from exporter.sources.airflow.reader import AirflowReader
from exporter.sources.freshness import FreshnessSource
from exporter.sources.statsd.source import StatsdSource
from exporter.sources.workers import WorkersSource
from exporter.verdicts.freshness import judge_freshness
from exporter.verdicts.judge import Judge
from exporter.verdicts.statsd import judge_statsd
from exporter.verdicts.workers import WorkersVerdict


def build_monitor(config: Config, clock: Callable[[], float] | None = None) -> Monitor:
    """`clock` stands in for ours and the database's, to judge a recording or a past moment."""
    settings = config.require_airflow()
    reader = AirflowReader(settings, clock)
    judge = Judge(config.verdicts, settings, config.statsd.window if config.statsd else DAY)
    airflow = Feed("airflow", lambda: judge.judge(reader.read()), settings.refresh)
    closers = [reader.close]

    statsd = freshness = workers = None
    if config.statsd:
        timers = StatsdSource(config.statsd, clock or time.time)
        # Old ids are good enough, so statsd carries on while Airflow's database is away.
        statsd = Feed(
            "statsd",
            lambda: judge_statsd(timers.read(), airflow.last_value()),
            config.statsd.refresh,
            lambda: timers.progress,
        )
    if expected := config.freshness:
        table = FreshnessSource(expected, config.timezone, config.state_dir, clock or time.time)
        freshness = Feed(
            "freshness", lambda: judge_freshness(table.read(), expected, config.timezone), expected.refresh
        )
        closers.append(table.close)
    if config.workers.configured:
        count = WorkersSource(config.workers, config.statsd)
        workers = Feed("workers", lambda: WorkersVerdict(count.read(), config.workers.minimum), config.workers.refresh)
    return Monitor(airflow, statsd, freshness, workers, closers)


def read_once(config: Config) -> Snapshot:
    with closing(build_monitor(config)) as monitor:
        monitor.refresh_all()
        return monitor.snapshot()


def build_alerting(config: Config, monitor: Monitor) -> AlertingService:
    return AlertingService(
        chat=config.chat,
        rota=config.rota,
        reports=config.reports,
        tracebacks=config.tracebacks,
        airflow=config.require_airflow(),
        timezone=config.timezone,
        state_dir=config.state_dir,
        secrets=config.secrets(),
        snapshot=monitor.snapshot,
        prompt_refresh=monitor.airflow.prompt,
    )
