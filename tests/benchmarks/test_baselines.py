from statistics import fmean, median

import pytest

from benchmarks.baselines.detection import OURS, SIMPLE_RULES, hangs_caught, over_dags, over_runs, score_kind
from benchmarks.baselines.forecast import CASES, forecast_errors, ranges_held
from benchmarks.baselines.warehouse import FEW_SECONDS, KINDS

SEED = 2
DAGS_PER_KIND = 10


@pytest.fixture(scope="module")
def scores():
    return {kind: score_kind(kind, SEED, DAGS_PER_KIND) for kind in KINDS}


def pooled(scores, rule):
    return [score for kind in KINDS if kind is not FEW_SECONDS for score in scores[kind][rule]]


@pytest.mark.parametrize("pool", [over_runs, over_dags])
def test_slow_runs_are_caught_and_ordinary_ones_left_alone(scores, pool):
    rates = pool(pooled(scores, OURS))
    assert rates.caught > 0.95
    assert rates.flagged <= 0.01


@pytest.mark.parametrize("rule", SIMPLE_RULES)
def test_the_simulation_is_hard_enough_to_fail_the_simple_rules(scores, rule):
    assert over_dags(pooled(scores, rule)).flagged > 0.02


def test_a_dag_of_a_few_seconds_is_flagged_only_when_it_hangs(scores):
    assert over_runs(scores[FEW_SECONDS][OURS]) == (0, 0)
    assert hangs_caught(scores[FEW_SECONDS][OURS]) == 1


def test_the_expected_finish_beats_start_plus_usual():
    errors = forecast_errors(SEED, 100)
    for case in CASES:
        assert median(errors[case, "ours"]) < median(errors[case, "start + usual"])


def test_the_range_holds_for_most_runs_that_reach_their_limit():
    held = ranges_held(SEED, 40)
    assert fmean(held["one task slow"]) > 0.7
    assert fmean(held["all tasks slow"]) > 0.7
