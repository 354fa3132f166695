"""Learns which run of another DAG a sensor waits for, from when the sensor has succeeded in the past.

Airflow does not store that. A sensor cannot succeed before the awaited run has, which rules out the runs that are too
new. If the sensor mostly succeeds just after the newest remaining run, it waits for that run. Otherwise it may wait for
an older one.
"""

from itertools import islice
from statistics import median
from typing import NamedTuple

from exporter.causes.dag_runs import DagRuns, TaskIds, date_of
from exporter.model.facts import Run, RunKind
from exporter.settings import MINUTE
from exporter.stats.timing.timeline import CLOCK_SKEW

PASSES = 8
_REAL_WAIT = MINUTE
_ODD_SHARE = 0.2
"""This fraction of a sensor's successes may contradict a lag, since people mark sensors as successes by hand."""


class Lag(NamedTuple):
    """How far the logical date of the run that a sensor waits for lies behind that of the sensor's own run."""

    seconds: float
    """The sensor waits for the last run dated at least this long before its own. Negative for a later run."""
    certain: bool
    """True if, in most runs, the sensor really waited and then succeeded just after the awaited run did."""
    reaction: float
    """How long the sensor usually takes to succeed once its condition is met."""


class _Pass(NamedTuple):
    """One past success of a sensor: its run and that run's logical date, when it could start, and when it ended."""

    run: Run
    date: float
    ready: float
    ended: float


class _Fit(NamedTuple):
    """How well one possible lag agrees with a sensor's past successes."""

    too_early: int
    """How often the sensor succeeded before the awaited run had."""
    regardless: int
    """How often the sensor succeeded although the awaited run never did, which `allowed_states` can permit."""
    lag: Lag


def learn_lag(waiter: DagRuns, task_id: str, target: DagRuns, awaited: TaskIds) -> Lag | None:
    """Learns which run a sensor waits for from the sensor's past successes. Returns None if it has none."""
    passes = _passes(waiter, task_id)
    if not passes:
        return None
    candidates = {0.0}
    for each in passes:
        # A backfill or a cleared run passes long after its date, when the newest upstream run is not the one it needs.
        is_on_time = each.run.kind is not RunKind.BACKFILL and not each.run.clears
        if is_on_time and (newest := _newest_success(target, awaited, each.ended)):
            candidates.add(each.date - date_of(newest))
    if len(candidates) > 1:
        # A sensor that was marked as a success says nothing about which run it needs.
        passes = [each for each in passes if not waiter.closed_after_its_tasks(each.run)] or passes
    fits = [_fit(seconds, passes, target, awaited) for seconds in sorted(candidates)]
    certain = (fit for fit in fits if fit.lag.certain and fit.too_early <= _ODD_SHARE * len(passes))
    if best := next(certain, None):
        return best.lag
    return min(fits, key=lambda fit: fit.too_early + fit.regardless).lag._replace(certain=False)


def _passes(waiter: DagRuns, task_id: str) -> list[_Pass]:
    tasks = ((run, waiter.past_task(run, task_id)) for run in reversed(waiter.regular) if run.id in waiter.facts.tasks)
    passes = (
        _Pass(run, date_of(run), waiter.ready_at(run, task_id), task.ended)
        for run, task in tasks
        if task and task.state == "success" and task.ended
    )
    return list(islice(passes, PASSES))


def _newest_success(target: DagRuns, awaited: TaskIds, moment: float) -> Run | None:
    for run in target.up_to(moment):
        succeeded = target.succeeded_at(run, awaited)
        if succeeded is not None and succeeded <= moment + CLOCK_SKEW:
            return run
    return None


def _fit(seconds: float, passes: list[_Pass], target: DagRuns, awaited: TaskIds) -> _Fit:
    too_early = regardless = waited = 0
    reactions = []
    for each in passes:
        run = target.latest_for(each.date - seconds)
        if run is None:
            continue
        succeeded = target.succeeded_at(run, awaited)
        if succeeded is None:
            if run.started is None or run.started > each.ended:
                too_early += not run.clears
            elif run.id in target.facts.tasks or not awaited:
                regardless += not run.clears
        elif succeeded > each.ended + CLOCK_SKEW:
            # A cleared run is no evidence, since clearing erases the time of its first success.
            too_early += not run.clears
        else:
            waited += succeeded > each.ready + _REAL_WAIT
            reactions.append(max(0, each.ended - max(succeeded, each.ready)))
    return _Fit(too_early, regardless, Lag(seconds, 2 * waited > len(passes), median(reactions or [0])))
