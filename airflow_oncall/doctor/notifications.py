"""Checks that somebody would be notified of a fault: the rota, the chat and Grafana's contact points."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

from airflow_oncall.config import Config
from airflow_oncall.doctor.channel import check_channel, check_mentions
from airflow_oncall.doctor.findings import Finding, Level, attempt
from airflow_oncall.wiring import open_store
from alerting.chat.listeners.listener import Cursors
from alerting.listening.poller import read_cursors
from alerting.review.attendance import ABSENT_AFTER, read_attendance
from alerting.rota.keeper import RotaKeeper
from alerting.routes import Routes
from exporter.errors import OncallError
from exporter.settings import DAY
from exporter.words import some_of

_DAYS_AHEAD = 28


def check_for_missing_rota(config: Config) -> Iterator[Finding]:
    if config.rota is None:
        whom = "only routes with a rota of their own mention anybody" if config.routes else "nobody is mentioned"
        yield Finding(
            Level.WARN if config.chat and not any(each.wakes for each in config.receivers) else Level.OFF,
            "rota",
            f"not configured, so {whom}",
        )


def check_rota(config: Config) -> Iterator[Finding]:
    yield from check_for_missing_rota(config)
    with closing(Routes(config)) as routes:
        routes.refresh_rotas(save=False)
    for keeper in routes.rotas.values():
        yield check_keeper(keeper)
        yield from _left_out_events(keeper)
    for keeper, chat in routes.rotas_in_channels():
        if keeper.rota and not keeper.error:
            yield from check_mentions(chat, keeper.rota)


def check_keeper(keeper: RotaKeeper) -> Finding:
    which = "" if keeper.name == "rota" else f" ({keeper.name})"
    if keeper.error or keeper.rota is None:
        remedy = "see docs/teams.md for the format, and for the grant that a rota in a Variable needs"
        return Finding(Level.FAIL, "rota", f"{keeper.error}{which}", remedy)
    if person := keeper.on_duty(time.time()):
        return Finding(Level.OK, "rota", f"{person.name} is on duty{which}")
    return Finding(Level.WARN, "rota", f"nobody is on duty now{which}", "add a shift or a fallback person to the rota")


def _left_out_events(keeper: RotaKeeper) -> Iterator[Finding]:
    if keeper.rota is None:
        return
    now = time.time()
    reasons = (f"{each.title!r} ({each.reason})" for each in keeper.rota.left_out(now, now + _DAYS_AHEAD * DAY))
    if events := [*dict.fromkeys(reasons), *keeper.rota.unreadable_events(now)]:
        text = f"the {keeper.name} leaves out these events of the next {_DAYS_AHEAD} days: {some_of(events, 10, '; ')}"
        yield Finding(
            Level.WARN, "rota", text, "if one is a shift, title it `On call: NAME` and list NAME in rota.people"
        )


def check_chat(config: Config) -> Iterator[Finding]:
    if config.chat is None:
        others = "the receivers and Grafana's rules" if config.notifies else "Grafana's rules"
        yield Finding(Level.OFF, "chat", f"not configured, so only {others} notify")
    if not config.notifies:
        return
    cursors = _cursors_of_running_service(config)
    with closing(Routes(config)) as routes:
        for channel in routes.channels:
            if channel.chat:
                yield from check_channel(channel.chat, channel.name, cursors)
    with open_store(config) as store:
        yield attempt("state", store.check, "set state_dir to a folder that this user can write to, or check state_url")


def _cursors_of_running_service(config: Config) -> Cursors | None:
    # Ignore errors here: `check_chat` reports a state database that cannot be read.
    with suppress(OncallError), open_store(config) as store, store.reading() as state:
        if state and (attendance := read_attendance(state)) and state.now - attendance.last <= ABSENT_AFTER:
            return read_cursors(state)
    return None


def check_grafana(config: Config) -> Iterator[Finding]:
    if config.grafana.url is None:
        yield Finding(
            Level.OFF,
            "grafana",
            "grafana.url is not set, so Grafana's datasource and its alert for a dead exporter are not checked",
        )
        return
    # Imported here, to keep grafanalib out of the running service.
    from airflow_oncall.grafana.checks import UnconfirmedError, check_datasource, check_watchdog_notifies

    yield attempt("datasource", lambda: check_datasource(config.grafana))
    try:
        yield Finding(Level.OK, "watchdog", check_watchdog_notifies(config.grafana))
    except OncallError as error:
        yield Finding(Level.WARN if isinstance(error, UnconfirmedError) else Level.FAIL, "watchdog", str(error))
