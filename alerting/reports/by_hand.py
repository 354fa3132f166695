"""Posts a report from the command line, by itself or through a service that is running."""

import time
from collections.abc import Sequence

from alerting.leadership import claim_leadership
from alerting.outbox.courier import Courier
from alerting.store.store import StateStore
from exporter.errors import OncallError
from exporter.words import count

WAIT_FOR_SERVICE = 30.0


def see_delivered(keys: Sequence[str], store: StateStore, couriers: Sequence[Courier]) -> None:
    """Raises unless the chat has taken all these messages."""
    deadline = time.monotonic() + WAIT_FOR_SERVICE
    while keys:
        if claim_leadership(store, has_chat=True):
            for courier in couriers:
                courier.deliver_due()
        with store.transaction() as state:
            messages = [message for key in keys if (message := state.message(key))]
            waiting = any(message.waiting_since for message in messages)
            refused = sum(message.given_up_at is not None for message in messages)
        if refused:
            raise OncallError(f"the chat refused {count(refused, 'message')} of the report")
        if not waiting:
            return
        if error := next(filter(None, [*(courier.chat_error for courier in couriers), store.error]), None):
            raise OncallError(f"the report waits in the outbox: {error}")
        if time.monotonic() > deadline:
            raise OncallError("the report waits in the outbox: another process is delivering, and will post it")
        time.sleep(0.5)
