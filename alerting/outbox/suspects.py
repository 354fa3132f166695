"""Tells a message that always makes the service fail from a service that fails for every message."""

from collections import Counter

from alerting.outbox.queue import Delivery

# The third refusal ends a message; it comes so late that a service which merely fails often loses none.
REFUSAL_AT_STRIKES = (3, 12, 15)


class Suspects:
    """A message earns a strike when it fails, another gets through, and it fails again."""

    def __init__(self) -> None:
        self.threads: set[str] = set()
        """These let the others have a turn."""
        self._outlived: set[str] = set()
        self._strikes: Counter[str] = Counter()

    def convicts(self, failed: Delivery) -> bool:
        """Notes a failure, and says whether to treat it as a refusal."""
        self.threads.add(failed.thread)
        if failed.thread not in self._outlived:
            return False
        self._outlived.remove(failed.thread)
        self._strikes[failed.key] += 1
        return self._strikes[failed.key] in REFUSAL_AT_STRIKES

    def clear(self, delivered: Delivery) -> None:
        self._outlived = (self._outlived | self.threads) - {delivered.thread}
        self._strikes.pop(delivered.key, None)
        self.threads.clear()
