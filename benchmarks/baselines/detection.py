"""Scores our "running long" limit, and two simple rules, on simulated histories in which the slow runs are known."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from random import Random
from statistics import fmean, median
from typing import NamedTuple

from benchmarks.baselines.warehouse import Kind, SimulatedDag, simulate
from exporter.settings import MINUTE
from exporter.stats.timing.replay import replay
from exporter.thresholds import Thresholds

OURS = "ours"
HANG = 10 * MINUTE


def _mean_rule(durations: Sequence[float]) -> float:
    return 1.5 * fmean(durations[:10])


def _median_rule(durations: Sequence[float]) -> float:
    usual = median(durations)
    return usual + max(6 * median(abs(each - usual) for each in durations), usual / 4, 5 * MINUTE)


SIMPLE_RULES: dict[str, Callable[[Sequence[float]], float]] = {
    "1.5 × mean of 10": _mean_rule,
    "median of 20 + 6 MAD": _median_rule,
}
"""The rules to compare with. Each computes a limit from the durations of the last 20 successes, newest first."""
RULES = (OURS, *SIMPLE_RULES)


@dataclass
class Score:
    """Counts how many of one DAG's slow runs a rule caught, and how many ordinary runs it flagged by mistake."""

    slow: int = 0
    caught: int = 0
    ordinary: int = 0
    flagged: int = 0
    hangs_caught: int = 0
    """Runs, slow or not, that would have been flagged had they taken `HANG`."""

    def add(self, seconds: float, limit: float, slow: bool) -> None:
        self.hangs_caught += limit < HANG
        if slow:
            self.slow += 1
            self.caught += seconds > limit
        else:
            self.ordinary += 1
            self.flagged += seconds > limit


class Rates(NamedTuple):
    caught: float
    flagged: float


def score_kind(kind: Kind, seed: int, dags: int) -> dict[str, list[Score]]:
    """Simulates `dags` DAGs of one kind, and returns each rule's scores, one for each DAG."""
    scores = [_score(simulate(kind, Random(f"{seed} {kind.name} {number}"))) for number in range(dags)]
    return {rule: [each[rule] for each in scores] for rule in RULES}


def _score(simulated: SimulatedDag) -> dict[str, Score]:
    scores = {rule: Score() for rule in RULES}
    successes = [run for run in simulated.runs if run.state == "success"]
    for run, earlier, dag_timing in replay(simulated.dag, simulated.runs, successes, Thresholds()):
        if baseline := dag_timing.baseline(run):
            durations = list(islice((each.duration or 0 for each in earlier if each.state == "success"), 20))
            limits = {OURS: baseline.limit} | {name: rule(durations) for name, rule in SIMPLE_RULES.items()}
            for name, limit in limits.items():
                scores[name].add(run.duration or 0, limit, run.id in simulated.slow)
    return scores


def over_runs(scores: Sequence[Score]) -> Rates:
    return Rates(
        _share((each.caught, each.slow) for each in scores), _share((each.flagged, each.ordinary) for each in scores)
    )


def over_dags(scores: Sequence[Score]) -> Rates:
    """Averages the rates over DAGs, so that each DAG counts once, however often it runs."""
    return Rates(
        fmean(each.caught / each.slow for each in scores if each.slow),
        fmean(each.flagged / each.ordinary for each in scores if each.ordinary),
    )


def hangs_caught(scores: Sequence[Score]) -> float:
    return _share((each.hangs_caught, each.slow + each.ordinary) for each in scores)


def _share(pairs: Iterable[tuple[int, int]]) -> float:
    parts, wholes = zip(*pairs, strict=True)
    return float(sum(parts) / sum(wholes))
