"""Threads whose surroundings change: the config, the clock, or one more day of the same fault."""

import pytest

from exporter.checks.freshness import FreshnessVerdicts, MetricVerdict
from exporter.model.edges import Target
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.announcements import DUTY, TRACEBACK, bad, callback, dag, fixed, good, metrics
from tests.support.facts import NOW
from tests.support.teams import ack, mentioned_in, rota_file, silence

GOOD, BAD = good(), bad()
THEIRS = "U0456"
HINT = "Reply “ack”"


def team(channel, theirs, **match):
    return {"match": match, "chat": {"channel": theirs}, "rota": rota_file(channel, "b", fallback=THEIRS)}


def test_a_route_that_mentions_nobody_also_quiets_a_dag_that_is_failing_already(channel):
    channel.show(dag(GOOD, BAD))
    channel.restart(routes=[{"match": {"dag": "etl"}, "mention": "never"}])
    channel.show(dag(GOOD, BAD, bad(NOW + DAY - 60)), after=DAY)
    assert (len(channel.roots), channel.mentions) == (1, [DUTY])


def test_a_thread_stays_with_its_team_when_the_match_of_its_route_is_edited(channel):
    theirs = channel.chat.add_channel()
    channel.restart(routes=[team(channel, theirs, dag="etl")])
    channel.show(dag(GOOD, BAD))
    channel.restart(routes=[team(channel, theirs, dag="etl, other")])
    channel.show(dag(GOOD, BAD, bad(NOW + DAY - 60)), after=DAY)
    assert (channel.chat.posts(), mentioned_in(channel.chat, theirs)) == ([], [THEIRS, THEIRS])
    assert sum(post.root is None for post in channel.chat.posts(theirs)) == 1


def test_a_dag_that_changes_hands_is_told_to_its_new_team_and_both_threads_end(channel):
    theirs = channel.chat.add_channel()
    channel.restart(routes=[team(channel, theirs, owner="team-b")])
    channel.show(dag(GOOD, BAD))
    again = bad(NOW + DAY - 60)
    channel.show(dag(GOOD, BAD, owners=("team-b",)))
    channel.show(dag(GOOD, BAD, again, owners=("team-b",)), after=DAY)
    assert (channel.mentions, mentioned_in(channel.chat, theirs)) == ([DUTY], [THEIRS, THEIRS])
    channel.show(dag(GOOD, BAD, fixed(again), owners=("team-b",)))
    assert (channel.roots[0].text[0], channel.chat.posts(theirs)[0].text[0]) == ("✅", "✅")


def test_the_top_level_takes_over_from_a_route_that_has_left_the_config(channel):
    theirs = channel.chat.add_channel()
    channel.restart(routes=[team(channel, theirs, dag="etl")])
    channel.show(dag(GOOD, BAD))
    channel.restart()
    channel.show(dag(GOOD, BAD, bad(NOW + DAY - 60)), after=DAY)
    assert (len(channel.roots), channel.mentions) == (1, [DUTY])


def lose_airflow_with_a_late_metric(channel, *, late_before):
    """Its producer belongs to team-b."""

    def read(late):
        orders = MetricVerdict("shop", "orders", late, False, 600, None, producer=Target("ETL"), period_end=NOW + DAY)
        channel.read("freshness", FreshnessVerdicts((orders,)))

    channel.now += 7 * HOUR
    for late in (False, late_before):
        read(late)
        channel.show(dag(GOOD, owners=("team-b",)))
    channel.lose("airflow")
    read(True)
    channel.settle()


@pytest.mark.parametrize("late_before", [True, False])
def test_a_metric_keeps_its_producers_silence_while_airflow_cannot_be_read(channel, late_before):
    silence(channel, DAY, owner="team-b")
    lose_airflow_with_a_late_metric(channel, late_before=late_before)
    assert [root.text.split()[1] for root in channel.roots] == ["Monitoring"]
    assert [labels[1] for labels in channel.gauges("problem_silenced")] == ["shop / orders"]
    channel.report("hourly")
    assert "orders" not in channel.roots[1].text


@pytest.mark.parametrize("late_before", [True, False])
def test_a_metric_keeps_its_producers_team_while_airflow_cannot_be_read(channel, late_before):
    theirs = channel.chat.add_channel()
    channel.restart(routes=[team(channel, theirs, owner="team-b")])
    lose_airflow_with_a_late_metric(channel, late_before=late_before)
    for report in ("hourly", "handover"):
        channel.report(report)
    channel.show(dag(GOOD, owners=("team-b",)))
    assert [post.text for post in channel.chat.posts() if "orders" in post.text] == []
    assert (channel.mentions, mentioned_in(channel.chat, theirs)) == ([DUTY], [THEIRS])


def test_dags_that_share_an_error_night_after_night_keep_one_thread_and_one_mention_a_night(channel):
    traceback = TRACEBACK + ' in table "orders"'
    runs = []
    for night in range(3):
        channel.now = NOW + night * DAY
        runs.append(bad(channel.now - 60))
        for name in "abcd":
            channel.service.receive_callback(callback(runs[-1], dag_id=name, traceback=traceback))
        channel.show(*(dag(GOOD, *runs, dag_id=name) for name in "abcd"))
    assert (len(channel.roots), channel.mentions) == (1, [DUTY] * 3)


def test_dags_of_a_storm_that_fail_again_one_by_one_are_a_storm_again(channel):
    names, again = [f"dag{number:02}" for number in range(12)], bad(NOW + DAY - 60)
    channel.show(*(dag(GOOD, BAD, dag_id=name) for name in names))
    channel.now += DAY
    for last in names:
        channel.show(*(dag(GOOD, BAD, *[again] * (name <= last), dag_id=name) for name in names), after=5)
    assert len(channel.roots) == 1 + 5
    channel.show(*(dag(GOOD, BAD, again, dag_id=name) for name in names), after=4 * MINUTE)
    notifying = " ".join(post.text for post in channel.replies if post.alerted)
    assert all(name in notifying for name in names)


def test_a_dag_that_recovers_and_fails_within_a_storm_is_listed_once(channel):
    others = [dag(GOOD, BAD, dag_id=f"dag{number}") for number in range(6)]
    for runs in ([BAD], [fixed(BAD)], [fixed(BAD), bad(NOW)]):
        channel.show(dag(GOOD, *runs), *others)
    assert channel.roots[0].text.count("etl") == 1


def test_a_mention_that_was_gathered_says_what_has_ended_meanwhile(channel):
    others = [dag(GOOD, BAD, dag_id=f"dag{number}") for number in range(6)]
    for runs, after in (([], 15), ([BAD], 15), ([fixed(BAD)], 4 * MINUTE)):
        channel.show(dag(GOOD, *runs), *others, after=after)
    assert "etl has recovered" in channel.replies[-1].text


def test_failures_that_keep_coming_do_not_keep_a_mention_waiting(channel):
    for number in range(4):
        if number:
            channel.service.receive_callback(callback(BAD, dag_id=f"dag{number - 1}"))
        channel.now += 3
        channel.load(*(dag(GOOD, BAD, dag_id=f"dag{each}") for each in range(number + 1)))
        channel.service.step()
    channel.deliver()
    assert channel.mentions


def test_a_project_is_not_called_fresh_while_a_metric_is_late_in_another_thread(channel):
    for late in (["shop/orders"], ["shop/orders", "shop/revenue"], ["shop/orders"]):
        channel.read("freshness", metrics(late))
        channel.show(dag(GOOD))
    assert channel.roots[1].text.splitlines() == [
        "✅ shop: these metrics are no longer late",
        "✅ Resolved (1): shop / revenue",
    ]


def test_a_clock_that_is_set_back_delays_no_escalation_by_that_much(channel):
    rota_file(channel, "rota", fallback=DUTY, backup=THEIRS)
    channel.restart()
    for after in (5 * HOUR, -5 * HOUR, 15 * MINUTE):
        channel.show(dag(GOOD, BAD), after=after)
    assert channel.mentions == [DUTY, THEIRS]


def test_a_traceback_that_comes_after_the_recovery_still_joins_the_thread(channel):
    channel.show(dag(GOOD, BAD, good(NOW - 25)))
    channel.service.receive_callback(callback(BAD))
    channel.settle()
    assert channel.replies[-1].in_style("pre") == TRACEBACK


@pytest.mark.parametrize("listen", [True, False])
def test_the_first_mention_says_how_to_answer_where_answers_are_heard(channel, listen):
    rota_file(channel, "rota", fallback=DUTY, backup=THEIRS)
    channel.restart(chat={"listen": listen})
    channel.show(dag(GOOD, BAD))
    channel.show(dag(GOOD, BAD, bad(NOW + DAY - 60)), after=DAY)
    assert [HINT in post.text for post in channel.chat.posts() if post.alerted] == [listen, False, listen]


def test_a_root_says_how_to_answer_until_somebody_has(channel):
    channel.show(dag(GOOD), scheduler_heartbeat=NOW - HOUR)
    assert HINT in channel.roots[0].text
    ack(channel, "scheduler")
    channel.settle()
    assert HINT not in channel.roots[0].text
