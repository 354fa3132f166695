"""Runs one step of the alerting service: updates the incidents and queues their messages, in one transaction."""

import logging
from collections import deque
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from alerting.dispatch.alerts import update_alerts
from alerting.dispatch.pipeline import (
    Shown,
    apply_rule,
    dispatch,
    mark_as_dispatched,
    waits_for_a_traceback,
    wanted_tracebacks,
)
from alerting.dispatch.thread_step import Listening, ThreadUpdate
from alerting.incidents.failures import LATE_TRACEBACK, error_in, missing_tracebacks, note_errors
from alerting.incidents.incident import Error, EventType
from alerting.incidents.life import Grace, Surroundings, advance, read_times
from alerting.inventory import Inventory
from alerting.isolation import isolated
from alerting.leadership import Leadership, notifier_seen_within
from alerting.matching import Labels
from alerting.outbox.alert_queue import enqueue
from alerting.overview import Overview
from alerting.receivers.alert_text import AlertWording
from alerting.receivers.chat import ChatReceiver
from alerting.reports.reporter import Reporter, has_requests
from alerting.review.errors import keep_errors
from alerting.review.keeper import ReviewKeeper
from alerting.routes import Routes
from alerting.settings import AlertingSettings
from alerting.store.backend import StateError
from alerting.store.pruning import prune
from alerting.store.records import Records, forget_long_closed, load, save
from alerting.store.state import State
from alerting.store.store import StateStore
from alerting.templates.renderer import Renderer
from alerting.tracebacks.cache import TracebackCache
from alerting.tracebacks.trace import Attempt
from exporter.evaluation import Evaluation
from exporter.problems.failed_runs import FailedRun
from exporter.settings import DAY

log = logging.getLogger(__name__)

QUEUED_INPUTS = 1000
KEPT_EVALUATIONS = 30
RENDERING_TRIES = 3
"""How often to try rendering a thread's messages. The last try sends only the names and mentions."""
TIMERS_EVERY = 14
"""Seconds between checks of escalations, snoozes and paging hours. A new evaluation also brings a check."""
READS_TO_TRUST = 2
"""How many reads of a source a new leader distrusts if they seem older than the previous leader's last read.

After that, it assumes that a clock was set back.
"""

Input = Callable[[State], None]


class Progress(NamedTuple):
    """The result of `Writer.step`: the work that the service must do next, such as sending or reading task logs."""

    waiting: bool = False
    """True if the step held its messages back, because a traceback may arrive in a moment."""
    tracebacks_wanted: tuple[Attempt, ...] = ()
    outbox_has_work: bool = False
    needs_a_read: bool = False
    """True if this service has just become the leader, and its data from Airflow is older than the last leader's."""


class _Decision(NamedTuple):
    """What one update of the incidents was based on, and when it was made."""

    inputs: object
    version: str | None
    """The state's version after the update."""
    at: float


class Writer:
    """Updates the stored incidents from the current problems and queues their messages, if this service is the leader.

    Other threads hand it their changes with `submit`, and read the result of the last `step` from `overview`.
    """

    def __init__(
        self, store: StateStore, settings: AlertingSettings, routes: Routes, secrets: Collection[str], now: float
    ) -> None:
        self._store, self._settings, self._secrets = store, settings, secrets
        self.renderer = Renderer(settings.timezone, settings.chat.templates_dir if settings.chat else None)
        self.reporter = Reporter(settings, routes, self.renderer, secrets)
        self.overview = Overview(settings, routes)
        self.review = ReviewKeeper(settings, routes)
        self.leadership = Leadership(store, notifies=settings.notifies)
        self._inputs: deque[Input] = deque()
        self._missed: deque[Evaluation] = deque(maxlen=KEPT_EVALUATIONS)
        self._started, self._grace = now, Grace(now)
        self._shown = Shown()
        self._failed_tries: dict[str, int] = {}
        """For each thread whose messages could not be rendered in the last step: how often in a row that happened."""
        self._reads_as_leader: dict[str, set[float]] = {}
        self._pruned_at = 0.0
        self._last_decision: _Decision | None = None
        """None if the last decision left work unfinished."""
        self._awaited: tuple[Attempt, ...] = ()
        """The tries whose tracebacks the last decision asked for."""

    def submit(self, queued: Input) -> bool:
        """Queues a function that changes the state database, without waiting. Returns False if the queue is full.

        The next step runs the function in a transaction of its own, even on a standby.
        """
        if len(self._inputs) >= QUEUED_INPUTS:
            return False
        self._inputs.append(queued)
        return True

    def step(self, evaluation: Evaluation, now: float, listening: Listening) -> Progress:
        in_grace = self._grace.still_running(evaluation.problems, now)
        try:
            self.store_inputs()
            leads = self.leadership.claim(reads_airflow=evaluation.airflow.value is not None)
            with self._store.transaction() as state:
                overview, undelivered = self._read(state), state.undelivered()
                overview = replace(overview, undelivered=frozenset(key for key, is_page in undelivered if is_page))
                progress, posted_to = Progress(tracebacks_wanted=self._awaited if leads else ()), None
                inputs = evaluation, overview.undelivered, in_grace, listening
                if leads and (has_requests(state) or not self._can_skip_decision(inputs, state)):
                    overview, progress, posted_to = self._decide(state, overview, evaluation, in_grace, listening)
                    busy = progress.waiting or progress.needs_a_read or self._failed_tries or self._missed
                    last_decision = None if busy else _Decision(inputs, overview.records.version, state.now)
                else:
                    last_decision = self._last_decision if leads else None
                progress = progress._replace(outbox_has_work=bool(undelivered) or state.has_posted)
        except StateError:
            # Keep the evaluation for later: its failures may be fixed and gone before the state works again.
            if not _failures(evaluation) <= set().union(*map(_failures, self._missed)):
                self._missed.append(evaluation)
            # Another service may lead before the state is back.
            self._reads_as_leader = {}
            raise
        self._missed.clear()
        self._last_decision, self._awaited = last_decision, progress.tracebacks_wanted
        if not leads:
            self._reads_as_leader, self._shown = {}, Shown()
        elif posted_to is not None:
            self._shown.stored(posted_to)
        self.overview = overview
        self.review.refresh(self._store, now, overview.records.version)
        return progress

    def store_inputs(self) -> None:
        for _ in range(len(self._inputs)):
            try:
                with self._store.transaction() as state:
                    self._inputs[0](state)
            except StateError:
                raise
            except Exception:
                log.exception("a queued change cannot be written to the state database, and is dropped")
            self._inputs.popleft()

    def _can_skip_decision(self, inputs: object, state: State) -> bool:
        """Whether updating the incidents can be skipped, because nothing has changed since the last update.

        It cannot if `inputs` or the state differ, an awaited traceback has arrived, or `TIMERS_EVERY` has passed.
        """
        last = self._last_decision
        return (
            last is not None
            and (last.inputs, last.version) == (inputs, state.version)
            and 0 <= state.now - last.at < TIMERS_EVERY
            and not TracebackCache(state).of_each(self._awaited)
        )

    def _read(self, state: State) -> Overview:
        """Returns the current snapshot of the incidents, threads and silences.

        They are loaded from `state` only if they have changed there since this writer last read or saved them.
        """
        version = state.version
        if version is not None and version == self.overview.records.version:
            return self.overview
        return replace(self.overview, records=load(state), applied_evaluation=None)

    def _decide(
        self, state: State, overview: Overview, evaluation: Evaluation, in_grace: Collection[str], listening: Listening
    ) -> tuple[Overview, Progress, list[str] | None]:
        """Updates and saves the incidents, and queues their messages, alerts and any due reports.

        Returns the new snapshot of the incidents, the work left for the service, and the ids of the chat threads that
        are now up to date. The ids are None if the service has no chat or receiver, or if it waits for a traceback.
        """
        before = overview.records
        records = before.at(state.now)
        ledger, outdated = records.ledger, self._outdated_sources(evaluation, before.ledger.read_at)
        surroundings = Surroundings(self._secrets, in_grace, outdated, self._remembered_labels(state, evaluation))
        for missed in self._missed:
            # Ignore the sources from which another leader has applied newer data in the meantime.
            advance(ledger, missed, surroundings._replace(outdated_sources=_read_before(missed, ledger.read_at)))
        advance(ledger, evaluation, surroundings)
        errors = self._note_errors(state, before, records, evaluation)
        posted_to, waiting = None, False
        if not self._settings.notifies:
            # With no chat or receiver, still time the unacknowledged pages, for the alert rules.
            apply_rule(ledger, overview.situation(ledger))
            if not notifier_seen_within(state, DAY):
                mark_as_dispatched(ledger)
        else:
            if not (waiting := waits_for_a_traceback(ledger)):
                updates = dispatch(ledger, records.threads, overview.situation(ledger), errors, listening, self._shown)
                posted_to = [update.thread.id for update in updates if self._post(update, records, state)]
                failed = {update.thread.id for update in updates}.difference(posted_to)
                self._failed_tries = {thread_id: self._failed_tries.get(thread_id, 0) + 1 for thread_id in failed}
                self._send_alerts(records, overview, state, listening)
        paged = {event.by for event in ledger.events if event.type is EventType.MENTIONED}
        for thread in records.threads.values():
            if thread.route != before.threads.get(thread.id, thread).route:
                state.reroute(thread.id, thread.route)
        save(state, before, records)
        forget_long_closed(records)
        overview = replace(overview, records=records, applied_evaluation=None if outdated else evaluation)
        self._record_history_and_prune(state, evaluation)
        # After the incidents, so that a new failure is posted in its own thread first.
        if self._settings.chat and not waiting and "airflow" not in outdated:
            with isolated("the reports"):
                self.reporter.post_due(evaluation, overview, state, paged)
        wanted = self._wanted_tracebacks(records)
        return overview, Progress(waiting, tuple(wanted), needs_a_read="airflow" in outdated), posted_to

    def _wanted_tracebacks(self, records: Records) -> list[Attempt]:
        """Returns the task tries whose tracebacks should be looked for.

        Just after a start, that includes old failures with no traceback, since their logs may have been out of reach
        until now.
        """
        wanted = wanted_tracebacks(records.ledger, records.threads)
        just_started = abs(records.ledger.now - self._started) < LATE_TRACEBACK
        return list(dict.fromkeys([*wanted, *missing_tracebacks(records.ledger)])) if just_started else wanted

    def _note_errors(
        self, state: State, before: Records, records: Records, evaluation: Evaluation
    ) -> dict[Attempt, Error]:
        traces = TracebackCache(state).of_each(self._wanted_tracebacks(records))
        errors = {attempt: error_in(trace) for attempt, trace in traces.items()}
        note_errors(records.ledger, errors)
        with isolated("the history of errors"):
            keep_errors(state, before.ledger.incidents, records.ledger, evaluation)
        return errors

    def _outdated_sources(self, evaluation: Evaluation, read_at: Mapping[str, float]) -> set[str]:
        """Returns the sources whose data is older than what the previous leader last saw.

        That can happen just after a takeover, and acting on such data would undo what the previous leader posted.
        """
        for source, time in read_times(evaluation).items():
            reads = self._reads_as_leader.setdefault(source, set())
            if len(reads) <= READS_TO_TRUST:
                reads.add(time)
        older = _read_before(evaluation, read_at)
        return {source for source in older if len(self._reads_as_leader[source]) <= READS_TO_TRUST}

    def _remembered_labels(self, state: State, evaluation: Evaluation) -> Mapping[str, Labels]:
        """Returns the labels by which each product metric is routed, taken from stored data while Airflow is down.

        The labels come from the DAG that produces the metric. The result is empty if Airflow can be read, or if the
        metrics cannot.
        """
        freshness = evaluation.freshness.value if evaluation.freshness and not evaluation.airflow.value else None
        return Inventory.read(state).of_metrics(freshness) if freshness else {}

    def _post(self, update: ThreadUpdate, records: Records, state: State) -> bool:
        """Puts one chat thread's messages in the outbox, and applies `update` to `records`.

        Returns False on failure.
        """
        thread_id = update.thread.id
        is_last_try = self._failed_tries.get(thread_id, 0) + 1 >= RENDERING_TRIES
        with isolated(thread_id):
            if self._settings.chat and update.notifications:
                receiver = ChatReceiver(state, self.renderer, self._settings.public_url)
                send = receiver.send_bare if is_last_try else receiver.send
                send(update.notifications)
            records.threads[thread_id] = update.thread
            records.ledger.incidents.update(update.incidents)
            records.ledger.events += update.events
            return True
        return False

    def _send_alerts(self, records: Records, overview: Overview, state: State, listening: Listening) -> None:
        if overview.routes.receivers or records.alerts:
            situation = overview.situation(records.ledger)
            wording = AlertWording(self._settings, overview.routes, TracebackCache(state).of)
            for notification in update_alerts(records.ledger, records.alerts, records.threads, situation, listening):
                enqueue(state, notification, wording.of(notification), overview.routes)

    def _record_history_and_prune(self, state: State, evaluation: Evaluation) -> None:
        self.review.record(state, evaluation)
        # Prune by the earlier of our clock and Airflow's, so that a clock that jumps ahead deletes no history.
        if (airflow := evaluation.airflow.value) and abs(state.now - self._pruned_at) >= DAY:
            prune(state, min(state.now, airflow.now))
            self._pruned_at = state.now


def _read_before(evaluation: Evaluation, read_at: Mapping[str, float]) -> set[str]:
    """Returns the sources whose data in `evaluation` is older than their time in `read_at`."""
    return {source for source, time in read_times(evaluation).items() if time < read_at.get(source, time)}


def _failures(evaluation: Evaluation) -> set[tuple[str, str, object]]:
    problems = (*evaluation.problems, *evaluation.past_problems)
    return {(each.subject, run.run_id, run.tasks) for each in problems if isinstance(run := each.details, FailedRun)}
