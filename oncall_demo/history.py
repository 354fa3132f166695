"""Fills VictoriaMetrics with history, by running the real exporter on past moments of the simulated Airflow."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.progress import track

from exporter.metrics import catalog
from exporter.metrics.exposition import Exposition
from exporter.monitor import Monitor
from exporter.sources.statsd.source import SETTLING
from oncall_demo.settings import source_settings, to_config
from oncall_demo.simulator.installation import Installation
from oncall_demo.simulator.statsd import Summaries
from oncall_demo.simulator.warehouse import Warehouse, sqlite_url
from oncall_demo.victoria import EXPORTER_JOB, STATSD_JOB, Store
from oncall_demo.world.simulation import Simulation
from oncall_demo.world.specs import MINUTE
from oncall_demo.world.world import World

SAMPLE_STEP = 5 * MINUTE
DRAWN_OVER_TIME = (
    catalog.SOURCE_UP,
    catalog.SOURCE_REFRESH_DURATION,
    catalog.DAG_OWNER_INFO,
    catalog.DAG_TAG_INFO,
    catalog.DAG_FINISHED_RUNS_LAST_HOUR,
    catalog.DAG_LONG_RUNNING,
    catalog.DAG_LONG_RUNS,
    catalog.DAG_RUN_ELAPSED,
    catalog.DAG_LAST_DURATION,
    catalog.DAG_USUAL_DURATION,
    catalog.DAG_DURATION_LIMIT,
    catalog.TASK_MEAN_DURATION,
    catalog.TASK_STATSD_DISTRUSTED,
    catalog.TASKS,
    catalog.QUEUE_OLDEST,
    catalog.POOL_SLOTS,
    catalog.POOL_USED_SLOTS,
    catalog.WORKERS_ACTIVE,
    catalog.WORKERS_MINIMUM,
    catalog.SCHEDULER_HEARTBEAT_AGE,
)
_DRAWN_LINE = re.compile(rf"\n(?:{'|'.join(metric.name for metric in DRAWN_OVER_TIME)})[ {{].*".encode())
_ELAPSED_LINE = re.compile(rf"\n{catalog.DAG_RUN_ELAPSED}{{.*".encode())


def backfill(world: World, store: Store, since: float, until: float) -> None:
    """Writes statsd's timers and the gauges in `DRAWN_OVER_TIME`, from `since` to `until`, into VictoriaMetrics.

    Running the exporter is slow, so it runs only at some moments, and each result is repeated until the next.
    """
    moments = _moments(since, until)
    _add_timers(world, store, since, moments)
    scrapes = track(_scrapes(world, store, since, moments), "Generating history", len(moments), transient=True)
    for moment, scrape, following in zip(moments, scrapes, [*moments[1:], until + SAMPLE_STEP], strict=True):
        if moment == until:
            # Omit the running runs. No scrape marks these samples stale, so a run that ends soon would seem to go on.
            scrape = _ELAPSED_LINE.sub(b"", scrape)
        for step in range(round((following - moment) / SAMPLE_STEP)):
            store.add_scrape(EXPORTER_JOB, scrape, moment + step * SAMPLE_STEP)
    store.make_searchable()


def _moments(since: float, until: float) -> list[float]:
    """Returns the past times at which to run the exporter: 10 minutes apart near `until`, and 35 before that.

    35 minutes does not divide an hour, so every hourly DAG is sometimes caught running.
    """
    steps = round((until - since) / SAMPLE_STEP)
    recent = min(steps, 18)
    steps_ago = {*range(0, recent, 2), *range(recent, steps, 7), steps}
    return sorted(until - ago * SAMPLE_STEP for ago in steps_ago)


def _add_timers(world: World, store: Store, since: float, moments: list[float]) -> None:
    simulation, summaries = Simulation(world, since), Summaries(since)
    for moment in moments:
        progress = simulation.advance(moment - SETTLING)
        summaries.add(progress.timers)
        store.add_scrape(STATSD_JOB, summaries.exposition(progress.now).encode(), progress.now)
    store.make_searchable()


def _scrapes(world: World, store: Store, since: float, moments: list[float]) -> Iterator[bytes]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="airflow-oncall-history-")))
        url = sqlite_url(folder)
        installation = Installation(world, stack.enter_context(closing(Warehouse(url, since))), folder, since)
        flower_url = stack.enter_context(installation.serving())
        settings = source_settings(world, folder, url, flower_url, store.client.base_url)
        # Nobody changes old runs in the simulation, and no heartbeat is late, so skip the rereads and the waits.
        settings["airflow"] |= {"reconcile": "3650d"}
        settings["freshness"] |= {"refresh": "5m"}
        settings["workers"] |= {"refresh": "1s"}
        monitor = Monitor(to_config(settings), clock=lambda: installation.simulation.now)
        stack.callback(monitor.close)
        exposition = Exposition()
        for moment in moments:
            installation.advance_to(moment)
            monitor.refresh_all()
            yield b"".join(_DRAWN_LINE.findall(exposition.render(monitor.evaluation())))
