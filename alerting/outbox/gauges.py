"""How delivery is going, over all channels: the worst one speaks for them."""

from collections.abc import Sequence

from alerting.outbox.courier import Courier
from exporter.metrics import catalog
from exporter.metrics.metric import Sample
from exporter.settings import MINUTE

STALLED_AFTER = 10 * MINUTE


def delivery_samples(couriers: Sequence[Courier], now: float, *, state_readable: bool) -> list[Sample]:
    samples = [catalog.CHAT_UP.sample(all(courier.chat_error is None for courier in couriers))]
    for courier in couriers:
        samples.append(catalog.DELIVERY_ATTEMPTS.sample(courier.attempts, courier.client.destination))
        samples.append(catalog.DELIVERY_FAILURES.sample(courier.failures, courier.client.destination))
    backlogs = [courier.backlog for courier in couriers if courier.backlog]
    if not state_readable or len(backlogs) < len(couriers):
        return samples
    age = max([0.0, *(now - backlog.oldest_since for backlog in backlogs if backlog.oldest_since is not None)])
    return [
        *samples,
        catalog.OUTBOX_BACKLOG.sample(sum(backlog.waiting for backlog in backlogs)),
        catalog.OUTBOX_OLDEST.sample(age),
        catalog.OUTBOX_STALLED.sample(age > STALLED_AFTER),
        catalog.OUTBOX_UNDELIVERABLE.sample(sum(backlog.given_up for backlog in backlogs)),
    ]
