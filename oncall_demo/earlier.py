"""Runs the alerting service over the hours before the demo starts, so that the demo begins with open chat threads."""

import io
import time
from contextlib import redirect_stdout
from dataclasses import dataclass

from sqlalchemy import select

from airflow_oncall.config import Config
from alerting.chat.markup import parse
from alerting.review.attendance import ABSENT_AFTER, note_attendance
from alerting.routes import Routes
from alerting.service import AlertingService
from alerting.store.records import load
from alerting.store.state import State
from alerting.store.tables import OutboxMessage
from exporter.monitor import Monitor
from oncall_demo import people
from oncall_demo.simulator.installation import Installation
from oncall_demo.world.specs import MINUTE

MINUTES_AGO = (210, 120, 55, 49, 18, 0)
"""The moments to replay, in minutes before the start. Each is slow, so they are few, and placed where faults begin."""
_ACKNOWLEDGED = ("etl_payments", "workers", "erp_ledger")
_ACKNOWLEDGED_AFTER = 4 * MINUTE
_MOST_STEPS = 100


@dataclass
class RewoundClock:
    """A clock that returns the Unix time in `past`, or the real time while `past` is None."""

    past: float | None = None

    def __call__(self) -> float:
        return time.time() if self.past is None else self.past


def replay(installation: Installation, monitor: Monitor, clock: RewoundClock, config: Config, until: float) -> None:
    """Runs the simulation, the monitor and the alerting at a few moments in the hours before `until`.

    Simulated people silence one DAG and acknowledge a few incidents. Nothing is printed. `clock` must be the monitor's
    clock.
    """
    routes = Routes(config)
    alerting = AlertingService(
        config, routes, secrets=(), evaluation=monitor.evaluation, prompt_refresh=lambda: None, clock=clock
    )
    try:
        moments = [until - minutes * MINUTE for minutes in MINUTES_AGO]
        with alerting.store.transaction() as state:
            reason = "the CRM is being migrated"
            people.silence("crm_sync", "team-growth", reason, State(state.session, moments[1]))
        for moment, following in zip(moments, [*moments[1:], until], strict=True):
            clock.past = moment
            installation.advance_to(moment)
            monitor.refresh_all()
            _step(alerting)
            with alerting.store.transaction() as state:
                if moment + _ACKNOWLEDGED_AFTER < following:
                    people.acknowledge_as_on_duty(
                        _ACKNOWLEDGED, routes.top, State(state.session, moment + _ACKNOWLEDGED_AFTER)
                    )
                # Record the service as running between the steps, or the gap would count as an outage.
                for between in range(int(moment), int(following), int(ABSENT_AFTER) - MINUTE):
                    note_attendance(State(state.session, between))
    finally:
        clock.past = None
        alerting.stop()


def _step(alerting: AlertingService) -> None:
    """Runs the alerting service until it has nothing pending, and delivers its chat messages without printing them.

    The simulated clock is stopped, so this waits in real time for the threads that read task logs.
    """
    for _ in range(_MOST_STEPS):
        if not alerting.step():
            break
        time.sleep(0.02)
    with redirect_stdout(io.StringIO()):
        for sender in alerting.senders.values():
            sender.deliver_due()


def show_thread(alerting: AlertingService, subject: str) -> None:
    """Prints the messages posted so far in the chat thread about `subject`, such as a DAG's id."""
    with alerting.store.transaction() as state:
        records = load(state)
        incidents, threads = records.ledger.incidents, records.threads.values()
        ids = [each.id for each in threads if each.lead and incidents[each.lead.incident_id].subject == subject]
        query = select(OutboxMessage.text).where(OutboxMessage.thread.in_(ids)).order_by(OutboxMessage.id)
        texts = state.session.scalars(query).all()
    (sender,) = alerting.senders.values()
    root_id = None
    for text in texts:
        message_id = sender.client.post(parse(text), "", root_id)
        root_id = root_id or message_id
