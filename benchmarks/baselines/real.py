"""Scores the "running long" limits and the forecast finish times on real histories, which have no labels."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean, median
from typing import NamedTuple

from exporter.model.facts import Dag, DagFacts, Run
from exporter.settings import MINUTE
from exporter.stats.timing.dag_timing import DagTiming
from exporter.stats.timing.replay import replay
from exporter.thresholds import Thresholds

LONG_JOB = 15 * MINUTE
MOMENTS = ("just past usual", "25% past usual", "at the limit")


class Outlook(NamedTuple):
    """How good the forecast range of finish times was, for a run that was still going at one of `MOMENTS`."""

    held: bool
    """True if the run finished within the range."""
    width: float
    """The range's width, as a share of the time for which the run had been going."""


class Judged(NamedTuple):
    """One successful run, with the limit and the forecasts that the job's earlier runs gave it."""

    seconds: float
    limit: float
    slower: bool
    """True if the job counted as "getting slower" when this run started."""
    outlooks: Mapping[str, Outlook]


def is_long_job(runs: Iterable[Run]) -> bool:
    return median([run.duration or 0 for run in runs if run.state == "success"] or [0]) >= LONG_JOB


def judge_history(runs: Sequence[Run], thresholds: Thresholds) -> list[Judged]:
    dag, judged = Dag(runs[0].dag_id), []
    successes = [run for run in runs if run.state == "success"]
    for run, earlier, dag_timing in replay(dag, runs, successes, thresholds):
        if baseline := dag_timing.baseline(run):
            seconds, outlooks = run.duration or 0, {}
            facts = DagFacts(dag, (run._replace(state="running", ended=None), *earlier), {})
            running = DagTiming(facts, thresholds, dag_timing)
            times = baseline.usual + 0.001, 1.25 * baseline.usual + 0.001, baseline.limit
            for moment, elapsed in zip(MOMENTS, times, strict=True):
                if elapsed < seconds and (span := running.timing(run.due + elapsed).running[0].finish_range):
                    held = span.earliest <= run.due + seconds <= span.latest
                    outlooks[moment] = Outlook(held, (span.latest - span.earliest) / elapsed)
            judged.append(Judged(seconds, baseline.limit, running.timing(run.due).getting_slower, outlooks))
    return judged


def over_limit(judged: Iterable[Judged], factor: float = 1) -> float:
    """Returns the share of runs that would have passed their limit if they had taken `factor` times as long."""
    return fmean(factor * each.seconds > each.limit for each in judged)


def slower_notices(judged: Sequence[Judged]) -> int:
    """Returns how many times the job began to count as "getting slower"."""
    return sum(each.slower and not (at and judged[at - 1].slower) for at, each in enumerate(judged))
