"""Schedules the queries that ask Airflow what changed before a failure, and caches their answers.

They run in the thread that reads Airflow, within a time limit.
"""

import logging
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from heapq import nsmallest
from typing import Generic, NamedTuple, TypeVar

from exporter.changes.comparison import Comparison, compare_failure, compare_step_up
from exporter.changes.edits import EditHistory
from exporter.changes.events import FailedTry, Heartbeats, read_failure_event
from exporter.changes.findings import Findings, TryFindings, own_tries
from exporter.changes.suspects import PARSE_DELAY, Suspects, short_commit
from exporter.checks.model import AirflowVerdicts
from exporter.errors import SourceError, first_line
from exporter.model.records import NotShownError, Records
from exporter.problems import kinds
from exporter.problems.changes import OldCommit, WhatChanged
from exporter.problems.problem import Problem
from exporter.settings import MINUTE
from exporter.sources.airflow_common.settings import AirflowSettings

log = logging.getLogger(__name__)
T = TypeVar("T")


class Budget(NamedTuple):
    """A time limit, in seconds, for a round of queries. The queries that do not fit wait for the next refresh."""

    start_within: float
    """After this long, no further query is started."""
    end_within: float
    """After this long, the running query is abandoned."""


BEFORE_A_PAGE = Budget(1.5, 2)
AFTER_A_REFRESH = Budget(2, 10)
FOR_A_COMMAND = Budget(30, 60)
"""A command such as `status` gets more time, since it has no next refresh."""
_RETRY_AFTER = MINUTE
_MOST_TRIES = 4


@dataclass(frozen=True)
class _Answer(Generic[T]):
    value: T
    ask_again_at: float = math.inf
    tries: int = 1


class ChangeFinder:
    """Searches Airflow's records for what changed before each failure or slowdown, and for lost workers.

    `once` is true for a command such as `status`, which reads Airflow a single time.
    """

    def __init__(self, records: Records, history: EditHistory, settings: AirflowSettings, *, once: bool) -> None:
        self.findings = Findings()
        """The answers so far. Any thread may read this, and it is the same object until something new is found."""
        self._records, self._history, self._once = records, history, once
        self._look_every = settings.reconcile
        # Airflow counts as unreadable after three missed refreshes, which these queries must never cause.
        self._longest = math.inf if once else settings.refresh
        self._heartbeats = Heartbeats(records)
        self._heartbeat_failures = 0
        self._comparisons: dict[FailedTry, Comparison | None] = {}
        self._changes: dict[Comparison, _Answer[WhatChanged]] = {}
        self._tries: dict[FailedTry, _Answer[TryFindings]] = {}
        self._next_round = -math.inf
        self._last_error: str | None = None

    def before_evaluating(self, airflow: AirflowVerdicts) -> None:
        """Checks whether newly failed tasks were lost with their worker.

        This must come before the evaluation, because a lost worker gets one page in place of a page for each DAG.
        """
        with self._within(BEFORE_A_PAGE) as has_time, self._logging_errors():
            self._check_heartbeats(airflow, has_time)

    def after_evaluating(self, airflow: AirflowVerdicts, problems: Sequence[Problem]) -> None:
        """Asks Airflow what changed before each failure or slowdown, and records the DAGs' current hashes.

        This comes after the evaluation, so that it delays no page.
        """
        with self._within(FOR_A_COMMAND if self._once else AFTER_A_REFRESH) as has_time:
            with self._logging_errors():
                self._check_heartbeats(airflow, has_time)
            with self._logging_errors():
                self._investigate(airflow, problems, has_time)
            if has_time():
                with self._logging_errors():
                    self._record_hashes(airflow)
        self._history.save(airflow.now)

    @contextmanager
    def _within(self, budget: Budget) -> Iterator[Callable[[], bool]]:
        """Applies a time limit to the queries in the block. Yields a function that says whether another may start."""
        longest = min(budget.end_within, self._longest)
        last_start = time.monotonic() + longest * budget.start_within / budget.end_within
        with self._records.within(longest):
            yield lambda: time.monotonic() < last_start

    @contextmanager
    def _logging_errors(self) -> Iterator[None]:
        """Logs and swallows any exception in the block, so that Airflow is still watched and failures still page."""
        try:
            yield
        except Exception as error:
            if (reason := f"{type(error).__name__}: {first_line(error)}") != self._last_error:
                log.warning("cannot read what changed: %s", reason, exc_info=not isinstance(error, SourceError))
            self._last_error = reason

    def _publish(self, findings: Findings) -> None:
        if findings != self.findings:
            self.findings = findings

    def _check_heartbeats(self, airflow: AirflowVerdicts, has_time: Callable[[], bool]) -> None:
        heartbeats = self._heartbeats
        failures = heartbeats.unchecked(airflow)
        self._carry_answers_over(failures, airflow)
        try:
            if failures:
                heartbeats.check(failures, airflow.now, has_time)
            self._heartbeat_failures = 0
        except NotShownError:
            heartbeats.give_up_on(failures)
        except SourceError:
            self._heartbeat_failures += 1
            if self._heartbeat_failures >= _MOST_TRIES:
                heartbeats.give_up_on(failures)
            raise
        finally:
            self._publish(replace(self.findings, losses=heartbeats.losses, lost_workers=heartbeats.lost_workers))

    def _investigate(self, airflow: AirflowVerdicts, problems: Sequence[Problem], has_time: Callable[[], bool]) -> None:
        """Finds what changed before each failure and slowdown in `problems`, most urgent first, while time remains."""
        failures = self._compare_failures(airflow, problems)
        slowdowns = dict(_compare_slowdowns(airflow, problems))
        comparisons = dict.fromkeys(filter(None, (*failures.values(), *slowdowns.values())))
        self._changes = {key: answer for key, answer in self._changes.items() if key in comparisons}
        self._tries = {key: answer for key, answer in self._tries.items() if key in failures}
        for failed, comparison in (*failures.items(), *((None, each) for each in slowdowns.values())):
            if failed and _is_due(self._tries.get(failed), airflow.now) and has_time():
                self._tries[failed] = self._read_try_findings(failed, airflow)
            if comparison and _is_due(self._changes.get(comparison), airflow.now) and has_time():
                self._changes[comparison] = self._ask_what_changed(comparison, airflow.now)

        def answered(asked: Iterable[tuple[T, Comparison | None]]) -> dict[T, WhatChanged]:
            return {
                key: self._changes[comparison].value if comparison else WhatChanged(last_good_run=None)
                for key, comparison in asked
                if comparison is None or comparison in self._changes
            }

        findings = replace(
            self.findings,
            failure_changes=answered(self._comparisons.items()),
            slowdown_changes=answered(slowdowns.items()),
            tries={failed: answer.value for failed, answer in self._tries.items()},
        )
        self._publish(findings)

    def _compare_failures(
        self, airflow: AirflowVerdicts, problems: Sequence[Problem]
    ) -> dict[FailedTry, Comparison | None]:
        """Maps each problem's first failed task to its last good and first bad run, or to None with no good run."""
        failures = [failed for problem in problems for failed in own_tries(problem, airflow)[:1]]
        found = {failed: self._comparison_for(failed, airflow) for failed in failures}
        # While a DAG's history is still being read, its last success may yet turn up.
        self._comparisons = {key: each for key, each in found.items() if not airflow.dags[key.dag_id].facts.filling}
        return found

    def _comparison_for(self, failed: FailedTry, airflow: AirflowVerdicts) -> Comparison | None:
        if failed in self._comparisons:
            return self._comparisons[failed]
        facts = airflow.dags[failed.dag_id].facts
        comparison = None if facts.filling else compare_failure(facts, failed.run_id, failed.task_id)
        return comparison and next((each for each in self._changes if each.is_the_same_as(comparison)), comparison)

    def _carry_answers_over(self, failures: Iterable[FailedTry], airflow: AirflowVerdicts) -> None:
        """Reuses the cached changes for a task that has failed again, so that they do not briefly vanish from its
        message.
        """
        answered = {(each.dag_id, each.task_id) for each in self._changes}
        again = (failed for failed in failures if (failed.dag_id, failed.task_id) in answered)
        comparisons = ((failed, self._comparison_for(failed, airflow)) for failed in again)
        if known := {
            failed: self._changes[each].value for failed, each in comparisons if each and each in self._changes
        }:
            self._publish(replace(self.findings, failure_changes={**self.findings.failure_changes, **known}))

    def _ask_what_changed(self, comparison: Comparison, now: float) -> _Answer[WhatChanged]:
        suspects = Suspects(comparison, self._records, self._history)
        changes = suspects.find(now)
        tries = self._changes[comparison].tries + 1 if comparison in self._changes else 1
        if suspects.worth_a_retry and tries < _MOST_TRIES:
            return _Answer(changes, now + _RETRY_AFTER, tries)
        # The task may have run an edit that Airflow has not parsed yet, so ask again after the next parse.
        parsed_by = comparison.bad.ended + PARSE_DELAY
        return _Answer(changes, parsed_by if now < parsed_by else math.inf, tries)

    def _read_try_findings(self, failed: FailedTry, airflow: AirflowVerdicts) -> _Answer[TryFindings]:
        tries = self._tries[failed].tries + 1 if failed in self._tries else 1
        about = TryFindings()
        try:
            about = about._replace(old_commit=self._old_commit(failed, airflow))
            about = about._replace(event=read_failure_event(failed, self._records, airflow.links.release))
        except NotShownError:
            pass
        except SourceError:
            return _Answer(about, airflow.now + _RETRY_AFTER if tries < _MOST_TRIES else math.inf, tries)
        return _Answer(about)

    def _old_commit(self, failed: FailedTry, airflow: AirflowVerdicts) -> OldCommit | None:
        runs = airflow.dags[failed.dag_id].facts.runs
        was_cleared = any(run.clears for run in runs if run.run_id == failed.run_id)
        ran = self._records.commit(failed.dag_id, failed.run_id) if was_cleared else None
        latest = self._records.latest_commit(failed.dag_id) if ran else None
        return OldCommit(short_commit(ran), short_commit(latest)) if ran and latest and ran != latest else None

    def _record_hashes(self, airflow: AirflowVerdicts) -> None:
        """Records the hashes of each DAG's code and structure periodically, to compare with after a later failure.

        A command that reads once skips this, since it saves nothing.
        """
        now, history = airflow.now, self._history
        if self._once or 0 < self._next_round - now <= self._look_every:
            return
        due = [dag_id for dag_id in airflow.dags if abs(now - history.looked(dag_id)) >= self._look_every]
        chosen = nsmallest(self._records.dags_per_refresh, due, key=history.looked)
        self._next_round = -math.inf if len(chosen) < len(due) else now + self._look_every
        try:
            history.note(chosen, self._records.stamps(chosen) if chosen else {}, now)
        except SourceError:
            self._next_round = now + self._look_every
            raise
        finally:
            self._publish(replace(self.findings, last_edits=history.last_changes(airflow.dags.keys(), now)))


def _is_due(answer: _Answer[T] | None, now: float) -> bool:
    return answer is None or now >= answer.ask_again_at


def _compare_slowdowns(airflow: AirflowVerdicts, problems: Iterable[Problem]) -> Iterator[tuple[str, Comparison]]:
    for problem in problems:
        if problem.kind is kinds.GETTING_SLOWER:
            verdict = airflow.dags[problem.subject]
            step = verdict.timing.step_up
            if step and (comparison := compare_step_up(verdict.facts, step.first_run)):
                yield problem.subject, comparison
