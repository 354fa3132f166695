"""Delivers alerts to the receivers. Each receiver has its own thread, so one that is down delays no other."""

import logging
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from alerting.dispatch.alerts import Alert
from alerting.outbox.alert_queue import AlertBacklog, AlertDelivery, AlertQueue
from alerting.outbox.pacing import Backoff, Throttle
from alerting.outbox.sender import IDLE_POLL, POLL, STOP_TIMEOUT
from alerting.receivers.acknowledgements import AcknowledgementReader
from alerting.receivers.client import AlertRefused, ReceiverClient, ReceiverError, connect
from alerting.routes import Receiver, Routes
from alerting.store.backend import StateError
from alerting.store.state import State
from alerting.store.store import StateStore
from exporter.metrics import catalog
from exporter.metrics.metric import Sample

log = logging.getLogger(__name__)


class AlertSender:
    def __init__(self, store: StateStore, receiver: Receiver, client: ReceiverClient) -> None:
        self.receiver = receiver
        self.backlog: AlertBacklog | None = None
        self.attempts = self.failures = 0
        self._store, self._client = store, client
        self._throttle, self._backoff = Throttle(client.pace), Backoff()
        self._error: str | None = None
        self._failing_alerts: set[str] = set()
        """The alerts whose last delivery failed. Others go first, in case the message itself is the cause."""
        self._unsaved_outcome: Callable[[AlertQueue], None] | None = None
        self._wake, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._loop, name="alert sender", daemon=True)

    @property
    def works(self) -> bool:
        """False if the receiver is refusing messages, or if a delivery failed and messages are still waiting."""
        backlog = self.backlog
        return backlog is None or not (backlog.refusing or (backlog.waiting and self._error))

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()

    def join(self, timeout: float) -> None:
        if self._thread.is_alive():
            self._thread.join(timeout)

    def deliver_due(self) -> None:
        """Delivers messages, within the rate limit, until none waits or one fails. Only the leader delivers."""
        with suppress(StateError):
            self._save_outcome()
            while self._may_send() and (delivery := self._take()):
                self._unsaved_outcome = self._send(delivery)
                self._save_outcome()

    def _loop(self) -> None:
        while not self._stopped.is_set():
            self._wake.clear()
            try:
                self.deliver_due()
            except Exception as error:
                log.exception("cannot deliver to %s", self.receiver.label)
                self._error = type(error).__name__
            pause = POLL if self.backlog is None or self.backlog.waiting or self._unsaved_outcome else IDLE_POLL
            self._wake.wait(min(pause, self._backoff.remaining(self._store.now()) or pause))

    @contextmanager
    def _queue(self) -> Iterator[AlertQueue]:
        with self._store.transaction() as state:
            queue = AlertQueue(state, self.receiver.id)
            yield queue
            self.backlog = queue.backlog()

    def _may_send(self) -> bool:
        has_work = self._store.leading and self.backlog and self.backlog.waiting
        if not has_work or self._backoff.remaining(self._store.now()):
            return False
        return not self._stopped.wait(self._throttle.book())

    def _take(self) -> AlertDelivery | None:
        with self._queue() as queue:
            if not self._store.leading:
                return None
            if delivery := queue.take(self._failing_alerts):
                return delivery
            self._failing_alerts.clear()
            return queue.take(())

    def _save_outcome(self) -> None:
        """Stores the last delivery's outcome.

        If that fails, the outcome is kept in memory for the next try, so that a full disk repeats no message.
        """
        with self._queue() as queue:
            if self._unsaved_outcome:
                self._unsaved_outcome(queue)
        self._unsaved_outcome = None

    def _send(self, delivery: AlertDelivery) -> Callable[[AlertQueue], None] | None:
        self.attempts += 1
        try:
            self._client.send(delivery.text)
        except AlertRefused as error:
            self.failures += 1
            log.error("%s refused a message about the alert %s: %s", self.receiver.label, delivery.text.key, error)
            return lambda queue: queue.refused(delivery.key)
        except Exception as error:
            self.failures += 1
            # Only the type of an unforeseen error is shown, since its text may quote the address.
            known = error if isinstance(error, ReceiverError) else ReceiverError(type(error).__name__)
            self._failing_alerts.add(delivery.alert)
            self._backoff.failed(self._store.now(), known.retry_after)
            self._set_error(str(known))
            return None
        finally:
            self._throttle.finished()
        self._failing_alerts.clear()
        self._backoff.succeeded()
        self._set_error(None)
        return lambda queue: queue.delivered(delivery.key)

    def _set_error(self, error: str | None) -> None:
        if error and error != self._error:
            log.error("cannot deliver to %s: %s", self.receiver.label, error)
        elif self._error and not error:
            log.info("%s can be reached again", self.receiver.label)
        self._error = error


class AlertSenders:
    """Runs a sender for each receiver, and polls for acknowledgements at each that has a PagerDuty `api_token`."""

    def __init__(self, store: StateStore, routes: Routes, submit: Callable[[Callable[[State], None]], None]) -> None:
        self._store, self._routes = store, routes
        receivers = routes.receivers.values()
        self.senders = {each.id: AlertSender(store, each, connect(each)) for each in receivers}
        self.readers = {
            each.id: AcknowledgementReader(store, each, submit) for each in receivers if each.settings.api_token
        }

    def start(self) -> None:
        for sender in self.senders.values():
            sender.start()
        for reader in self.readers.values():
            reader.start()

    def stop(self) -> None:
        for sender in self.senders.values():
            sender.stop()
        for reader in self.readers.values():
            reader.stop()

    def join(self) -> None:
        """Waits for the requests that are under way, so that they are not repeated after a restart."""
        for sender in self.senders.values():
            sender.join(STOP_TIMEOUT / len(self.senders))

    def follow(self, alerts: Mapping[str, Alert], *, has_work: bool) -> None:
        """Wakes the senders if `has_work`, and gives each acknowledgement reader the open alerts to poll for."""
        for sender in self.senders.values() if has_work else ():
            sender.wake()
        for receiver_id, reader in self.readers.items():
            reader.unacknowledged = [
                each.id for each in alerts.values() if each.receiver == receiver_id and not each.acknowledged
            ]

    @property
    def with_readable_acknowledgements(self) -> frozenset[str]:
        """The ids of the receivers whose acknowledgements are being read."""
        return frozenset(receiver_id for receiver_id, reader in self.readers.items() if reader.error is None)

    @property
    def can_page(self) -> bool:
        """True if every PagerDuty and webhook receiver is working.

        An Apprise receiver must be working too if its route has no chat, PagerDuty or webhook.
        """
        return all(
            self.senders[receiver.id].works
            for route in self._routes
            for receiver in route.receivers
            if receiver.settings.wakes or not (route.chat or route.has_pager)
        )

    def samples(self, now: float) -> Iterator[Sample]:
        for receiver_id, sender in self.senders.items():
            label, backlog, reader = sender.receiver.label, sender.backlog, self.readers.get(receiver_id)
            yield catalog.DELIVERY_ATTEMPTS.sample(sender.attempts, label)
            yield catalog.DELIVERY_FAILURES.sample(sender.failures, label)
            if backlog and self._store.error is None:
                yield catalog.RECEIVER_UP.sample(sender.works and not (reader and reader.error), label)
                yield catalog.RECEIVER_BACKLOG.sample(backlog.waiting, label)
                yield catalog.RECEIVER_OLDEST.sample(max(0.0, now - (backlog.oldest_since or now)), label)
