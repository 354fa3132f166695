"""Rate limits and retry pauses for the senders, and the rule for giving up on a message that keeps failing."""

import threading
import time
from collections import Counter

from alerting.chat.client import Pace
from alerting.outbox.queue import Delivery
from exporter.settings import HOUR, MINUTE

LONGEST_BACKOFF = 30.0
# An absurd Retry-After must not silence the alarms for days.
LONGEST_RETRY_AFTER = HOUR
# The strikes that count as refusals. The third refusal drops the message, so it comes too late for a flaky chat.
REFUSAL_AT_STRIKES = (3, 12, 15)


class Throttle:
    """Limits the rate of requests, as a token bucket. Senders that share a throttle take turns."""

    def __init__(self, pace: Pace) -> None:
        self._interval = MINUTE / pace.per_minute
        self._credit = (pace.burst - 1) * self._interval
        self._full_at = 0.0
        self._lock = threading.Lock()

    def book(self) -> float:
        """Reserves the next request, and returns how many seconds to wait before making it."""
        with self._lock:
            now = time.monotonic()
            wait = max(0.0, self._full_at - self._credit - now)
            self._full_at = max(self._full_at, now) + self._interval
            return wait

    def finished(self) -> None:
        """Restarts the rate limit's interval when a request ends, since the server may have counted it only then."""
        with self._lock:
            self._full_at = max(self._full_at, time.monotonic() + self._interval)


class Backoff:
    """Tracks how long to pause after a failed request.

    The pause is the server's Retry-After, if it sent one. Otherwise it starts at one second and doubles with each
    failure, up to a limit.
    """

    def __init__(self) -> None:
        self._next_pause = 1.0
        self._since = self._until = 0.0

    def remaining(self, now: float) -> float:
        # If the clock is set back, end the pause instead of stretching it.
        return self._until - now if self._since <= now < self._until else 0.0

    def failed(self, now: float, retry_after: float = 0) -> None:
        self._since, self._until = now, now + (min(retry_after, LONGEST_RETRY_AFTER) or self._next_pause)
        self._next_pause = min(2 * self._next_pause, LONGEST_BACKOFF)

    def succeeded(self) -> None:
        self._next_pause = 1.0


class Strikes:
    """Detects a message that the chat always fails on, as opposed to a chat that is down for all messages.

    A message gets a strike when it fails, a message of another thread is delivered, and then it fails again.
    """

    def __init__(self) -> None:
        self.failing_threads: set[str] = set()
        """The chat threads whose last delivery failed. They are skipped, so that other threads get a turn."""
        self._overtaken: set[str] = set()
        self._strikes: Counter[str] = Counter()

    def counts_as_refusal(self, failed: Delivery) -> bool:
        """Records a failed delivery, and returns whether to treat the failure as the chat's refusal of that message."""
        self.failing_threads.add(failed.thread)
        if failed.thread not in self._overtaken:
            return False
        self._overtaken.remove(failed.thread)
        self._strikes[failed.key] += 1
        return self._strikes[failed.key] in REFUSAL_AT_STRIKES

    def note_success(self, delivered: Delivery) -> None:
        self._overtaken = (self._overtaken | self.failing_threads) - {delivered.thread}
        self._strikes.pop(delivered.key, None)
        self.failing_threads.clear()
