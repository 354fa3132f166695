"""When a fault pages again, or late: after an `ack`, a snooze, a pause, a storm or flapping.

It is Wednesday, 03:00 UTC.
"""

import pytest

from alerting.receivers.chat import ChatReceiver
from exporter.settings import HOUR, MINUTE
from tests.support.announcements import DUTY, TRACEBACK, bad, callback, dag, good
from tests.support.cascades import STORM, failed_at, gave_up_on, waiting_for
from tests.support.facts import NOW, run, task
from tests.support.teams import BACKUP, ack, chat_says, mentioned_in, with_a_backup

GOOD, BAD = good(), bad()


def test_a_fault_pages_again_when_its_route_is_given_another_channel(channel):
    channel.show(dag(GOOD, BAD))
    new_channel = channel.chat.add_channel()
    for _ in range(2):
        channel.restart(chat={"channel": new_channel})
        channel.show(dag(GOOD, BAD))
    assert (channel.mentions, mentioned_in(channel.chat, new_channel)) == ([DUTY], [DUTY])


def test_an_ack_ends_when_a_dag_fails_after_a_pause_during_which_its_failed_run_was_needed(channel):
    mart = waiting_for("etl", "mart", gave_up_on(BAD))
    channel.show(dag(GOOD, BAD), mart)
    ack(channel, "etl")
    channel.show(dag(GOOD, BAD, paused=True), mart)
    channel.show(dag(GOOD, BAD), mart)
    assert channel.mentions == [DUTY]
    channel.show(dag(GOOD, BAD, bad(NOW + MINUTE)), mart, after=2 * MINUTE)
    assert channel.mentions == [DUTY, DUTY]


def test_two_failures_in_a_row_that_are_read_after_their_recovery_are_one_relapse(channel):
    runs = [GOOD, BAD]
    channel.show(dag(*runs))
    runs.append(good(NOW + MINUTE))
    channel.show(dag(*runs), after=2 * MINUTE)
    runs += [bad(NOW + 3 * MINUTE), bad(NOW + 5 * MINUTE), good(NOW + 7 * MINUTE)]
    channel.show(dag(*runs), after=6 * MINUTE)
    assert channel.mentions == [DUTY, DUTY]
    channel.show(dag(*runs, bad(NOW + 9 * MINUTE)), after=2 * MINUTE)
    assert channel.mentions == [DUTY, DUTY, DUTY]


def test_a_success_between_two_failures_ends_an_ack_though_an_earlier_run_succeeds_after_both(channel):
    slow = run("success", NOW + MINUTE, 600), [task("validate", "success", NOW + MINUTE, NOW + 11 * MINUTE)]
    channel.show(dag(GOOD, BAD))
    ack(channel, "etl")
    channel.show(dag(GOOD, BAD, slow, good(NOW + 3 * MINUTE), bad(NOW + 5 * MINUTE)), after=12 * MINUTE)
    assert channel.mentions == [DUTY, DUTY]


@pytest.mark.parametrize("pauses_after", [0, 1], ids=["by a person", "by Airflow"])
def test_an_ack_ends_when_a_dag_is_unpaused_fails_and_is_paused_again_between_two_reads(channel, pauses_after):
    channel.show(dag(GOOD, BAD, paused=bool(pauses_after), pauses_after=pauses_after))
    ack(channel, "etl")
    for paused in (True, False):
        channel.show(dag(GOOD, BAD, paused=paused, pauses_after=pauses_after))
    assert channel.mentions == [DUTY]
    channel.show(dag(GOOD, BAD, bad(NOW + MINUTE), paused=True, pauses_after=pauses_after), after=2 * MINUTE)
    assert channel.mentions == [DUTY, DUTY]


@pytest.mark.parametrize("etl", [dag(GOOD, BAD, paused=True), dag(GOOD, BAD, good(NOW - 20))], ids=["paused", "over"])
def test_a_failure_that_came_and_went_between_two_reads_is_paged_in_a_storm_too(channel, etl):
    channel.show(*STORM, dag(GOOD))
    for after in (15, 15, 5 * MINUTE):
        channel.show(*STORM, etl, after=after)
    assert channel.mentions == [DUTY, DUTY]


def test_a_failure_that_came_and_went_is_paged_though_its_message_cannot_be_rendered_at_first(channel, monkeypatch):
    etl = dag(GOOD, BAD, good(NOW - 20))
    channel.show(dag(GOOD))
    with monkeypatch.context() as patch:
        patch.setattr(ChatReceiver, "_first_message", lambda *_: 1 / 0)
        channel.show(etl)
    assert channel.mentions == []
    channel.show(etl)
    assert channel.mentions == [DUTY]


def test_the_newest_of_several_failed_runs_pages_nobody_again_when_it_is_needed_later(channel):
    again, next_run = bad(NOW + 9 * MINUTE), good(NOW + 19 * MINUTE)

    def waiting(upstream_run):
        return run("running", upstream_run[0].due), [task("wait", "running", upstream_run[0].due)]

    etl, mart = dag(GOOD, BAD, again, next_run), waiting_for("etl", "mart", waiting(BAD))
    channel.show(dag(GOOD, BAD), mart)
    channel.show(dag(GOOD, BAD, again), mart, after=10 * MINUTE)
    channel.show(etl, mart, after=10 * MINUTE)
    channel.show(etl, waiting_for("etl", "mart"))
    assert chat_says(channel, "etl has recovered")
    channel.show(etl, waiting_for("etl", "mart", waiting(again)))
    assert channel.mentions == [DUTY]


def test_a_changed_error_that_turns_up_after_the_recovery_pages_nobody(channel):
    again = bad(NOW + MINUTE)
    channel.service.receive_callback(callback(BAD))
    channel.show(dag(GOOD, BAD))
    channel.show(dag(GOOD, BAD, again), after=2 * MINUTE)
    recovered = dag(GOOD, BAD, again, good(NOW + 3 * MINUTE))
    channel.show(recovered, after=2 * MINUTE)
    channel.service.receive_callback(callback(again, traceback=TRACEBACK.replace("ValueError", "KeyError")))
    channel.show(recovered)
    assert chat_says(channel, "KeyError")
    assert channel.mentions == [DUTY]


def test_unpausing_a_dag_does_not_page_again_for_an_older_run_that_was_not_needed_during_the_pause(channel):
    older, mart = failed_at("audit", NOW - HOUR), waiting_for("etl", "mart", gave_up_on(BAD))
    channel.show(dag(GOOD, older))
    channel.show(dag(GOOD, older, BAD), mart)
    ack(channel, "etl")
    for after in (15, HOUR):
        channel.show(dag(GOOD, older, BAD, paused=True), mart, after=after)
    channel.show(dag(GOOD, older, BAD), mart)
    assert channel.mentions == [DUTY, DUTY]


def test_a_flapping_dag_that_was_well_for_long_while_nobody_looked_pages_when_it_fails(channel):
    runs = [GOOD]
    for number in range(3):
        runs.append(bad(channel.now))
        channel.show(dag(*runs), after=MINUTE)
        runs.append(good(channel.now))
        channel.show(dag(*runs), after=MINUTE)
        assert channel.mentions == [DUTY] * (number + 1)
    channel.show(dag(*runs, bad(channel.now + 2 * HOUR)), after=2 * HOUR + MINUTE)
    assert channel.mentions == [DUTY] * 4


def test_a_clock_that_is_set_back_does_not_revive_a_snooze_that_has_run_out(channel):
    channel.restart(rota=with_a_backup(channel))
    channel.show(dag(GOOD, BAD))
    ack(channel, "etl", until=channel.now + 10 * MINUTE)
    for after in (11 * MINUTE, -HOUR, 16 * MINUTE):
        channel.show(dag(GOOD, BAD), after=after)
    assert channel.mentions == [DUTY, DUTY, BACKUP]


def test_a_short_snooze_ends_on_time_in_a_list_that_has_just_paged(channel):
    channel.show(*STORM)
    ack(channel, "other_0", until=channel.now + MINUTE)
    for after in (15, MINUTE):
        channel.show(*STORM, after=after)
    assert channel.mentions == [DUTY, DUTY]
