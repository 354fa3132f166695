"""Checks PagerDuty and the other receivers without paging, and sends them a test page when asked to."""

import time
from collections.abc import Iterator
from contextlib import closing
from uuid import uuid4

from airflow_oncall.config import Config
from airflow_oncall.doctor.findings import Finding, Level
from alerting.dispatch.alerts import Action
from alerting.receivers.alert_text import AlertText, source_of, titled
from alerting.receivers.client import ReceiverClient, connect
from alerting.receivers.pagerduty import PagerDutyIncidents
from alerting.routes import Receiver, Routes
from exporter.errors import ConfigError, OncallError

RINGS_FOR = 20
"""How many seconds a test page stays open. A page that is resolved at once may never reach the phone."""
_REMEDY = "see docs/paging.md"


def check_receivers(config: Config) -> Iterator[Finding]:
    with closing(Routes(config)) as routes:
        for receiver in routes.receivers.values():
            yield from _check(receiver)
        silent = [route.label for route in routes if not (route.chat or route.has_pager)]
    if not routes.receivers:
        yield Finding(Level.OFF, "receivers", "not configured")
    elif silent and config.grafana.notify == "monitoring":
        text = (
            f"nobody is paged on route {', '.join(silent)}: it has no pager, and grafana.notify mutes the problem rules"
        )
        yield Finding(Level.WARN, "receivers", text, "add PagerDuty or a webhook there, or remove grafana.notify")
    elif silent and any(route.has_pager for route in routes):
        text = f"route {', '.join(silent)} has no pager, so the alert rules notify of problems on every route"
        yield Finding(Level.WARN, "receivers", text, "give every route PagerDuty or a webhook, to be paged only once")
    if config.heartbeat_url:
        yield Finding(
            Level.OK, "heartbeat", "heartbeat_url is set but not tested; check that it gets calls once `serve` runs"
        )


def _check(receiver: Receiver) -> Iterator[Finding]:
    try:
        yield _finding(Level.OK, receiver, connect(receiver).check())
        if receiver.settings.api_token:
            yield _finding(Level.OK, receiver, PagerDutyIncidents(receiver.settings).check())
        elif receiver.settings.kind == "pagerduty":
            yield _finding(
                Level.OFF, receiver, "no api_token, so an acknowledgement on the phone is not seen by airflow-oncall"
            )
    except OncallError as error:
        yield _finding(Level.FAIL, receiver, str(error), _REMEDY)


def send_test_page(config: Config) -> Iterator[Finding]:
    """Sends a test page to every receiver, such as PagerDuty, then resolves it, and yields each step's result.

    The page is sent at once, even if the receiver has a delay (`after`) or its route pages only at certain hours.
    Nothing is written to the state database.
    """
    with closing(Routes(config)) as routes:
        receivers = list(routes.receivers.values())
    if not receivers:
        raise ConfigError("there are no `receivers` in the config, so a test page has nowhere to go")
    page, paged = _test_page(config), list[tuple[Receiver, ReceiverClient]]()
    try:
        for receiver in receivers:
            try:
                client = connect(receiver)
                client.send(page)
            except OncallError as error:
                yield _finding(Level.FAIL, receiver, str(error), _REMEDY)
                continue
            paged.append((receiver, client))
            yield _finding(Level.OK, receiver, "it has accepted the test page")
        if any(receiver.settings.wakes for receiver, _ in paged):
            yield Finding(Level.OK, "receivers", f"the test page will be resolved in {RINGS_FOR} s")
            time.sleep(RINGS_FOR)
    finally:
        # Resolve the test pages even after Ctrl-C.
        ending = {
            "action": Action.RESOLVE,
            "closed": time.time(),
            "summary": titled(config.name, "TEST: the test page is resolved"),
        }
        resolved = [_resolve(receiver, client, page.model_copy(update=ending)) for receiver, client in paged]
    yield from resolved


def _test_page(config: Config) -> AlertText:
    source = source_of(config.name)
    return AlertText(
        action=Action.TRIGGER,
        key=f"{source}/test-{uuid4()}",
        summary=titled(config.name, "TEST: a test page from airflow-oncall. Nothing is wrong"),
        source=source,
        opened=time.time(),
        labels={"alertname": "AirflowOncallTest"} | ({"name": config.name} if config.name else {}),
        details={"reason": "Somebody ran: airflow-oncall doctor --test-page"},
        links={"All problems": config.public_url} if config.public_url else {},
        public_url=config.public_url or "",
    )


def _resolve(receiver: Receiver, client: ReceiverClient, text: AlertText) -> Finding:
    try:
        client.send(text)
    except OncallError as error:
        return _finding(Level.FAIL, receiver, f"the test page is still open: {error}", "resolve it by hand")
    return _finding(Level.OK, receiver, "the test page is resolved")


def _finding(level: Level, receiver: Receiver, text: str, remedy: str = "") -> Finding:
    return Finding(level, "receivers", f"{receiver.label}: {text}", remedy)
