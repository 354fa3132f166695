"""The chat says what `status` says, with the same urgency."""

from datetime import UTC, datetime

import pytest

from airflow_oncall.summary import summarize
from alerting.reports.reporter import Report
from exporter.evaluate import evaluate
from exporter.model.facts import ImportErrorRecord
from exporter.problems.kind import Severity
from exporter.problems.kinds import KINDS
from exporter.problems.problem import Problem
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.announcements import DUTY, bad, dag, fixed, good, metrics
from tests.support.facts import NOW, active, run

GOOD, BAD = good(), bad()
NOON = datetime(2026, 11, 4, 12, tzinfo=UTC).timestamp()


def listed(channel):
    return [(each.kind.name, each.subject, each.severity) for each in summarize(evaluate(**channel.readings)).problems]


def daily(*minutes, **fields):
    """The last is yesterday's."""
    runs = [run("success", NOW - ago * DAY, 60 * each) for ago, each in enumerate(reversed(minutes), 1)]
    return dag(*((each, []) for each in runs), **fields)


def test_a_dag_that_is_getting_slower_is_told(channel):
    channel.show(daily(*range(20, 48)))
    assert listed(channel) == [("getting slower", "etl", "notice")]
    assert ([root.text.splitlines()[0] for root in channel.roots], channel.mentions) == (
        ["🟠 etl is getting slower"],
        [],
    )


def test_a_run_that_is_about_to_overrun_is_told(channel):
    past = [(run("success", NOW - ago * HOUR, 40 * MINUTE), []) for ago in range(1, 30)]
    channel.now = NOW + 30 * MINUTE
    channel.show(dag(*past, (run("running", NOW, started=NOW + 25 * MINUTE), []), schedule="0 * * * *"))
    assert listed(channel) == [("about to overrun", "etl", "notice")]
    assert channel.roots[0].text.startswith("🟠 etl is about to overrun its schedule")


def test_a_metric_that_goes_stale_at_night_is_told_at_once_and_mentioned_in_the_morning(channel):
    for late in ([], ["shop/revenue"]):
        channel.read("freshness", metrics(late))
        channel.settle()
    assert ([root.text for root in channel.roots], channel.mentions) == (
        ["🟠 shop: 1 metric late\n• revenue is late"],
        [],
    )
    for _ in range(2):
        channel.show(dag(GOOD), after=5 * HOUR)
    assert [(reply.alerted, "shop / revenue is late" in reply.text) for reply in channel.replies] == [({DUTY}, True)]


def test_a_metric_that_is_fresh_by_the_morning_wakes_nobody(channel):
    for late in ([], ["shop/revenue"], []):
        channel.read("freshness", metrics(late))
        channel.show(dag(GOOD), after=HOUR)
    channel.show(dag(GOOD), after=5 * HOUR)
    assert [post.text.splitlines()[0] for post in channel.chat.posts()] == ["✅ shop: these metrics are no longer late"]


def test_metrics_that_go_stale_by_day_are_told_at_the_next_refresh_with_one_mention_a_project(channel):
    channel.now = NOON
    for late in ([], ["shop/revenue", "shop/orders", "shop/refunds", "ads/clicks"]):
        channel.read("freshness", metrics(late))
        channel.settle()
    assert sorted((root.text.splitlines()[0], root.alerted) for root in channel.chat.posts()) == [
        ("🟠 ads: 1 metric late", {DUTY}),
        ("🟠 shop: 3 metrics late", {DUTY}),
    ]
    channel.read("freshness", metrics(["shop/revenue", "ads/clicks", "ads/views"]))
    channel.show(dag(GOOD), after=HOUR)
    assert [(reply.text, reply.alerted) for reply in channel.replies] == [
        ("New in this thread:\n• ads / views is late", set())
    ]


def test_the_hourly_check_lists_what_status_lists(channel):
    hung = dag((run("running", NOW - 7 * HOUR), []), dag_id="hung")
    overdue = dag(good(NOW - 2 * HOUR), schedule="0 * * * *", next_due=NOW - HOUR, dag_id="hourly")
    channel.read("freshness", metrics(["shop/revenue", "shop/orders"]))
    channel.show(hung, overdue, import_errors=(ImportErrorRecord("a.py", "ImportError"),))
    channel.report("hourly")
    (preview,) = channel.service.preview_report(Report.HOURLY)

    assert len(listed(channel)) == 5
    for _, subject, _ in listed(channel):
        assert subject in channel.roots[-1].text.partition("Hourly check")[2]
        assert subject in preview


def test_the_same_notices_are_repeated_once_a_day_and_not_each_hour(channel):
    for _ in range(25):
        channel.show(import_errors=(ImportErrorRecord("a.py", "ImportError"),), after=HOUR)
        channel.report("hourly")
    assert sum("Hourly check" in root.text for root in channel.roots) == 2


def test_a_stalled_queue_and_an_import_error_have_one_severity_each(channel):
    going = run("running")
    queued = (active(going, state="queued", since=NOW - 400),)
    channel.show(dag((going, [])), active_tasks=queued, import_errors=(ImportErrorRecord("a.py", "ImportError"),))
    assert listed(channel)[:2] == [("queue", "default", "page"), ("import error", "a.py", "notice")]
    assert [(root.text[0], root.alerted) for root in channel.roots] == [("🔴", {DUTY}), ("🟠", set())]


@pytest.mark.parametrize(
    "kind", [kind for kind in KINDS.values() if kind.family not in ("metric", "to_clear")], ids=lambda kind: kind.name
)
def test_a_kind_needs_no_template_and_mentions_by_its_severity(channel, monkeypatch, kind):
    """Its details are left out, so those with a template of their own go out bare."""
    monkeypatch.setattr("exporter.evaluate.with_roots", lambda _: [Problem(kind, "subject-1", "how it is")])
    channel.settle()
    assert len(channel.roots) == (kind.severity is not Severity.INFO)
    assert channel.mentions == [DUTY] * (kind.severity is Severity.PAGE)


def test_a_failure_that_was_followed_by_a_success_is_no_news_after_the_dag_was_inactive(channel):
    channel.show(dag(GOOD, BAD))
    recovered = dag(GOOD, BAD, good(NOW))
    channel.show(recovered, after=MINUTE)
    channel.show(recovered, after=8 * HOUR)
    posts = len(channel.chat.posts())
    for dags in ([], [recovered]):
        channel.show(*dags)
    assert (len(channel.chat.posts()), channel.mentions) == (posts, [DUTY])


def test_a_failing_dag_that_is_paused_unpaused_and_fails_again_mentions_again(channel):
    for state in (dag(GOOD, BAD), dag(GOOD, BAD, paused=True), dag(GOOD, BAD), dag(GOOD, BAD, bad(NOW))):
        channel.show(state)
    assert (len(channel.roots), channel.mentions) == (1, [DUTY, DUTY])


def test_a_failure_just_before_a_pause_is_told_and_one_in_a_paused_dag_is_not(channel):
    channel.show(dag(GOOD, BAD, paused=True))
    assert "was paused, not fixed" in channel.roots[0].text
    assert "etl failed at validate" in channel.replies[0].text
    channel.show(dag(GOOD, BAD, bad(NOW), paused=True))
    assert channel.mentions == [DUTY]


def test_an_import_that_flaps_is_damped_and_its_end_is_still_told(channel):
    channel.show(dag(GOOD, BAD))
    posts = []
    for _ in range(12):
        channel.show(dag(GOOD, BAD, import_error=True), import_errors=(ImportErrorRecord("etl.py", "ImportError"),))
        channel.show(dag(GOOD, BAD))
        posts.append(len(channel.chat.posts()))
    # The failure's two, two import errors that ended, and the import error that stays open.
    assert (posts[2:], channel.mentions) == ([2 + 2 + 1] * 10, [DUTY])
    for _ in range(2):
        channel.show(dag(GOOD, fixed(BAD)), after=30 * MINUTE)
    assert {root.text[0] for root in channel.roots} == {"✅"}
