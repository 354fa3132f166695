import pytest

from airflow_oncall.durations.story import fine_duration, where_time_went
from tests.support.facts import NOW
from tests.support.timing import ROW, ROW_EDGES, daily, executed, timing_of


@pytest.mark.parametrize(
    ("spans", "seconds", "sentence"),
    [
        (
            [(0, 1200), (1200, 3600), (3600, 4500)],
            4500,
            "It is 30 min over usual, mostly in get_reviews, which worked for 40 min and usually takes 10 min.",
        ),
        (
            [(0, 2400), (2400, 3600), (3600, 5400)],
            5400,
            "It is 45 min over usual, spread over several tasks;"
            " the most went to get_bookings, which worked for 40 min and usually takes 20 min.",
        ),
        (
            [(0, 1200), (1200, 1800), (3600, 4500)],
            4500,
            "It is 30 min over usual, mostly in waiting: build_report waited longest, 30 min.",
        ),
        (list(ROW.values()), 4500, "It is 30 min over usual, and no task's own time accounts for that."),
        ([(0, 1200), (), ()], 3000, "It is held up by get_reviews, which has waited 30 min."),
    ],
)
def test_where_the_time_went(spans, seconds, sentence):
    runs = daily(ROW) | executed(NOW, dict(zip(ROW, spans, strict=True)))
    assert where_time_went(timing_of(runs, ROW_EDGES).timing(NOW + seconds).steps, seconds, usual=2700) == sentence


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.4, "0.40 s"), (59.999, "1 min"), (88.188, "1 min 28 s"), (2110, "35 min")]
)
def test_fine_duration(seconds, text):
    assert fine_duration(seconds) == text
