"""Chooses the leader among the services that share a state database. Only the leader decides and sends.

A service with a chat or receivers is preferred. After that, one that can read Airflow is preferred.
"""

import logging

from alerting.store.state import State
from alerting.store.store import StateStore
from exporter.settings import MINUTE

log = logging.getLogger(__name__)

PRESENCE_LASTS = MINUTE
"""For how long another service counts as running, after it last recorded that it is."""
_RENEW_EVERY = 40
_NOTIFIER = "service", "with a chat last seen"
_STANDBY = "service", "standby that reads Airflow last seen"


def notifier_seen_within(state: State, seconds: float) -> bool:
    """Returns whether a service with a chat or receivers has used this state database in the last `seconds`."""
    seen: float = state.get(*_NOTIFIER, 0)
    return abs(state.now - seen) < seconds


class Leadership:
    def __init__(self, store: StateStore, *, notifies: bool) -> None:
        self._store, self._notifies = store, notifies
        self._led: bool | None = None
        self._offered_at: float | None = None
        """When this service last recorded that it is a standby that can read Airflow. None if it is not one."""
        self._notifier_seen_at: float | None = None

    def claim(self, *, reads_airflow: bool) -> bool:
        """Tries to become or stay the leader, and returns whether this service leads.

        It steps down for a better service: one that can notify or read Airflow when this one cannot.
        """
        store = self._store
        # A leader that notifies and reads Airflow never steps down, so it can skip reading the state.
        is_best = self._notifies and reads_airflow and store.leading
        if is_best and self._notifier_seen_at is not None and abs(store.now() - self._notifier_seen_at) < _RENEW_EVERY:
            return self._log_change(store.lead())
        with store.transaction() as state:
            gives_way = self._better_service_is_there(state, reads_airflow)
            if self._notifies:
                self._record_notifier(state)
        if gives_way:
            store.resign()
        leads = not gives_way and store.lead()
        self._offer_to_lead(reads_airflow and not leads)
        return self._log_change(leads)

    def _better_service_is_there(self, state: State, reads_airflow: bool) -> bool:
        if not self._notifies and notifier_seen_within(state, PRESENCE_LASTS):
            return True
        seen, it_notifies = state.get(*_STANDBY, (0, False))
        is_another = seen != self._offered_at and abs(state.now - seen) < PRESENCE_LASTS
        return not reads_airflow and is_another and (it_notifies or not self._notifies)

    def _record_notifier(self, state: State) -> None:
        if not notifier_seen_within(state, _RENEW_EVERY):
            state.put(*_NOTIFIER, state.now)
        self._notifier_seen_at = state.get(*_NOTIFIER)

    def _offer_to_lead(self, could_lead: bool) -> None:
        """Records in the state database that this standby could take over, or withdraws that if `could_lead` is False.

        The leader reads this record to decide whether to step down.
        """
        now, offered_at = self._store.now(), self._offered_at
        if could_lead and (offered_at is None or abs(now - offered_at) >= PRESENCE_LASTS / 3):
            with self._store.transaction() as state:
                seen, it_notifies = state.get(*_STANDBY, (0, False))
                if self._notifies or not it_notifies or abs(now - seen) >= PRESENCE_LASTS:
                    state.put(*_STANDBY, (now, self._notifies))
            self._offered_at = now
        elif not could_lead and offered_at is not None:
            with self._store.transaction() as state:
                if state.get(*_STANDBY, (0, False))[0] == offered_at:
                    state.delete(*_STANDBY)
            self._offered_at = None

    def _log_change(self, leads: bool) -> bool:
        if leads != self._led and (self._led is not None or not leads):
            log.info(
                "this service leads now"
                if leads
                else "another service on the same state database is the leader, so this one stands by"
            )
        self._led = leads
        return leads
