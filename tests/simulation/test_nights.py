"""As many seeded nights as take about a minute. `make simulate` plays a thousand."""

import subprocess
import sys
from functools import cache

import pytest

from tests.simulation.night import Night
from tests.simulation.story import story_of

NIGHTS = 20
WITH_RARE_ORDERS = (288, 366, 383, 1945, 2059)
"""Further seeds, whose rare orders of events have no scene of their own in `tests/alerting/dispatch/`."""
PRODUCT = ("airflow_oncall", "alerting", "dashboards", "exporter", "oncall_demo")


@cache
def played(seed):
    return Night(seed).play()


@pytest.mark.parametrize("seed", [*range(NIGHTS), *WITH_RARE_ORDERS])
def test_a_night_keeps_to_the_rule(seed):
    result = played(seed)
    assert result.counts["DAGs"] >= 20
    assert result.counts["refreshes"] >= 100
    if result.violations:
        pytest.fail(story_of(result, result.violations[0]), pytrace=False)


def test_a_seed_gives_the_same_night_in_another_process():
    program = "from tests.simulation.night import Night; print(*Night(3).play().story, sep='\\n')"
    there = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert there.splitlines() == list(map(str, played(3).story))


def test_the_judge_shares_no_code_with_the_product():
    program = "import sys, tests.simulation.judge.pages; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "tests.simulation.judge.excuses" in imported
    assert [name for name in imported if name.startswith((*PRODUCT, "tests.support"))] == []
