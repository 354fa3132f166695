"""Keeps the service's in-memory history current, and stores the other data that the statistics need.

That data is the service's uptime, the flaky tasks and the punctuality of product metrics.
"""

from contextlib import suppress

from alerting.inventory import Inventory
from alerting.isolation import isolated
from alerting.review.attendance import note_attendance
from alerting.review.counters import Counters
from alerting.review.flaky import note_flaky_tasks
from alerting.review.history import STALE_AFTER, History
from alerting.review.punctuality import note_punctuality
from alerting.routes import Routes
from alerting.settings import AlertingSettings
from alerting.store.backend import StateError
from alerting.store.state import State
from alerting.store.store import StateStore
from exporter.evaluation import Evaluation
from exporter.settings import MINUTE


class ReviewKeeper:
    def __init__(self, settings: AlertingSettings, routes: Routes) -> None:
        self._settings, self._routes = settings, routes
        self.history: History | None = None
        self.counters = Counters(routes)
        self._leading_since: float | None = None
        self._noted: Evaluation | None = None
        self._noted_at = self._refreshed_at = 0.0
        self._version: str | None = None

    def record(self, state: State, evaluation: Evaluation) -> None:
        """Stores the service's uptime, the known DAGs, the flaky tasks and the punctuality of product metrics.

        Call it in the leader's transaction. It writes once a minute, and sooner if freshness has been read again or the
        set of DAGs has changed.
        """
        with isolated("the records for the review"):
            note_attendance(state)
            noted, overdue = self._noted, abs(state.now - self._noted_at) >= MINUTE
            if (
                overdue
                or noted is None
                or noted.freshness is not evaluation.freshness
                or _dags_differ(noted, evaluation)
            ):
                Inventory.read(state).updated(evaluation).save(state)
                if airflow := evaluation.airflow.value:
                    note_flaky_tasks(state, airflow)
                if evaluation.freshness and evaluation.freshness.tried:
                    refresh = self._settings.freshness.refresh if self._settings.freshness else 0
                    note_punctuality(state, evaluation.freshness.value, self._settings.timezone, refresh)
                self._noted_at = state.now
            self._noted = evaluation

    def refresh(self, store: StateStore, step_began: float, version: str | None) -> None:
        """Brings the in-memory history and the counters up to date.

        Call it after the transaction has committed, so that it blocks no writer and counts nothing that is rolled back.
        """
        self._leading_since = (self._leading_since or step_began) if store.leading else None
        if self.history and version == self._version and abs(step_began - self._refreshed_at) < STALE_AFTER:
            return
        with suppress(StateError), store.reading() as state, isolated("the history"):
            if state is None:
                return
            before = self.history
            after = before.refreshed(state, self._routes) if before else History.read(state, self._routes)
            self._version, self._refreshed_at = version, step_began
            if after is not before:
                self.history = after
                self.counters.count(before, after, self._leading_since)


def _dags_differ(before: Evaluation, after: Evaluation) -> bool:
    old, new = before.airflow.value, after.airflow.value
    return new is not None and new is not old and (old is None or old.dags.keys() != new.dags.keys())
