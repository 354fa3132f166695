"""Keeps the list of problems up to date. Each source is read in its own thread, and another runs the checks."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, TypeVar

from exporter.changes.findings import Findings
from exporter.checks.model import AirflowVerdicts
from exporter.checks.monitoring import RotaFault
from exporter.errors import first_line
from exporter.evaluate import SourceJudges, evaluate, without_sources
from exporter.evaluation import Evaluation
from exporter.feed import Feed, Reading
from exporter.registry import SOURCES, Airflow, Source, SourceContext, SourceSettings
from exporter.words import duration

log = logging.getLogger(__name__)

LOOK_FOR_CHANGES_EVERY = 2
"""Seconds between polls for the changes that no refresh reports: an expired answer, a broken rota, a dismissal."""
T = TypeVar("T")


class _Inputs(NamedTuple):
    """The arguments from which an `Evaluation` is made."""

    readings: Mapping[str, Reading[Any]]
    rota_faults: tuple[RotaFault, ...] = ()
    dismissed: frozenset[tuple[str, str]] = frozenset()
    findings: Findings = Findings()

    def new_readings(self, earlier: "_Inputs") -> dict[str, Any]:
        # Verdicts are compared by identity: they are large, and each answer makes new ones.
        return {
            name: reading
            for name, reading in self.readings.items()
            if reading.value is not earlier.readings[name].value or reading != earlier.readings[name]
        }

    def give_the_same_problems_as(self, earlier: "_Inputs") -> bool:
        """Whether the checks can be skipped, because these inputs would give the same problems as `earlier`.

        A new answer from statsd, or the same count of workers again, changes only the gauges.
        """
        return self[1:] == earlier[1:] and all(
            reading.value is not None
            and (before := earlier.readings[name].value) is not None
            and (name == "statsd" or (name == "workers" and reading.value == before))
            for name, reading in self.new_readings(earlier).items()
        )


class _EvaluationThread:
    """The thread that runs the checks, one job at a time.

    Until `start` is called, as in a command that reads once, jobs run in the caller's thread.
    """

    def __init__(self, when_idle: Callable[[], object]) -> None:
        self._when_idle = when_idle
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._one_at_a_time = threading.Lock()
        self._starting_or_stopping = threading.Lock()
        self.running = False
        self.busy_since: float | None = None

    def run(self, job: Callable[[], T]) -> T:
        """Runs `job`, waits for it, and returns its result or raises its exception."""
        result: Future[T] = Future()
        with self._starting_or_stopping:
            queued = self.running
            if queued:
                self._jobs.put((job, result))
        return result.result() if queued else self._do(job)

    def start(self) -> None:
        with self._starting_or_stopping:
            self.running = True
            # A daemon, so that an evaluation that hangs cannot hold up the exit.
            threading.Thread(target=self._loop, name="evaluate", daemon=True).start()

    def stop(self) -> None:
        """Stops the thread once the jobs that are already queued have run."""
        with self._starting_or_stopping:
            self.running = False
            self._jobs.put(None)

    def _do(self, job: Callable[[], T]) -> T:
        with self._one_at_a_time:
            self.busy_since = time.monotonic()
            try:
                return job()
            finally:
                self.busy_since = None

    def _loop(self) -> None:
        while True:
            try:
                waiting = self._jobs.get(timeout=LOOK_FOR_CHANGES_EVERY)
            except Empty:
                waiting = self._when_idle, Future()
            if waiting is None:
                return
            job, result = waiting
            try:
                result.set_result(self._do(job))
            except Exception as error:
                result.set_exception(error)


class Monitor:
    """Reads all configured sources in parallel, and keeps the newest `Evaluation` of their answers.

    A slow source delays neither the other sources nor a call to `evaluation`.
    """

    def __init__(
        self,
        settings: SourceSettings,
        clock: Callable[[], float] | None = None,
        *,
        read_only: bool = False,
        rota_faults: Callable[[], tuple[RotaFault, ...]] = tuple,
        dismissed: Callable[[], frozenset[tuple[str, str]]] = frozenset,
    ) -> None:
        """Creates the configured sources, without reading them yet.

        If `clock` is given, it replaces our clock and the database's, to check a recording or a past moment.
        """
        context = SourceContext(clock, read_only, wait_for_airflow=lambda: self.airflow.wait_for_first_refresh())
        self._rota_faults, self._dismissed = rota_faults, dismissed
        self._sources = [source for each in SOURCES if (source := each.open(settings, context))]
        self._changes = next(source.changes for source in self._sources if isinstance(source, Airflow))
        self._judges = SourceJudges(settings)
        self._thread = _EvaluationThread(when_idle=self._evaluate)
        self._feeds: dict[str, Feed[Any]] = {
            source.name: Feed(
                source.name,
                partial(self._read, source),
                source.interval,
                source.progress,
                source_name=source.source_name,
            )
            for source in self._sources
        }
        self.airflow: Feed[AirflowVerdicts] = self._feeds["airflow"]
        self._inputs = _Inputs(self._readings())
        self._newest = evaluate(**self._inputs.readings, rota_faults=(), dismissed=frozenset(), findings=Findings())
        self._withdrawn: tuple[Evaluation, list[Reading[Any]], Evaluation] | None = None
        """Caches the last call of `without_sources`: its two arguments, then its result."""
        self._last_error: str | None = None

    def evaluation(self) -> Evaluation:
        """Returns the newest evaluation, leaving out any source whose answer has expired.

        Any thread may call this. The result is the same object until something changes.
        """
        if not self._thread.running:
            self._thread.run(self._evaluate)
        newest, now = self._newest, self._readings()
        # The evaluating thread notices an expiry too, but it may be busy, or hang.
        expired = [
            self._with_the_true_error(now[reading.source])
            for reading in newest.readings
            if reading.source in now and reading.value is not None and now[reading.source].value is None
        ]
        if not expired:
            self._withdrawn = None
            return newest
        withdrawn = self._withdrawn
        if withdrawn is None or withdrawn[:2] != (newest, expired):
            withdrawn = self._withdrawn = newest, expired, without_sources(newest, expired)
        return withdrawn[2]

    def refresh_all(self) -> None:
        for feed in self._feeds.values():
            feed.refresh()
        # The first read of statsd can take long enough for the others to expire.
        for feed in self._feeds.values():
            if feed.expired:
                feed.refresh()
        self._thread.run(self._evaluate)
        self._look_for_changes()

    def start(self, on_refresh: Callable[[], None]) -> None:
        """Starts the threads that read the sources and run the checks.

        `on_refresh` is called in a source's thread each time that source's answer has been evaluated.
        """

        def after_refresh() -> None:
            self._thread.run(self._evaluate)
            on_refresh()

        def after_airflows_refresh() -> None:
            after_refresh()
            if self._look_for_changes():
                on_refresh()

        self._thread.start()
        for feed in self._feeds.values():
            feed.start(after_airflows_refresh if feed is self.airflow else after_refresh)

    def close(self) -> None:
        for feed in self._feeds.values():
            feed.stop()
        self._thread.stop()
        for source in self._sources:
            source.close()

    def _read(self, source: Source[Any]) -> object:
        """Reads a source, has the evaluation thread check the data, and returns the results.

        If that thread hangs, no read finishes, so every source expires and is reported as unknown.
        """
        verdicts = self._thread.run(partial(self._judges.judge, source.name, source.read()))
        if isinstance(verdicts, AirflowVerdicts):
            self._changes.before_evaluating(verdicts)
        return verdicts

    def _look_for_changes(self) -> bool:
        """Asks Airflow what changed before the current failures. Returns True if that led to a new evaluation."""
        newest = self._newest
        if newest.airflow.up and newest.airflow.value:
            self._changes.after_evaluating(newest.airflow.value, newest.problems)
        if self._changes.findings is self._inputs.findings:
            return False
        self._thread.run(self._evaluate)
        return True

    def _readings(self) -> dict[str, Reading[Any]]:
        return {name: feed.reading() for name, feed in self._feeds.items()}

    def _evaluate(self) -> None:
        """Updates the newest evaluation if its inputs have changed.

        An exception marks every source as unknown, so that old results are not taken for current ones. The exception is
        not raised, since it would end a source's thread.
        """
        try:
            inputs = _Inputs(self._readings(), self._rota_faults(), self._dismissed(), self._changes.findings)
            if self._last_error or not inputs.give_the_same_problems_as(self._inputs):
                evaluation = evaluate(
                    **inputs.readings,
                    rota_faults=inputs.rota_faults,
                    dismissed=inputs.dismissed,
                    findings=inputs.findings,
                )
                self._log_new_faults(evaluation)
                self._inputs, self._newest, self._last_error = inputs, evaluation, None
            elif readings := inputs.new_readings(self._inputs):
                self._inputs, self._newest = inputs, replace(self._newest, **readings)
        except Exception as error:
            reason = f"airflow-oncall failed to evaluate the data: {type(error).__name__}: {first_line(error)}"
            if reason != self._last_error:
                log.exception("cannot evaluate")
                unknown = [replace(each, value=None, error=reason, tried=True) for each in self._readings().values()]
                self._newest, self._last_error = without_sources(self._newest, unknown), reason

    def _log_new_faults(self, evaluation: Evaluation) -> None:
        known = {(fault.part, fault.error) for fault in self._newest.faults}
        for (part, error), fault in {(fault.part, fault.error): fault for fault in evaluation.faults}.items():
            if (part, error) not in known:
                log.error("cannot check %s:\n%s", fault.dag.dag_id if fault.dag else part.name, fault.trace)

    def _with_the_true_error(self, expired: Reading[Any]) -> Reading[Any]:
        """Returns a source's outdated reading. If our own checks hang, its error is replaced by one that says so.

        Otherwise the user would be sent to look at a source that works.
        """
        since = self._thread.busy_since
        if since is None or (busy := time.monotonic() - since) < self._feeds[expired.source].interval:
            return expired
        return replace(expired, error=f"airflow-oncall itself hangs: its checks have run for {duration(busy)}")
