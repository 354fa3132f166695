"""The service's side of the review: it records what incidents do not, and keeps a recent copy of the history."""

from contextlib import suppress

from alerting.inventory import Inventory
from alerting.isolation import isolated
from alerting.review.attendance import note_attendance
from alerting.review.counters import Counters
from alerting.review.history import History
from alerting.review.punctuality import note_punctuality
from alerting.routes import Routes
from alerting.settings import AlertingSettings
from alerting.store.backend import StateError
from alerting.store.state import State
from alerting.store.store import StateStore
from exporter.evaluation import Evaluation


class ReviewKeeper:
    def __init__(self, settings: AlertingSettings, routes: Routes) -> None:
        self._settings, self._routes = settings, routes
        self.history: History | None = None
        self.counters = Counters(routes)
        self._leading_since: float | None = None

    def record(self, state: State, snapshot: Evaluation) -> None:
        """In the leader's transaction."""
        with isolated("the records for the review"):
            note_attendance(state)
            Inventory.read(state).updated(snapshot).save(state)
            if snapshot.freshness and snapshot.freshness.tried:
                refresh = self._settings.freshness.refresh if self._settings.freshness else 0
                note_punctuality(state, snapshot.freshness.value, self._settings.timezone, refresh)

    def refresh(self, store: StateStore, step_began: float) -> None:
        """After that transaction, so that it holds up no writer and counts nothing that was rolled back."""
        self._leading_since = (self._leading_since or step_began) if store.leading else None
        with suppress(StateError), store.reading() as state, isolated("the history"):
            if state is None:
                return
            before = self.history
            after = before.refreshed(state, self._routes) if before else History.read(state, self._routes)
            if after is not before:
                self.history = after
                self.counters.count(before, after, self._leading_since)
