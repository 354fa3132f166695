import pytest

from exporter.settings import DAY
from tests.support.facts import NOW, run
from tests.support.timing import FORK, FORK_EDGES, daily, executed, timing_of


def running_for(elapsed, longer):
    """Usual is 1,000 s."""
    durations = [1000] * (28 - len(longer)) + longer
    past = {run(due=NOW - ago * DAY, seconds=seconds): [] for ago, seconds in enumerate(durations, 1)}
    return timing_of(past | {run("running", NOW): []}).timing(NOW + elapsed).running[0]


@pytest.mark.parametrize(
    ("longer", "expected", "earliest", "latest"),
    [
        pytest.param([], 2000, 2000, 4000, id="none lasted as long"),
        pytest.param([2200], 2200, 2000, 4000, id="one is too few to go by"),
        pytest.param([9000], 9000, 2000, 9900, id="but it counts"),
        pytest.param([2200, 2400, 3000], 2400, 2000, 3300, id="three"),
        pytest.param(list(range(2100, 3000, 100)), 2500, 2100, 1.1 * 2900, id="nine"),
    ],
)
def test_the_range_comes_from_the_runs_that_lasted_as_long(longer, expected, earliest, latest):
    running = running_for(2000, longer)
    assert running.expected_finish == NOW + expected
    assert running.finish_range == pytest.approx((NOW + earliest, NOW + latest, len(longer)), abs=0.01, rel=0)


def test_a_run_within_usual_has_no_range():
    assert running_for(900, [3000]).finish_range is None


@pytest.mark.parametrize(
    ("spans", "earliest", "latest"),
    [
        pytest.param([(0,), (0, 600), ()], 5000 + 675, 10_000, id="a task is overdue"),
        pytest.param([(0, 4500), (0, 600), (4500,)], 5000 + 300, 5000 + 800, id="the slow task is over"),
    ],
)
def test_tasks_say_what_is_left(spans, earliest, latest):
    runs = daily(FORK) | executed(NOW, dict(zip(FORK, spans, strict=True)))
    [running] = timing_of(runs, FORK_EDGES).timing(NOW + 5000).running
    assert running.finish_range == (NOW + earliest, NOW + latest, 0)
