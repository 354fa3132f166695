"""Which of the services on one state decides. One with a chat goes before one without."""

from alerting.store.state import State
from alerting.store.store import StateStore
from exporter.settings import MINUTE

STILL_THERE = MINUTE
_RECORD = "service", "with a chat last seen"


def chat_seen_within(state: State, seconds: float) -> bool:
    seen: float = state.get(*_RECORD, 0)
    return abs(state.now - seen) < seconds


def claim_leadership(store: StateStore, *, has_chat: bool) -> bool:
    with store.transaction() as state:
        if has_chat and not chat_seen_within(state, STILL_THERE / 3):
            state.put(*_RECORD, state.now)
        gives_way = not has_chat and chat_seen_within(state, STILL_THERE)
    if gives_way:
        store.resign()
    return not gives_way and store.lead()
