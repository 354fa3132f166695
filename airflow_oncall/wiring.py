"""Builds the monitor, the alerting service and the state store from the config, for `serve` and other commands."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from airflow_oncall.config import Config
from alerting.overview import Overview
from alerting.routes import Routes
from alerting.service import AlertingService
from alerting.store.backend import StateError
from alerting.store.store import StateStore
from exporter.evaluation import Evaluation
from exporter.monitor import Monitor


def build(
    config: Config, clock: Callable[[], float] | None = None, *, read_only: bool = False
) -> tuple[Monitor, AlertingService]:
    """Builds the monitor, which reads Airflow and finds problems, and the alerting service, which notifies people.

    Neither is started, and no request is made. Only the monitor uses `clock`.
    """
    routes = Routes(config)

    def dismissed() -> frozenset[tuple[str, str]]:
        return alerting.dismissed_runs()

    monitor = Monitor(config, clock, read_only=read_only, rota_faults=routes.rota_faults, dismissed=dismissed)
    alerting = AlertingService(
        config,
        routes,
        secrets=config.secrets(),
        evaluation=monitor.evaluation,
        prompt_refresh=monitor.airflow.refresh_soon,
    )
    return monitor, alerting


def read_once(config: Config) -> Evaluation:
    return read_with_overview(config)[0]


def read_with_overview(config: Config) -> tuple[Evaluation, Overview]:
    """Reads Airflow, the other data sources and the state database once, and writes nothing.

    Returns the current problems, and an overview of who was paged and what is silenced.
    """
    with closing(Routes(config)) as routes:
        overview = read_overview(config, routes)
        monitor = Monitor(
            config, read_only=True, rota_faults=routes.rota_faults, dismissed=lambda: overview.records.dismissed
        )
        with closing(monitor):
            routes.refresh_rotas(save=False)
            routes.check_members(time.time())
            monitor.refresh_all()
            return monitor.evaluation(), overview


@contextmanager
def open_store(config: Config) -> Iterator[StateStore]:
    with closing(StateStore(config.state_dir, url=config.state_url)) as store:
        yield store


def read_overview(config: Config, routes: Routes) -> Overview:
    """Reads from the state database who was paged and what is silenced.

    If the database cannot be read, nothing counts as paged or acknowledged.
    """
    with suppress(StateError), open_store(config) as store, store.reading() as state:
        return Overview.read(config, routes, state)
    return Overview(config, routes)
