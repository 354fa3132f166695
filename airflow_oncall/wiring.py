"""Builds the program's parts from the config."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from airflow_oncall.config import Config
from alerting.incidents.answers import Answers
from alerting.routes import Routes
from alerting.service import AlertingService
from alerting.store.backend import StateError
from alerting.store.store import StateStore
from exporter.evaluation import Evaluation
from exporter.monitor import Monitor


def build(
    config: Config, clock: Callable[[], float] | None = None, *, read_only: bool = False
) -> tuple[Monitor, AlertingService]:
    """Makes no request. `clock` is the sources'."""
    routes = Routes(config)
    monitor = Monitor(config, clock, read_only=read_only, rota_faults=routes.rota_faults)
    alerting = AlertingService(
        config, routes, secrets=config.secrets(), snapshot=monitor.evaluation, prompt_refresh=monitor.airflow.prompt
    )
    return monitor, alerting


def read_once(config: Config) -> Evaluation:
    """Writes nothing."""
    with (
        closing(Routes(config)) as routes,
        closing(Monitor(config, read_only=True, rota_faults=routes.rota_faults)) as monitor,
    ):
        routes.refresh_rotas(save=False)
        routes.check_members(time.time())
        monitor.refresh_all()
        return monitor.evaluation()


@contextmanager
def open_store(config: Config) -> Iterator[StateStore]:
    with closing(StateStore(config.state_dir, url=config.state_url)) as store:
        yield store


def read_answers(config: Config) -> Answers:
    """Writes nothing. To one who may not read the state, all looks unanswered, which hides no problem."""
    with suppress(StateError), open_store(config) as store, store.reading() as state:
        return Answers.read(config, state)
    return Answers(config)
