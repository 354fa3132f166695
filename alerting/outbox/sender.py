"""Sends the outbox's messages to the chat. Each channel has its own sender, so a broken one delays no other."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from alerting.chat.client import ChatClient, ChatError, MessageFailed, MessageGone, MessageRefused, RateLimited
from alerting.chat.markup import Span
from alerting.outbox.pacing import Backoff, Strikes, Throttle
from alerting.outbox.queue import Backlog, ChannelRoutes, Delivery, Queue
from alerting.store.backend import StateError
from alerting.store.store import StateStore
from exporter.errors import first_line
from exporter.metrics import catalog
from exporter.metrics.metric import Sample
from exporter.settings import MINUTE

log = logging.getLogger(__name__)

POLL = 5.0
IDLE_POLL = MINUTE
STALLED_AFTER = 10 * MINUTE
UPKEEP = 5 * MINUTE
# Stay under the ten seconds that Docker gives a container to stop.
STOP_TIMEOUT = 8.0

QueueUpdate = Callable[[Queue], None]


class Sender:
    def __init__(
        self,
        store: StateStore,
        client: ChatClient,
        routes: ChannelRoutes,
        clock: Callable[[], float] = time.time,
        throttle: Throttle | None = None,
        name: str = "",
    ) -> None:
        # The name is added here, so that it is in every message, whatever template or code worded it.
        self._prefix = [Span(f"[{name}]", bold=True), Span(" ")] if name else []
        self.client = client
        self.backlog: Backlog | None = None
        self._routes = routes
        self.chat_error: str | None = None
        self.attempts = self.failures = 0
        self._store = store
        self._clock = clock
        self._throttle = throttle or Throttle(client.pace)
        self._backoff = Backoff()
        self._strikes = Strikes()
        self._unsaved_outcome: QueueUpdate | None = None
        self._wake = threading.Event()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="sender", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def deliver_if_woken(self) -> None:
        """Delivers the waiting messages if `wake` was called. For callers that do not start the sender's thread."""
        if self._wake.is_set():
            self._wake.clear()
            self.deliver_due()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()

    def join(self) -> None:
        """Waits for a request that is under way, so that its message is not sent again after a restart."""
        if self._thread.is_alive():
            self._thread.join(STOP_TIMEOUT)

    def deliver_due(self) -> None:
        """Delivers messages, within the rate limit, until none waits or one fails. Only the leader delivers."""
        if self._store.error:
            # A disk with no room for the check may still have enough to deliver what waits.
            with suppress(StateError):
                self._store.check()
        with suppress(StateError):
            self._save_outcome()
            while self._may_send() and (delivery := self._take()):
                self._unsaved_outcome = self._send(delivery)
                self._save_outcome()

    def upkeep(self) -> None:
        """Prunes the outbox, and checks the disk and the chat's token, to find a fault before a message needs them."""
        with suppress(StateError):
            with self._queue() as queue:
                queue.prune()
            self._store.check()
        if self.backlog and not self.backlog.waiting:
            try:
                self.client.check()
                self._set_error(None)
            except ChatError as error:
                self._set_error(error)

    def _loop(self) -> None:
        upkeep_at = 0.0
        while not self._stopped.is_set():
            self._wake.clear()
            try:
                self.deliver_due()
                if time.monotonic() >= upkeep_at and not self._stopped.is_set():
                    self.upkeep()
                    upkeep_at = time.monotonic() + (MINUTE / 2 if self.chat_error else UPKEEP)
            except Exception as error:
                self._set_error(ChatError(f"{type(error).__name__}: {first_line(error)}"))
            # With nothing to do it sleeps: the service wakes it when a message is waiting.
            busy = self.backlog is None or self.backlog.waiting or self._unsaved_outcome or self._store.error
            pause = POLL if busy else min(IDLE_POLL, upkeep_at - time.monotonic())
            self._wake.wait(min(pause, self._backoff.remaining(self._clock()) or pause))

    @contextmanager
    def _queue(self) -> Iterator[Queue]:
        with self._store.transaction() as state:
            queue = Queue(state, self.client.destination, self._routes)
            yield queue
            self.backlog = queue.backlog()

    def _may_send(self) -> bool:
        """Returns whether a message may be sent now, after waiting for the rate limit.

        The next message is chosen after the wait, so that a new mention can go first.
        """
        has_work = self._store.leading and self.backlog and self.backlog.waiting
        if not has_work or self._backoff.remaining(self._clock()):
            return False
        return not self._stopped.wait(self._throttle.book())

    def _take(self) -> Delivery | None:
        # The backlog is not counted here: that is done when the outcome is saved.
        with self._store.transaction() as state:
            if not self._store.leading:
                return None
            queue = Queue(state, self.client.destination, self._routes)
            if delivery := queue.take(self._strikes.failing_threads):
                return delivery
            self._strikes.failing_threads.clear()
            return queue.take(())

    def _save_outcome(self) -> None:
        """Stores the last delivery's outcome.

        If that fails, the outcome is kept in memory for the next try, so that a full disk repeats no message.
        """
        with self._queue() as queue:
            if self._unsaved_outcome:
                self._unsaved_outcome(queue)
        self._unsaved_outcome = None

    def _send(self, delivery: Delivery) -> QueueUpdate | None:
        self.attempts += 1
        try:
            message_id = self._request(delivery)
        except MessageGone as error:
            self.failures += 1
            log.info("the chat message that %r edits or replies to was deleted: %s", delivery.key, error)
            return lambda queue: queue.target_gone(delivery)
        except ChatError as error:
            self.failures += 1
            at_fault = isinstance(error, MessageFailed) and self._strikes.counts_as_refusal(delivery)
            if at_fault or isinstance(error, MessageRefused):
                log.error("the chat refused the message %r: %s", delivery.key, error)
                return lambda queue: queue.refused(delivery)
            self._backoff.failed(self._clock(), error.retry_after if isinstance(error, RateLimited) else 0)
            self._set_error(error)
            return None
        self._strikes.note_success(delivery)
        self._backoff.succeeded()
        self._set_error(None)
        return lambda queue: queue.delivered(delivery, message_id)

    def _request(self, delivery: Delivery) -> str:
        message = [*self._prefix, *delivery.message]
        try:
            if delivery.message_id is None:
                return self.client.post(message, delivery.nonce, delivery.root_id)
            self.client.edit(message, delivery.nonce, delivery.message_id)
            return delivery.message_id
        except ChatError:
            raise
        except Exception as error:
            # An unexpected answer, or a bug of ours, must not hold up the other messages.
            raise MessageFailed(f"{type(error).__name__}: {first_line(error)}") from error
        finally:
            self._throttle.finished()

    def _set_error(self, error: ChatError | None) -> None:
        reason = str(error) if error else None
        if reason and reason != self.chat_error:
            log.error("cannot deliver to the chat: %s", reason)
        elif self.chat_error and not reason:
            log.info("the chat can be reached again")
        self.chat_error = reason


def delivery_samples(senders: Sequence[Sender], now: float, *, state_readable: bool) -> list[Sample]:
    """Returns the gauges about delivery to the chat. The chat counts as up only if every channel works."""
    samples = [catalog.CHAT_UP.sample(all(sender.chat_error is None for sender in senders))]
    for sender in senders:
        samples.append(catalog.DELIVERY_ATTEMPTS.sample(sender.attempts, sender.client.destination))
        samples.append(catalog.DELIVERY_FAILURES.sample(sender.failures, sender.client.destination))
    backlogs = [sender.backlog for sender in senders if sender.backlog]
    if not state_readable or len(backlogs) < len(senders):
        return samples
    age = max([0.0, *(now - backlog.oldest_since for backlog in backlogs if backlog.oldest_since is not None)])
    return [
        *samples,
        catalog.OUTBOX_BACKLOG.sample(sum(backlog.waiting for backlog in backlogs)),
        catalog.OUTBOX_OLDEST.sample(age),
        catalog.OUTBOX_STALLED.sample(age > STALLED_AFTER),
        catalog.OUTBOX_UNDELIVERABLE.sample(sum(backlog.given_up for backlog in backlogs)),
    ]
