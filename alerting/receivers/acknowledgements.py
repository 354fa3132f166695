"""Polls PagerDuty for the alerts that somebody has acknowledged on the phone."""

import logging
import math
import threading
from collections.abc import Callable, Sequence
from functools import partial

from alerting.dispatch.alerts import acknowledge_at_receiver
from alerting.outbox.alert_queue import AlertQueue
from alerting.outbox.pacing import Backoff
from alerting.receivers.client import ReceiverError
from alerting.receivers.pagerduty import PagerDutyAnswer, PagerDutyIncidents
from alerting.routes import Receiver
from alerting.store.records import editing
from alerting.store.state import State
from alerting.store.store import StateStore
from exporter.errors import OncallError
from exporter.printable import printable
from exporter.settings import MINUTE

log = logging.getLogger(__name__)

POLL = 10.0
IDLE_CHECK = 5 * MINUTE
"""How often the API token is tested while no alert is open, so that a revoked token is found before it is needed."""
ALERTS_IN_A_POLL = 20
"""The most alerts that one poll asks about, to stay far below PagerDuty's rate limit. Further alerts take turns."""
CLOCK_SKEW = 30.0
LONGEST_NAME = 100


class AcknowledgementReader:
    def __init__(
        self, store: StateStore, receiver: Receiver, submit: Callable[[Callable[[State], None]], None]
    ) -> None:
        self.unacknowledged: Sequence[str] = ()
        """The ids of this receiver's open alerts that nobody has acknowledged.

        The service sets them after each step.
        """
        self.error: str | None = None
        self._store, self._receiver, self._submit = store, receiver, submit
        self._incidents = PagerDutyIncidents(receiver.settings)
        self._backoff, self._checked_at = Backoff(), -math.inf
        self._keys: dict[str, str | None] = {}
        """PagerDuty's `dedup_key` for each alert id, in the order in which the alerts will be polled."""
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._loop, name="acknowledgements", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def poll(self) -> None:
        now = self._store.now()
        if self._backoff.remaining(now):
            return
        unacknowledged = self.unacknowledged if self._store.leading else ()
        try:
            if unacknowledged:
                self._ask_about(unacknowledged)
            elif self.error or abs(now - self._checked_at) >= IDLE_CHECK:
                self._incidents.check()
            else:
                return
        except ReceiverError as error:
            self._backoff.failed(now, error.retry_after)
            self._set_error(str(error))
            return
        self._checked_at = now
        self._backoff.succeeded()
        self._set_error(None)

    def _ask_about(self, unacknowledged: Sequence[str]) -> None:
        self._keys = {alert_id: key for alert_id, key in self._keys.items() if alert_id in unacknowledged}
        if new := [alert_id for alert_id in unacknowledged if alert_id not in self._keys]:
            with self._store.transaction() as state:
                self._keys = {
                    each: AlertQueue(state, self._receiver.id).key_at_receiver(each) for each in new
                } | self._keys
        for alert_id in list(self._keys)[:ALERTS_IN_A_POLL]:
            self._keys[alert_id] = key = self._keys.pop(alert_id)
            if key and (answer := self._incidents.answer_to(key)):
                self._submit(partial(self._acknowledge, alert_id, answer))

    def _acknowledge(self, alert_id: str, answer: PagerDutyAnswer, state: State) -> None:
        seen = AlertQueue(state, self._receiver.id).delivered_before(alert_id, answer.at - CLOCK_SKEW)
        by = " ".join(printable(answer.by).split())[:LONGEST_NAME]
        with editing(state) as records:
            acknowledge_at_receiver(records.ledger, records.alerts, alert_id, by, answer.remark, seen)

    def _loop(self) -> None:
        while not self._stopped.is_set():
            try:
                self.poll()
            except OncallError:
                # The state database cannot be used. The store has logged why.
                pass
            except Exception as error:
                self._set_error(type(error).__name__)
            self._stopped.wait(POLL)

    def _set_error(self, error: str | None) -> None:
        if error and error != self.error:
            log.error("cannot read the acknowledgements of %s: %s", self._receiver.label, error)
        elif self.error and not error:
            log.info("the acknowledgements of %s can be read again", self._receiver.label)
        self.error = error
