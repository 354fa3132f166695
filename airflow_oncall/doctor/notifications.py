"""Whether anybody would be told: the rota, the chat and Grafana."""

import time
from collections.abc import Iterator
from contextlib import closing

from airflow_oncall.config import Config
from airflow_oncall.doctor.findings import Finding, Level, attempt
from airflow_oncall.wiring import open_store
from alerting.chat import connect
from alerting.rota.keeper import RotaKeeper
from exporter.errors import ConfigError


def check_rota(config: Config) -> Iterator[Finding]:
    if config.rota is None:
        yield Finding(Level.WARN if config.chat else Level.OFF, "rota", "not configured, so nobody is mentioned")
        return
    with closing(RotaKeeper(config.rota, config.airflow, config.timezone, config.state_dir)) as keeper:
        keeper.refresh(save=False)
    if keeper.error or keeper.rota is None:
        yield Finding(
            Level.FAIL, "rota", str(keeper.error), "docs/rota.md has the format, and the grant for a Variable"
        )
        return
    if person := keeper.on_duty(time.time()):
        yield Finding(Level.OK, "rota", f"{person.name} is on duty")
    else:
        yield Finding(Level.WARN, "rota", "nobody is on duty now", "add a shift, or a fallback")
    try:
        if config.chat:
            config.chat.check_handles(person.handle for person in keeper.rota.people())
    except ConfigError as error:
        yield Finding(Level.FAIL, "mentions", str(error))


def check_chat(config: Config) -> Iterator[Finding]:
    if config.chat is None:
        yield Finding(Level.OFF, "chat", "not configured, so only Grafana's rules notify")
        return
    yield attempt("chat", connect(config.chat).check, "check chat.token and chat.channel, and invite the bot to it")
    with open_store(config) as store:
        yield attempt("state", store.check, "set state_dir to a folder that this user can write to, or check state_url")


def check_grafana(config: Config) -> Iterator[Finding]:
    if config.grafana.url is None:
        yield Finding(Level.OFF, "grafana", "grafana.url is not set, so its datasource and watchdog go unchecked")
        return
    # Here, to keep grafanalib out of the running service.
    from airflow_oncall.grafana.checks import check_datasource, check_watchdog_is_heard

    yield attempt("datasource", lambda: check_datasource(config.grafana))
    yield attempt("watchdog", lambda: check_watchdog_is_heard(config.grafana))
