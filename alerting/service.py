"""Runs the background threads that track incidents and notify the chat and the receivers."""

import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from alerting.chat import connect
from alerting.chat.listeners import listeners_for
from alerting.dispatch.thread_step import Listening
from alerting.heartbeat import Heartbeat
from alerting.listening.handler import handle
from alerting.listening.poller import Poller
from alerting.outbox.alert_sender import AlertSenders
from alerting.outbox.pacing import Throttle
from alerting.outbox.queue import ChannelRoutes
from alerting.outbox.sender import Sender, delivery_samples
from alerting.overview import Overview, paging_samples, uncovered_symptoms
from alerting.reports.reporter import Report, ReportClock, request, require_first_read
from alerting.review.errors import error_samples
from alerting.review.flaky import RetryLogs
from alerting.review.history import History
from alerting.routes import Route, Routes
from alerting.settings import AlertingSettings
from alerting.store.backend import StateError
from alerting.store.store import StateStore
from alerting.tracebacks.cache import TracebackCache
from alerting.tracebacks.callback import Callback
from alerting.tracebacks.search import LogSearch
from alerting.tracebacks.trace import Trace
from alerting.writer import Input, Writer
from exporter.errors import ConfigError, OncallError
from exporter.evaluation import Evaluation
from exporter.metrics import catalog
from exporter.metrics.metric import Sample
from exporter.settings import validate
from exporter.words import count

if TYPE_CHECKING:
    from alerting.clearing.service import Clearing

log = logging.getLogger(__name__)

# Step this often even with no refresh: a source may hang, and another process may acknowledge an incident or die.
IDLE_STEP = 5.0
BUSY_STEP = 1.0
ROTA_REFRESH = 30
FIRST_MEMBER_CHECK = 5.0
WAIT_FOR_DELIVERY = 30.0
STEP_OVERDUE = 60.0
NO_CHAT = "there is no `chat` section in the config, so a report has nowhere to go"


class AlertingService:
    """Tracks incidents and sends their notifications.

    Without `chat` and `receivers`, incidents are still tracked, for their history and for Grafana's rules.
    """

    def __init__(
        self,
        settings: AlertingSettings,
        routes: Routes,
        *,
        secrets: Collection[str],
        evaluation: Callable[[], Evaluation],
        prompt_refresh: Callable[[], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._settings, self.routes, self._secrets = settings, routes, secrets
        self._evaluation, self._prompt_refresh, self._clock = evaluation, prompt_refresh, clock
        self.store = StateStore(settings.state_dir, clock, settings.state_url)
        chats = {channel: channel.chat for channel in routes.channels if channel.chat}
        clients = {channel: connect(chat) for channel, chat in chats.items()}
        throttles = {client.pace_shared_by: Throttle(client.pace) for client in clients.values()}
        self.senders = {
            channel.name: Sender(
                self.store, client, self._routes_of(channel), clock, throttles[client.pace_shared_by], settings.name
            )
            for channel, client in clients.items()
        }
        """The sender of each chat channel, by the name of the route that represents the channel."""
        self.receivers = AlertSenders(self.store, routes, self.submit)
        self.heartbeat = Heartbeat(settings.heartbeat_url, self._can_page)
        self._stepped_at = -math.inf
        """When the last step succeeded, by `time.monotonic()`."""
        self._writer = Writer(self.store, settings, routes, secrets, clock())
        self._report_clock = ReportClock(clock()) if settings.chat and not settings.reports.triggered_only else None
        self._logs = LogSearch(settings.tracebacks, secrets, self._add_traces, settings.airflow)
        self._on_new_evaluation: Callable[[], None] = lambda: None
        self._retry_logs = RetryLogs(settings, secrets, self._writer.submit)
        self._stepping = True
        """Whether the last step succeeded."""
        self._wake, self._stopped = threading.Event(), threading.Event()
        self._members_checked = threading.Event()
        self.clearing = self._clearing()
        handle_here = partial(
            handle,
            routes=routes,
            renderer=self._writer.renderer,
            secrets=secrets,
            evaluation=evaluation,
            handle_plan=self.clearing.handle if self.clearing else None,
        )
        self.pollers = [Poller(each, self.store, handle_here, self._wake.set) for each in listeners_for(chats.values())]
        # A daemon thread, so that a frozen database cannot hold up the exit.
        self._thread = threading.Thread(target=self._keep_stepping, name="incidents", daemon=True)

    def start(self, on_new_evaluation: Callable[[], None] = lambda: None) -> None:
        self._on_new_evaluation = on_new_evaluation
        threading.Thread(target=self._keep_rotas_fresh, name="rota", daemon=True).start()
        threading.Thread(target=self._keep_checking_members, name="members", daemon=True).start()
        for poller in self.pollers:
            poller.start()
        self._thread.start()
        if self.clearing:
            self.clearing.start()
        for sender in self.senders.values():
            sender.start()
        self.receivers.start()
        self.heartbeat.start()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()
        self.heartbeat.stop()
        self.receivers.stop()
        if self.clearing:
            self.clearing.stop()
        for poller in self.pollers:
            poller.stop()
        for sender in self.senders.values():
            sender.stop()
        if self._thread.is_alive():
            self._thread.join(BUSY_STEP)
        if not self._thread.is_alive():
            with suppress(StateError):
                self._writer.store_inputs()
        for sender in self.senders.values():
            sender.join()
        self.receivers.join()
        self.routes.close()
        self.store.close()

    def on_refresh(self) -> None:
        self._wake.set()

    @property
    def overview(self) -> Overview:
        """A snapshot of the incidents and of who is paged for them, as of the last call of `step`."""
        return self._writer.overview

    def dismissed_runs(self) -> frozenset[tuple[str, str]]:
        return self.overview.records.dismissed

    @property
    def history(self) -> History | None:
        """The open and past incidents, as of the last call of `step`. None until the state database has been read."""
        return self._writer.review.history

    def gauges(self, evaluation: Evaluation) -> tuple[list[Sample], frozenset[str]]:
        """Returns the samples that alerting adds to `/metrics`, and a set of problem ids.

        The ids are of problems that another problem causes, but that need their own page. The alert rules must treat
        those as root causes.
        """
        now = self._clock()
        answers = self.overview.of(evaluation, now)
        samples = [*self.routes.samples(now), *paging_samples(evaluation, answers, now)]
        samples += self._writer.review.counters.samples
        samples += error_samples(self.overview.records.ledger)
        samples.append(catalog.STATE_UP.sample(self._stepping and self.store.error is None))
        if self.senders:
            if works := [poller.works for poller in self.pollers if poller.works is not None]:
                samples.append(catalog.CHAT_LISTENING.sample(all(works)))
            samples += delivery_samples(list(self.senders.values()), now, state_readable=self.store.error is None)
        if self._settings.notifies:
            samples += self.receivers.samples(now)
            samples.append(catalog.ANNOUNCING.sample(self._stepping and self.store.leading))
        return samples, uncovered_symptoms(evaluation, answers)

    def samples(self) -> list[Sample]:
        return self.gauges(self._evaluation())[0]

    def submit(self, queued: Input) -> None:
        """Queues a function that changes the state database, for the service's thread to run. It does not wait.

        Raises `OncallError` if the queue is full.
        """
        if not self._writer.submit(queued):
            raise OncallError("too many changes are waiting to be written to the state database; see the service's log")
        self._wake.set()

    def receive_callback(self, payload: object) -> None:
        """Stores a failure callback's traceback, and asks for a refresh.

        A callback itself notifies nobody: callbacks repeat, and can name a task that has not failed.
        """
        callback = validate(Callback, payload, "the callback")
        if traces := callback.traces(self._secrets):
            self._add_traces(traces)
        self._prompt_refresh()

    def request_report(self, name: str) -> None:
        """Asks the next step to post the named report. Airflow DAGs that trigger our reports call this over HTTP."""
        if name not in list(Report):
            raise ConfigError(f"the reports are {', '.join(Report)}")
        if not self.senders:
            raise ConfigError(NO_CHAT)
        require_first_read(Report(name), self._evaluation())
        self.submit(partial(request, Report(name)))

    def post_report_now(self, report: Report) -> int:
        """Posts a report for the command line, waits for its delivery, and returns the number of messages."""
        if not self.senders:
            raise ConfigError(f"{NO_CHAT}; --dry-run prints it")
        with self.store.transaction() as state:
            overview = Overview.read(self._settings, self.routes, state)
            keys = self._writer.reporter.post(report, self._evaluation(), overview, state, by_hand=True)
        self._wait_for_delivery(keys)
        return len(keys)

    def preview_report(self, report: Report) -> list[str]:
        with self.store.reading() as state:
            return self._writer.reporter.preview(report, self._evaluation(), state, self._clock())

    def step(self) -> bool:
        """Runs one pass of the service's loop: updates the incidents from the current problems, and queues messages.

        Returns True if the messages are being held back for a moment, to wait for a traceback.
        """
        self._read_rotas_once()
        evaluation, now = self._evaluation(), self._clock()
        for report in self._report_clock.due(now) if self._report_clock else ():
            self._writer.submit(partial(request, report))
        listening = Listening(
            works=all(poller.works is not False for poller in self.pollers),
            caught_up=not any(poller.catching_up for poller in self.pollers),
            receivers=self.receivers.with_readable_acknowledgements,
        )
        try:
            if self.store.error and not self.senders:
                # With a chat, the senders find out when the state can be written again.
                self.store.check()
            progress = self._writer.step(evaluation, now, listening)
        except Exception:
            # A failed step queues nothing, so the outbox's gauges alone would look healthy.
            self._stepping = False
            raise
        self._stepping, self._stepped_at = True, time.monotonic()
        for sender in self.senders.values() if progress.outbox_has_work else ():
            sender.wake()
        self.receivers.follow(self.overview.records.alerts, has_work=progress.outbox_has_work)
        if airflow := evaluation.airflow.value:
            self._logs.look_for(progress.tracebacks_wanted, airflow.links.release, now)
            if self.store.leading:
                self._retry_logs.look(airflow, now)
        if progress.needs_a_read:
            self._prompt_refresh()
        return progress.waiting

    def _can_page(self) -> bool:
        """Returns whether a failure in Airflow would be noticed now, and every route's pages could be delivered."""
        steps = self._stepping and time.monotonic() - self._stepped_at < STEP_OVERDUE
        decides = steps and self.store.leading and self.store.error is None
        chats_work = all(sender.chat_error is None for sender in self.senders.values())
        return decides and chats_work and self.receivers.can_page and self._evaluation().airflow.value is not None

    def _wait_for_delivery(self, keys: Sequence[str]) -> None:
        """Delivers a report's messages or, if another service is the leader, waits until it has.

        Raises an error if the chat refuses a message, or if they cannot all be delivered in time.
        """
        deadline = time.monotonic() + WAIT_FOR_DELIVERY
        while keys:
            if self._writer.leadership.claim(reads_airflow=False):
                for sender in self.senders.values():
                    sender.deliver_due()
            with self.store.transaction() as state:
                messages = [message for key in keys if (message := state.message(key))]
                waiting = any(message.waiting_since for message in messages)
                refused = sum(message.given_up_at is not None for message in messages)
            if refused:
                raise OncallError(f"the chat refused {count(refused, 'message')} of the report")
            if not waiting:
                return
            errors = [*(sender.chat_error for sender in self.senders.values()), self.store.error]
            if error := next(filter(None, errors), None):
                raise OncallError(f"the report waits in the outbox: {error}")
            if time.monotonic() > deadline:
                raise OncallError("the report waits in the outbox: another process is delivering, and will post it")
            time.sleep(0.5)

    def _clearing(self) -> "Clearing | None":
        if self._settings.actions is None:
            return None
        from alerting.clearing.service import Clearing

        actions, renderer, public_url = self._settings.actions, self._writer.renderer, self._settings.public_url
        return Clearing(actions, self.store, self.routes, renderer, public_url, self._evaluation, self._wake.set)

    def _routes_of(self, channel: Route) -> ChannelRoutes:
        """Returns the filter for one chat channel's outbox messages. `channel` comes from `Routes.channel_of`."""
        own = frozenset(route.name for route in self.routes if self.routes.channel_of(route) is channel)
        if channel is self.routes.top:
            others = frozenset(route.name for route in self.routes) - own
            return ChannelRoutes(others, all_but=True)
        return ChannelRoutes(own, all_but=False)

    def _add_traces(self, traces: dict[str, Trace]) -> None:
        self._writer.submit(lambda state: TracebackCache(state).add(traces))
        self._wake.set()

    def _keep_rotas_fresh(self) -> None:
        while not self._stopped.wait(ROTA_REFRESH):
            self.routes.refresh_rotas()

    def _read_rotas_once(self) -> None:
        if not all(keeper.read_once for keeper in self.routes.rotas.values()):
            self.routes.refresh_rotas()

    def _keep_checking_members(self) -> None:
        self._read_rotas_once()
        while not self._stopped.is_set():
            self.routes.check_members(self._clock())
            self._members_checked.set()
            self._stopped.wait(ROTA_REFRESH)

    def _keep_stepping(self) -> None:
        # Wait for the first check of channel members, or a restart would announce that a missing person has joined.
        self._members_checked.wait(FIRST_MEMBER_CHECK)
        while not self._stopped.is_set():
            self._wake.clear()
            busy, applied_evaluation = False, self.overview.applied_evaluation
            try:
                busy = self.step()
            except StateError:
                # The store has logged the error.
                pass
            except Exception:
                log.exception("cannot update the incidents or queue their messages")
            if self.overview.applied_evaluation is not applied_evaluation and not self._stopped.is_set():
                self._on_new_evaluation()
            # Pause briefly, so that a burst of callbacks causes only one step.
            self._stopped.wait(BUSY_STEP / 4)
            self._wake.wait(BUSY_STEP if busy else IDLE_STEP)
