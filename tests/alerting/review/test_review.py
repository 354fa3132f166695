"""The clock starts at 03:00 UTC."""

from alerting.review.figures import last_days
from exporter.checks.freshness import FreshnessVerdicts, MetricVerdict
from exporter.evaluate import evaluate
from exporter.feed import Reading
from exporter.metrics.exposition import Exposition
from exporter.model.freshness import UnknownMetric
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.announcements import bad, dag, fixed, good
from tests.support.facts import NOW
from tests.support.teams import ack

GOOD, BAD = good(), bad()
SIX = NOW + 3 * HOUR


def orders(channel, at, deadline=None):
    """Without a deadline, the table cannot be read."""
    channel.now = at
    if deadline:
        verdict = MetricVerdict("shop", "orders", at >= deadline, False, 0, None, deadline=deadline)
        channel.read("freshness", FreshnessVerdicts((verdict,)))
    else:
        channel.lose("freshness")
    channel.settle()
    return [each[1:] for each in last_days(channel.service.history, 30).projects]


def test_blindness_across_a_deadline_is_unknown_and_not_on_time(channel):
    assert orders(channel, NOW + HOUR, SIX) == [(1, 0, 0)]
    assert orders(channel, SIX - HOUR) == [(1, 0, 0)]
    assert orders(channel, SIX + HOUR) == [(0, 0, 1)]
    assert orders(channel, SIX + 2 * HOUR, SIX + DAY) == [(0, 0, 1)]
    assert last_days(channel.service.history, 1).projects[0].share is None


def test_the_days_without_a_service_are_unknown(channel):
    orders(channel, SIX + HOUR, SIX + DAY)
    assert orders(channel, SIX + HOUR + 3 * DAY, SIX + 4 * DAY) == [(1, 0, 3)]


def test_a_day_stays_late_and_an_unread_source_keeps_its_metrics(channel):
    orders(channel, SIX + MINUTE, SIX)
    assert orders(channel, SIX + 10 * MINUTE, SIX + DAY) == [(0, 1, 0)]
    for now, unknown in ((SIX + DAY + HOUR, [UnknownMetric("shop", "orders")]), (SIX + 2 * DAY, [])):
        channel.now = now
        channel.read("freshness", FreshnessVerdicts((), tuple(unknown)))
        channel.settle()
    assert last_days(channel.service.history, 30).projects == [("shop", 0, 1, 1)]


def test_one_message_that_names_many_is_one_page(channel):
    channel.show(*(dag(GOOD, BAD, dag_id=f"dag{number}") for number in range(12)))
    figures = last_days(channel.service.history, 1)
    assert (figures.opened, figures.pages, sum(channel.gauges("pages_total").values())) == (12, 1, 1)


def test_a_pause_is_no_recovery_and_blindness_is_no_quiet_time(channel):
    channel.show(dag(GOOD, BAD))
    channel.show(dag(GOOD, BAD, paused=True), after=115)
    channel.lose("airflow")
    channel.settle()
    channel.now += 3 * MINUTE
    channel.settle()
    figures = last_days(channel.service.history, 1)
    assert (figures.to_recover, figures.costliest[0].open_seconds, figures.blind_seconds) == (None, 120, 180)


def test_the_copy_is_kept_until_something_changes(channel):
    before = channel.service.history
    channel.show(dag(GOOD))
    assert channel.service.history is before
    channel.show(dag(GOOD, BAD), after=1)
    assert (len(before.incidents), len(channel.service.history.incidents)) == (0, 1)


def test_two_replicas_count_each_thing_once_between_them(channel):
    first, second = channel.service, channel.another_service()
    second.step()
    channel.show(dag(GOOD, BAD))
    ack(channel, "etl")
    channel.show(dag(GOOD, BAD))
    assert len(first.history.incidents) == 1
    channel.close()
    channel.service = second
    channel.show(dag(GOOD, fixed(BAD)))
    for name in ("incidents_total", "pages_total", "acknowledgements_total", "recoveries_total"):
        assert sum(each.value for each in first.samples() + second.samples() if each.metric.short_name == name) == 1

    scrape = Exposition().render(evaluate(Reading("airflow")), second.samples()).decode()
    assert (
        'TYPE airflow_oncall_recoveries_total counter\nairflow_oncall_recoveries_total{route="default"} 1.0' in scrape
    )


def test_seven_days_are_seven_days_of_metrics_and_one_is_one(channel):
    for day in range(10):
        orders(channel, SIX + HOUR + day * DAY, SIX + (day + 1) * DAY)
    assert [sum(last_days(channel.service.history, days).projects[0][1:]) for days in (7, 1)] == [7, 1]
