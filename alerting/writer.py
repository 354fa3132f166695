"""The one writer. All else queues its input here, and reads the copies that each step leaves."""

import logging
from collections import deque
from collections.abc import Callable, Collection

from alerting.incidents.answers import Answers
from alerting.incidents.grace import Grace
from alerting.incidents.ledger import Ledger
from alerting.incidents.life import advance
from alerting.isolation import isolated
from alerting.leadership import chat_seen_within, claim_leadership
from alerting.notify.batch import Batch, Hearing
from alerting.notify.pipeline import Progress, keep_records_only, notify
from alerting.reports.clock import post_requested
from alerting.reports.reporter import Reporter
from alerting.review.keeper import ReviewKeeper
from alerting.routes import Routes
from alerting.settings import AlertingSettings
from alerting.store.backend import StateError
from alerting.store.pruning import prune
from alerting.store.state import State
from alerting.store.store import StateStore
from alerting.templates.renderer import Renderer
from exporter.evaluation import Evaluation
from exporter.settings import DAY

log = logging.getLogger(__name__)

QUEUED_INPUTS = 1000
KEPT_SNAPSHOTS = 30

Input = Callable[[State], None]


class Writer:
    def __init__(
        self, store: StateStore, settings: AlertingSettings, routes: Routes, secrets: Collection[str], now: float
    ) -> None:
        self._store, self._settings, self._routes, self._secrets = store, settings, routes, secrets
        self.renderer = Renderer(settings.timezone, settings.chat.templates_dir if settings.chat else None)
        self.reporter = Reporter(settings, routes, self.renderer, secrets)
        self.answers = Answers(settings)
        self.review = ReviewKeeper(settings, routes)
        self._inputs: deque[Input] = deque()
        self._missed: deque[Evaluation] = deque(maxlen=KEPT_SNAPSHOTS)
        self._grace = Grace(now)
        self._pruned_at = 0.0
        self._led: bool | None = None

    def submit(self, queued: Input) -> bool:
        """Returns at once; False if too much waits. It runs in a transaction of its own, on a standby too."""
        if len(self._inputs) >= QUEUED_INPUTS:
            return False
        self._inputs.append(queued)
        return True

    def step(self, snapshot: Evaluation, now: float, hearing: Hearing) -> Progress:
        in_grace = self._grace.still_running(snapshot.problems, now)
        try:
            self.store_inputs()
            leads = self._leads()
            with self._store.transaction() as state:
                progress = self._decide(state, snapshot, in_grace, hearing) if leads else Progress()
                answers = Answers.read(self._settings, state)
        except StateError:
            # A failure can be fixed, and gone from the verdicts, by the time that the state is back.
            if not _failures(snapshot) <= set().union(*map(_failures, self._missed)):
                self._missed.append(snapshot)
            raise
        self._missed.clear()
        self.answers = answers
        self.review.refresh(self._store, now)
        return progress

    def store_inputs(self) -> None:
        for _ in range(len(self._inputs)):
            try:
                with self._store.transaction() as state:
                    self._inputs[0](state)
            except StateError:
                raise
            except Exception:
                log.exception("an input cannot be stored, and is dropped")
            self._inputs.popleft()

    def _leads(self) -> bool:
        leads = claim_leadership(self._store, has_chat=self._settings.chat is not None)
        if leads != self._led and (self._led is not None or not leads):
            log.info(
                "this service leads now" if leads else "another service leads on this state, so this one stands by"
            )
        self._led = leads
        return leads

    def _decide(self, state: State, snapshot: Evaluation, in_grace: Collection[str], hearing: Hearing) -> Progress:
        ledger = Ledger(state)
        for each in (*self._missed, snapshot):
            advance(ledger, each, self._secrets, in_grace)
        self.review.record(state, snapshot)
        if abs(state.now - self._pruned_at) >= DAY:
            prune(state)
            self._pruned_at = state.now
        batch = Batch(ledger, self._settings, self._routes, hearing)
        if self._settings.chat is None:
            keep_records_only(batch, for_a_later_chat=chat_seen_within(state, DAY))
            return Progress()
        progress = notify(batch, self.renderer)
        # After the incidents, so that a new failure is told in its own thread first.
        if not progress.waiting:
            with isolated("the reports"):
                post_requested(self.reporter, snapshot, state)
        return progress


def _failures(snapshot: Evaluation) -> set[tuple[int, tuple[tuple[str, int], ...]]]:
    airflow = snapshot.airflow.value
    return {
        (failure.run.id, tuple((task.task_id, task.try_number) for task in failure.causes))
        for verdict in (airflow.dags.values() if airflow else ())
        for failure in verdict.unfixed
    }
