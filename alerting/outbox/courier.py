"""Carries the outbox's messages to the chat."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from alerting.chat.client import ChatClient, ChatError, MessageFailed, MessageGone, MessageRefused, RateLimited
from alerting.outbox.pacing import Backoff, Throttle
from alerting.outbox.queue import Backlog, Delivery, Queue
from alerting.outbox.suspects import Suspects
from alerting.state.store import StateError, StateStore
from exporter.errors import first_line
from exporter.metrics import catalog
from exporter.metrics.metric import Sample
from exporter.settings import MINUTE

log = logging.getLogger(__name__)

POLL = 5.0
UPKEEP = 5 * MINUTE
STALLED_AFTER = 10 * MINUTE
# Below the ten seconds after which Docker kills a container.
STOP_TIMEOUT = 8.0

Outcome = Callable[[Queue], None]


class Courier:
    def __init__(self, store: StateStore, client: ChatClient, clock: Callable[[], float] = time.time) -> None:
        self.chat_error: str | None = None
        self._store = store
        self._client = client
        self._clock = clock
        self._throttle = Throttle(client.pace)
        self._backoff = Backoff()
        self._suspects = Suspects()
        self._backlog: Backlog | None = None
        self._unrecorded: Outcome | None = None
        self._wake = threading.Event()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._loop, name="courier", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self) -> None:
        """Lets a request that is under way finish, so that it is not repeated after a restart."""
        self._stopped.set()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join(STOP_TIMEOUT)

    def deliver_due(self) -> None:
        """Delivers, at the service's pace, until nothing waits or something fails. Faults show in `samples`."""
        if self._store.error:
            # A disk with no room for the check may still have enough to deliver what waits.
            with suppress(StateError):
                self._store.check()
        with suppress(StateError):
            self._record()
            with self._store.turn_to_deliver(POLL) as ours:
                while ours and self._may_send() and (delivery := self._take()):
                    self._unrecorded = self._send(delivery)
                    self._record()

    def samples(self, *, announcing: bool = True) -> list[Sample]:
        samples = [
            catalog.CHAT_UP.sample(int(self.chat_error is None)),
            catalog.STATE_UP.sample(int(announcing and self._store.error is None)),
        ]
        if (backlog := self._backlog) is None or self._store.error:
            return samples
        age = 0.0 if backlog.oldest_since is None else max(0.0, self._clock() - backlog.oldest_since)
        return [
            *samples,
            catalog.OUTBOX_BACKLOG.sample(backlog.waiting),
            catalog.OUTBOX_OLDEST.sample(age),
            catalog.OUTBOX_STALLED.sample(int(age > STALLED_AFTER)),
            catalog.OUTBOX_UNDELIVERABLE.sample(backlog.given_up),
        ]

    def upkeep(self) -> None:
        """Prunes the outbox, and finds a full disk or a revoked token before a message needs them."""
        with suppress(StateError):
            with self._queue() as queue:
                queue.prune()
            self._store.check()
        if self._backlog and not self._backlog.waiting:
            try:
                self._client.check()
                self._note(None)
            except ChatError as error:
                self._note(error)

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
                self._note(ChatError(f"{type(error).__name__}: {first_line(error)}"))
            self._wake.wait(min(POLL, self._backoff.remaining(self._clock()) or POLL))

    @contextmanager
    def _queue(self) -> Iterator[Queue]:
        with self._store.transaction() as state:
            queue = Queue(state, self._client.destination)
            yield queue
            self._backlog = queue.backlog()

    def _may_send(self) -> bool:
        """Waits before a message is chosen, so that a mention which arrives meanwhile goes first."""
        if not (self._backlog and self._backlog.waiting) or self._backoff.remaining(self._clock()):
            return False
        return not self._stopped.wait(self._throttle.delay())

    def _take(self) -> Delivery | None:
        with self._queue() as queue:
            if delivery := queue.take(self._suspects.threads):
                return delivery
            self._suspects.threads.clear()
            return queue.take(())

    def _record(self) -> None:
        """An outcome that cannot be written is kept for the next pass, so that a full disk repeats no message."""
        with self._queue() as queue:
            if self._unrecorded:
                self._unrecorded(queue)
        self._unrecorded = None

    def _send(self, delivery: Delivery) -> Outcome | None:
        try:
            message_id = self._request(delivery)
        except MessageGone as error:
            log.info("what %r refers to is gone: %s", delivery.key, error)
            return lambda queue: queue.target_gone(delivery)
        except ChatError as error:
            convicted = isinstance(error, MessageFailed) and self._suspects.convicts(delivery)
            if convicted or isinstance(error, MessageRefused):
                log.error("the chat does not take %r: %s", delivery.key, error)
                return lambda queue: queue.refused(delivery)
            self._backoff.failed(self._clock(), error.retry_after if isinstance(error, RateLimited) else 0)
            self._note(error)
            return None
        self._suspects.clear(delivery)
        self._backoff.succeeded()
        self._note(None)
        return lambda queue: queue.delivered(delivery, message_id)

    def _request(self, delivery: Delivery) -> str:
        try:
            if delivery.message_id is None:
                return self._client.post(delivery.message, delivery.nonce, delivery.root_id)
            self._client.edit(delivery.message, delivery.nonce, delivery.message_id)
            return delivery.message_id
        except ChatError:
            raise
        except Exception as error:
            # An answer of an unforeseen shape, or a fault of ours, must not hold up the other messages.
            raise MessageFailed(f"{type(error).__name__}: {first_line(error)}") from error
        finally:
            self._throttle.spend()

    def _note(self, error: ChatError | None) -> None:
        reason = str(error) if error else None
        if reason and reason != self.chat_error:
            log.error("cannot deliver to the chat: %s", reason)
        elif self.chat_error and not reason:
            log.info("the chat can be reached again")
        self.chat_error = reason
