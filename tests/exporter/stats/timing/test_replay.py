from exporter.model.facts import Dag
from exporter.settings import DAY, HOUR
from exporter.stats.timing.replay import replay
from exporter.thresholds import Thresholds
from tests.support.facts import NOW, run


def test_a_run_that_had_not_ended_yet_is_not_known():
    runs = [run(due=NOW + hour * HOUR, seconds=1.5 * HOUR) for hour in range(8)]
    replayed = list(replay(Dag("etl"), runs, runs, Thresholds()))
    assert [len(each.earlier) for each in replayed] == [0, 0, 1, 2, 3, 4, 5, 6]
    assert [each.dag_timing.baseline(each.run) is not None for each in replayed] == [False] * 6 + [True] * 2


def test_no_more_is_known_than_the_reader_would_hold():
    runs = [run(due=NOW + day * DAY) for day in range(60)]
    [replayed] = replay(Dag("etl"), runs, runs[-1:], Thresholds())
    assert replayed.earlier == tuple(reversed(runs[-30:-1]))
