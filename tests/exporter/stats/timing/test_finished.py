import pytest

from exporter.settings import DAY
from exporter.stats.timing.dag_timing import DagTiming
from exporter.stats.timing.finished import FinishedRuns
from exporter.thresholds import Thresholds
from tests.support.facts import NOW
from tests.support.timing import FORK, FORK_EDGES, ROW, ROW_EDGES, daily, executed, facts_of

PAST = daily(FORK)
STARTED = executed(NOW, {"get_bookings": (0,), "get_reviews": (0,), "build_report": ()})
BEFORE = facts_of(PAST | STARTED, FORK_EDGES)


def test_what_finished_runs_say_is_kept_while_a_run_goes_on():
    earlier = FinishedRuns.of(BEFORE, Thresholds(), None)
    later = facts_of(PAST | executed(NOW, {"get_bookings": (0,), "get_reviews": (0, 600)}), FORK_EDGES)
    assert FinishedRuns.of(later, Thresholds(), earlier) is earlier
    assert earlier.task_baselines(NOW) is earlier.task_baselines(NOW + 1)


@pytest.mark.parametrize(
    ("runs", "edges", "settings"),
    [
        pytest.param(PAST | daily(ROW, 7, NOW - 6 * DAY), FORK_EDGES, {}, id="more runs"),
        pytest.param(dict(list(PAST.items())[:4]), FORK_EDGES, {}, id="fewer runs"),
        pytest.param({each: tasks[:1] for each, tasks in PAST.items()}, FORK_EDGES, {}, id="other tasks"),
        pytest.param({each._replace(clears=1): tasks for each, tasks in PAST.items()}, FORK_EDGES, {}, id="cleared"),
        pytest.param(PAST, ROW_EDGES, {}, id="other edges"),
        pytest.param(PAST, FORK_EDGES, {"limit_min_share": 2}, id="other settings"),
    ],
)
def test_nothing_outdated_is_kept(runs, edges, settings):
    def seen(dag_timing):
        timing = dag_timing.timing(NOW + 100)
        return timing.stats, timing.steps, timing.running[0].expected_finish

    earlier = DagTiming(BEFORE, Thresholds())
    outdated = seen(earlier)
    facts, thresholds = facts_of(runs | STARTED, edges), Thresholds(**settings)
    assert seen(DagTiming(facts, thresholds, earlier)) == seen(DagTiming(facts, thresholds)) != outdated
