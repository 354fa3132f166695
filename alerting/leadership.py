"""Which of the services on one state decides: one with a chat or receivers, and of those one that reads Airflow."""

import logging

from alerting.store.state import State
from alerting.store.store import StateStore
from exporter.settings import MINUTE

log = logging.getLogger(__name__)

STILL_THERE = MINUTE
_NOTED_EVERY = 40
_ANNOUNCER = "service", "with a chat last seen"
_SIGHTED_STANDBY = "service", "standby that reads Airflow last seen"


def announcer_seen_within(state: State, seconds: float) -> bool:
    seen: float = state.get(*_ANNOUNCER, 0)
    return abs(state.now - seen) < seconds


class Leadership:
    def __init__(self, store: StateStore, *, announces: bool) -> None:
        self._store, self._announces = store, announces
        self._led: bool | None = None
        self._offered_at: float | None = None
        """When this service last noted, as a standby, that it can read Airflow."""
        self._announcer_noted_at: float | None = None

    def claim(self, *, reads_airflow: bool) -> bool:
        """Takes the lead if it is free, and gives it up if a better service is standing by."""
        store = self._store
        # The usual case needs no look at the state: no service can be better than this one.
        is_best = self._announces and reads_airflow and store.leading
        if (
            is_best
            and self._announcer_noted_at is not None
            and abs(store.now() - self._announcer_noted_at) < _NOTED_EVERY
        ):
            return self._noted(store.lead())
        with store.transaction() as state:
            gives_way = self._better_service_is_there(state, reads_airflow)
            if self._announces:
                self._note_announcer(state)
        if gives_way:
            store.resign()
        leads = not gives_way and store.lead()
        self._offer(reads_airflow and not leads)
        return self._noted(leads)

    def _better_service_is_there(self, state: State, reads_airflow: bool) -> bool:
        if not self._announces and announcer_seen_within(state, STILL_THERE):
            return True
        seen, it_announces = state.get(*_SIGHTED_STANDBY, (0, False))
        is_another = seen != self._offered_at and abs(state.now - seen) < STILL_THERE
        return not reads_airflow and is_another and (it_announces or not self._announces)

    def _note_announcer(self, state: State) -> None:
        if not announcer_seen_within(state, _NOTED_EVERY):
            state.put(*_ANNOUNCER, state.now)
        self._announcer_noted_at = state.get(*_ANNOUNCER)

    def _offer(self, could_lead: bool) -> None:
        """Tells a leader that goes blind that this service could take over, or withdraws that."""
        now, offered_at = self._store.now(), self._offered_at
        if could_lead and (offered_at is None or abs(now - offered_at) >= STILL_THERE / 3):
            with self._store.transaction() as state:
                seen, it_announces = state.get(*_SIGHTED_STANDBY, (0, False))
                if self._announces or not it_announces or abs(now - seen) >= STILL_THERE:
                    state.put(*_SIGHTED_STANDBY, (now, self._announces))
            self._offered_at = now
        elif not could_lead and offered_at is not None:
            with self._store.transaction() as state:
                if state.get(*_SIGHTED_STANDBY, (0, False))[0] == offered_at:
                    state.delete(*_SIGHTED_STANDBY)
            self._offered_at = None

    def _noted(self, leads: bool) -> bool:
        if leads != self._led and (self._led is not None or not leads):
            log.info(
                "this service leads now" if leads else "another service leads on this state, so this one stands by"
            )
        self._led = leads
        return leads
