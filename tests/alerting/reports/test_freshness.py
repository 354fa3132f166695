from datetime import UTC, datetime

import pytest

from alerting.settings import ReportSettings
from alerting.silences import Silence, add_silence
from exporter.checks.freshness import FreshnessVerdicts, MetricVerdict
from exporter.errors import ConfigError
from exporter.feed import Reading
from exporter.model.freshness import UnknownMetric
from exporter.settings import DAY, HOUR, MINUTE, validate

MORNING = datetime(2026, 11, 4, 9, tzinfo=UTC).timestamp()


def metrics(project="shop", late=0, missing=0, overdue=2.25 * HOUR):
    """Ten of them."""
    kinds = [(True, False)] * late + [(True, True)] * missing + [(False, False)] * (10 - late - missing)
    return [
        MetricVerdict(project, f"m{number}", stale, gone, overdue * stale, None)
        for number, (stale, gone) in enumerate(kinds)
    ]


@pytest.fixture
def channel(channel):
    """Late metrics are incidents too; a silence keeps those out of the way."""
    with channel.service.store.transaction() as state:
        add_silence(state, Silence("a test", "only the report", MORNING + 30 * DAY))
    return channel


def check(channel, *projects, at=MORNING):
    channel.now = at
    channel.read("freshness", FreshnessVerdicts(tuple(metric for project in projects for metric in project)))
    channel.report("freshness")


def test_late_and_missing_metrics_are_named_apart_in_their_projects_reply(channel):
    check(channel, metrics("ads"), metrics(late=1, missing=1))
    (root,), (reply,) = channel.roots, channel.replies
    assert root.text.splitlines()[1:] == [
        "█████████░ 18 of 20 fresh",
        "1 late and 1 missing, in 1 of 2 projects:",
        "shop 8/10",
    ]
    assert reply.text.splitlines() == [
        "🟠 shop, as of 4 Nov 09:00 UTC",
        "████████░░ 8 of 10 fresh",
        "• m1 is missing, expected 2 h 15 min ago",
        "• m0 is 2 h 15 min late",
    ]
    assert channel.mentions == []


def test_of_25_late_projects_only_changes_are_sent(channel):
    def projects(**fields):
        return [metrics(f"p{number:02}", late=2, **fields) for number in range(25)]

    check(channel, *projects())
    assert (len(channel.roots), len(channel.replies)) == (1, 25)
    requests = channel.chat.requests
    channel.restart()
    check(channel, *projects(overdue=2.5 * HOUR), at=MORNING + 15 * MINUTE)
    assert channel.chat.requests == requests

    check(channel, metrics("p00"), *projects()[1:], at=MORNING + 30 * MINUTE)
    assert channel.chat.requests == requests + 2
    assert "202 of 250 fresh" in channel.roots[0].text
    assert channel.replies[0].text.startswith("✅ p00")


def test_lateness_is_brought_up_to_date_as_it_doubles(channel):
    check(channel, metrics(late=1))
    check(channel, metrics(late=1, overdue=4 * HOUR), at=MORNING + 2 * HOUR)
    assert "m0 is 4 h late" in channel.replies[0].text


def test_each_day_has_its_own_root(channel):
    for day in range(2):
        check(channel, metrics(), at=MORNING + day * DAY)
    assert [root.text.splitlines()[1] for root in channel.roots] == ["██████████ 10 of 10 fresh"] * 2


def test_a_table_that_cannot_be_read_is_unknown(channel):
    check(channel, metrics(late=1))
    channel.lose("freshness", "permission denied")
    channel.report("freshness")
    root, reply = channel.roots[0], channel.replies[0]
    assert "unknown" in root.text
    assert "permission denied" in root.text
    assert "of 10" not in root.text
    assert reply.edits == 0

    check(channel, metrics(late=1), at=MORNING + HOUR)
    assert "9 of 10" in root.text


def test_a_project_that_is_dropped_is_not_called_fresh(channel):
    check(channel, metrics("ads"), metrics(late=1))
    check(channel, metrics("ads"))
    assert "shop is no longer watched" in channel.replies[0].text


@pytest.mark.parametrize(
    ("settings", "utc_hours", "roots"),
    [
        ({}, [7.75, 20.25], 0),
        ({}, [20], 1),
        ({"timezone": "America/Chicago"}, [13.75], 0),
        ({"timezone": "America/Chicago"}, [14, 25], 1),
        ({"freshness_from": "22:00", "freshness_until": "6:00"}, [12], 0),
        ({"freshness_from": "22:00", "freshness_until": "6:00"}, [23, 29], 1),
        ({"freshness_from": "0", "freshness_until": "24:00"}, [3, 23.75, 24], 2),
    ],
)
def test_hours(channel, settings, utc_hours, roots):
    channel.restart(reports=settings)
    for hour in utc_hours:
        check(channel, metrics(), at=MORNING + (hour - 9) * HOUR + 20)
    assert len(channel.roots) == roots


def test_an_hour_that_does_not_exist_is_named():
    with pytest.raises(ConfigError, match="freshness_until: '25:00' is not a time of day"):
        validate(ReportSettings, {"freshness_until": "25:00"}, "config")


def test_a_trigger_is_harmless_without_a_metrics_table(channel):
    channel.now = MORNING
    channel.report("freshness")
    assert channel.chat.posts() == []


def test_a_blind_source_makes_its_metrics_unknown_and_nothing_green(channel):
    check(channel, metrics("ads"), metrics(late=1))
    unknown = tuple(UnknownMetric("shop", each.metric) for each in metrics())
    down = (Reading("freshness:west", error="no such table"),)
    channel.now += HOUR
    channel.read("freshness", FreshnessVerdicts(tuple(metrics("ads")), unknown, down))
    channel.report("freshness")
    assert channel.roots[0].text.splitlines() == [
        "⚪ Metric freshness, as of 4 Nov 10:00 UTC",
        "█████░░░░░ 10 of 20 fresh, 10 unknown",
        "freshness:west cannot be read: no such table",
    ]
    assert channel.replies[0].text.splitlines() == [
        "⚪ shop, as of 4 Nov 10:00 UTC",
        "░░░░░░░░░░ 0 of 10 fresh, 10 unknown",
    ]


def test_a_latest_that_cannot_be_read_is_shown(channel):
    check(channel, [MetricVerdict("shop", "orders", True, True, 0, None, unreadable="<soon>")])
    assert channel.replies[0].text.endswith("orders has a latest value that cannot be read as a time: <soon>")


def test_the_report_is_posted_when_every_source_is_blind_from_the_start(channel):
    channel.now = MORNING
    channel.read("freshness", FreshnessVerdicts((), sources=(Reading("freshness:west", error="refused"),)))
    channel.report("freshness")
    page, report = channel.roots
    assert "late metrics go unnoticed" in page.text
    assert report.text.splitlines()[1:] == ["freshness:west cannot be read: refused"]
