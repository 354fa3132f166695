"""Random faults in random graphs, against what the simulation knows to be true."""

from dataclasses import replace
from math import inf
from random import Random

import pytest

from benchmarks.causes.graph import random_graph
from benchmarks.causes.nights import TONIGHT, Nights
from benchmarks.causes.slow_nights import slow_night
from exporter.model.facts import Waits
from exporter.model.gaps import Fact, Gap
from exporter.problems.problem import chain_of
from exporter.settings import HOUR
from tests.support.bad_nights import bad_night
from tests.support.facts import judge
from tests.support.gauges import evaluation_of


@pytest.mark.parametrize("seed", range(60))
def test_the_roots_are_the_faulty_dags_and_name_all_that_they_hold_up(seed):
    nights, faulty = bad_night(seed)
    held_up = {dag_id: nights.held_up(dag_id) for dag_id in faulty}
    facts = nights.facts(TONIGHT + Random(seed).uniform(12, 23) * HOUR)
    if seed % 3 == 0:
        facts = replace(facts, waits=Waits(), gaps={Fact.ASSET_ARRIVALS: Gap("the role has no grant")})
    problems = {problem.id: problem for problem in evaluation_of(judge(facts)).problems}
    roots = [problem for problem in problems.values() if problem.cause is None]
    assert sorted(root.subject for root in roots) == sorted(held_up)
    assert {root.subject: set(root.holds_up) for root in roots} == held_up
    for problem in problems.values():
        assert chain_of(problem, problems)[0].id == (problem.cause or problem.id)


@pytest.mark.parametrize("seed", range(4))
def test_a_good_night_raises_nothing(seed):
    nights = Nights(random_graph(Random(seed), 30), seed)
    for hours in (0.3, 1.1, 2.4, 3.6, 5):
        assert evaluation_of(judge(nights.facts(TONIGHT + hours * HOUR))).problems == ()


def test_late_metrics_are_warned_of():
    """Too few nights for the rates, which `make bench-accuracy` measures."""
    outcomes = list(slow_night(seed=1, median_delay=4 * HOUR))
    far_too_late = [each for each in outcomes if each.foreseeable and each.arrived > each.deadline + HOUR / 4]
    assert far_too_late
    assert all(each.warned_in_time and each.cause_named for each in far_too_late)
    assert all(each.warned == inf for each in outcomes if each.arrived < each.deadline - 0.6 * HOUR)
