"""The checks of `doctor --offline`. They read only the config and the files that it names, and connect to nothing."""

from collections.abc import Iterator
from contextlib import closing

from airflow_oncall.config import Config
from airflow_oncall.doctor.findings import Finding, Level
from airflow_oncall.doctor.notifications import check_for_missing_rota, check_keeper
from alerting.receivers.client import connect
from alerting.routes import Routes
from alerting.templates.renderer import Renderer
from exporter.errors import ConfigError, OncallError


def check_offline(config: Config) -> Iterator[Finding]:
    config.require_airflow()
    yield Finding(Level.OK, "config", "every key and value is valid, and every secret's file can be read")
    yield from check_for_missing_rota(config)
    with closing(Routes(config)) as routes:
        yield from _check_rota_files(routes)
        yield from _check_handles(routes)
        yield from _check_receiver_settings(routes)
    if config.chat and config.chat.templates_dir:
        try:
            Renderer(config.timezone, config.chat.templates_dir)
            yield Finding(Level.OK, "chat", "the templates in chat.templates_dir can be parsed")
        except OncallError as error:
            yield Finding(Level.FAIL, "chat", str(error))
    yield Finding(Level.OFF, "servers", "no address, password or token was tried; run `doctor` without --offline")


def _check_rota_files(routes: Routes) -> Iterator[Finding]:
    for keeper in routes.rotas.values():
        if keeper.is_a_file:
            keeper.refresh(save=False)
            yield check_keeper(keeper)
        else:
            yield Finding(Level.OFF, "rota", f"the {keeper.name} is not in a file, so it was not read")


def _check_handles(routes: Routes) -> Iterator[Finding]:
    """Checks that each person in a rota that has been read has a handle of the form that the chat can mention."""
    for keeper, chat in routes.rotas_in_channels():
        try:
            chat.check_handles({person.handle for person in keeper.rota.people()} if keeper.rota else ())
        except ConfigError as error:
            yield Finding(Level.FAIL, "mentions", str(error))


def _check_receiver_settings(routes: Routes) -> Iterator[Finding]:
    for receiver in routes.receivers.values():
        try:
            connect(receiver)
            yield Finding(Level.OK, "receivers", f"{receiver.label}: its settings are valid")
        except OncallError as error:
            yield Finding(Level.FAIL, "receivers", f"{receiver.label}: {error}", "see docs/paging.md")
