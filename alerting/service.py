"""Everything that ends in the chat, with its threads and clocks."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC
from pathlib import Path
from zoneinfo import ZoneInfo

from apscheduler.schedulers.background import BackgroundScheduler

from alerting.chat import connect
from alerting.chat.settings import ChatSettings
from alerting.incidents.announcer import Announcer
from alerting.incidents.model import Moment
from alerting.incidents.rota_watch import RotaWatch
from alerting.outbox.courier import Courier
from alerting.reports.reporter import Report, Reporter
from alerting.rota.keeper import RotaKeeper
from alerting.rota.settings import RotaSettings
from alerting.settings import ReportSettings, TracebackSettings
from alerting.state.store import StateError, StateStore
from alerting.templates.renderer import Renderer
from alerting.tracebacks.callback import Callback
from alerting.tracebacks.search import LogSearch
from alerting.tracebacks.shelf import Shelf
from alerting.tracebacks.trace import Trace
from exporter.errors import ConfigError, OncallError
from exporter.metrics.metric import Sample
from exporter.settings import validate
from exporter.snapshot import Snapshot
from exporter.sources.airflow.settings import AirflowSettings
from exporter.words import count

log = logging.getLogger(__name__)

# A source that hangs reports no refresh, so the snapshot is looked at this often anyway.
IDLE_STEP = 10.0
BUSY_STEP = 1.0
REPORT_MINUTES = {Report.HOURLY: "0", Report.FRESHNESS: "*/15"}
NO_CHAT = "there is no `chat` section in the config, so a report has nowhere to go"


class AlertingService:
    """Without `chat` it only keeps the rota, and never touches the state file."""

    def __init__(
        self,
        *,
        chat: ChatSettings | None,
        rota: RotaSettings | None,
        reports: ReportSettings,
        tracebacks: TracebackSettings,
        airflow: AirflowSettings,
        timezone: ZoneInfo,
        state_dir: Path,
        secrets: set[str],
        snapshot: Callable[[], Snapshot],
        prompt_refresh: Callable[[], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._snapshot, self._prompt_refresh, self._clock, self._secrets = snapshot, prompt_refresh, clock, secrets
        self._started = clock()
        self._rota = RotaWatch(RotaKeeper(rota, airflow, timezone, state_dir)) if rota else None
        self._store = StateStore(state_dir, clock)
        self.courier = Courier(self._store, connect(chat), clock) if chat else None
        renderer = Renderer(timezone, chat.templates_dir if chat else None)
        self._shelf = Shelf(self._store, clock)
        self._logs = LogSearch(tracebacks, secrets, self._add_traces)
        self._announcer = Announcer(self._store, renderer, self._shelf, secrets)
        self._reporter = Reporter(reports, timezone, renderer, secrets)
        self._turn = threading.Lock()
        self._announcing = True
        self._wake, self._stopped = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._keep_announcing, name="incidents", daemon=True)
        self.scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
        if chat and not reports.triggered_only:
            for report, minute in REPORT_MINUTES.items():
                self.scheduler.add_job(self._report_on_the_clock, "cron", [report], id=report, minute=minute)

    def start(self) -> None:
        self.scheduler.start()
        # Daemons, so that a frozen database cannot hold up the exit.
        if self._rota:
            threading.Thread(target=self._rota.keep_fresh, args=(self._stopped,), name="rota", daemon=True).start()
        if self.courier:
            self.courier.start()
            self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._wake.set()
        if self.scheduler.running:
            self.scheduler.shutdown(wait=False)
        if self._thread.is_alive():
            self._thread.join(BUSY_STEP)
        if self.courier:
            self.courier.stop()
        if self._rota:
            self._rota.keeper.close()
        self._store.close()

    def on_refresh(self) -> None:
        self._wake.set()

    def samples(self) -> list[Sample]:
        rota = self._rota.keeper.samples(self._clock()) if self._rota else []
        return rota + (self.courier.samples(announcing=self._announcing) if self.courier else [])

    def on_duty(self) -> str | None:
        person = self._rota.keeper.on_duty(self._clock()) if self._rota else None
        return person.name if person else None

    def receive_callback(self, payload: object) -> None:
        """It announces nothing: callbacks repeat, and can name a task that has not failed."""
        callback = validate(Callback, payload, "the callback")
        if self.courier:
            self._add_traces(callback.traces(self._secrets))
        self._prompt_refresh()

    def step(self) -> bool:
        """Announces what the snapshot shows. True if a reply waits for its traceback."""
        with self._turn:
            return self._announce(self._moment())

    def run_report(self, name: str) -> None:
        """For the clock and the check DAGs."""
        if name not in list(Report):
            raise ConfigError(f"the reports are {' and '.join(Report)}")
        if self.courier is None:
            raise ConfigError(NO_CHAT)
        with self._turn:
            moment = self._moment()
            # First, so that a new failure is mentioned in its own thread and not in the report as well.
            self._announce(moment)
            with self._store.transaction() as state:
                self._reporter.post(Report(name), moment, state)
        self.courier.wake()

    def post_report_now(self, report: Report) -> int:
        """For the command line. Returns the number of messages, once they are delivered."""
        if self.courier is None:
            raise ConfigError(f"{NO_CHAT}; --dry-run prints it")
        moment = self._moment()
        with self._store.transaction() as state:
            keys = self._reporter.post(report, moment, state, by_hand=True)
        self.courier.deliver_due()
        if error := self.courier.chat_error or self._store.error:
            raise OncallError(f"the report waits in the outbox: {error}")
        with self._store.transaction() as state:
            letters = [letter for key in keys if (letter := state.letter(key))]
            if any(letter.waiting_since for letter in letters):
                raise OncallError("the report waits in the outbox: another process is delivering, and will post it")
            if refused := sum(letter.given_up_at is not None for letter in letters):
                raise OncallError(f"the chat refused {count(refused, 'message')} of the report")
        return len(keys)

    def preview_report(self, report: Report) -> list[str]:
        return self._reporter.preview(report, Moment(self._snapshot(), self._clock()))

    def _moment(self) -> Moment:
        snapshot, now = self._snapshot(), self._clock()
        if self._rota is None:
            return Moment(snapshot, now, now - self._started)
        broken, keeper = self._rota.is_broken(snapshot.airflow), self._rota.keeper
        return Moment(snapshot, now, now - self._started, keeper.on_duty(now), keeper.error, broken)

    def _announce(self, moment: Moment) -> bool:
        replies = self._announcer.announce(moment).replies
        if airflow := moment.snapshot.airflow.value:
            # Those that a mention waits for go first.
            wanted = [reply.attempt for reply in sorted(replies, key=lambda reply: reply.posted) if reply.attempt]
            self._logs.look_for(wanted, airflow.links.release, moment.now)
        if self.courier:
            self.courier.wake()
        return not all(reply.posted for reply in replies)

    def _add_traces(self, traces: dict[str, Trace]) -> None:
        self._shelf.add(traces)
        self._wake.set()

    def _keep_announcing(self) -> None:
        while not self._stopped.is_set():
            self._wake.clear()
            busy = False
            try:
                # The store logs its own faults.
                with suppress(StateError):
                    busy = self.step()
                self._announcing = True
            except Exception:
                # Nothing reaches the outbox, so its own gauges would show all well.
                self._announcing = False
                log.exception("cannot announce incidents")
            # A burst of callbacks makes one step.
            self._stopped.wait(BUSY_STEP / 4)
            self._wake.wait(BUSY_STEP if busy else IDLE_STEP)

    def _report_on_the_clock(self, report: Report) -> None:
        try:
            self.run_report(report)
        except OncallError as error:
            log.warning("the %s report is left out: %s", report, error)
