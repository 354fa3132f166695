"""The chat calls nothing recovered that is not, and a page names the right failure.

It is Wednesday, 03:00 UTC.
"""

import pytest

from exporter.evaluate import evaluate
from exporter.model.facts import RunKind
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.announcements import DUTY, bad, callback, cleared, dag, fixed, good
from tests.support.cascades import failed_at, gave_up_on, waiting_for
from tests.support.facts import NOW, run, task
from tests.support.teams import chat_says

GOOD, BAD = good(), bad()


def test_a_fixed_backfill_is_no_recovery_while_the_scheduled_run_is_still_being_repeated(channel):
    tasks = [task("validate", "failed", NOW + 20, NOW + 25)]
    backfill = run("failed", NOW - 5 * DAY, kind=RunKind.BACKFILL, started=NOW + 20, ended=NOW + 25), tasks
    channel.show(dag(GOOD, BAD))
    channel.show(dag(GOOD, BAD, backfill))
    channel.show(dag(GOOD, cleared(BAD), fixed(backfill)))
    assert not chat_says(channel, "has recovered")
    channel.show(dag(GOOD, fixed(BAD), fixed(backfill)))
    assert chat_says(channel, "etl has recovered")


def test_clearing_a_triggered_run_does_not_turn_an_overlapping_success_into_its_recovery(channel):
    failed = bad(NOW - 10 * MINUTE, run_fields={"kind": RunKind.TRIGGERED, "ended": NOW - MINUTE})
    overlapping = good(NOW - 5 * MINUTE, kind=RunKind.TRIGGERED)
    channel.show(dag(GOOD, failed, overlapping))
    channel.show(dag(GOOD, cleared(failed), overlapping))
    assert chat_says(channel, "etl was cleared")
    assert not chat_says(channel, "has recovered")


def test_what_was_held_up_has_not_recovered_while_its_cleared_run_goes_on(channel):
    waited, next_run = gave_up_on(BAD), good(NOW + HOUR)
    passed = run("success", NOW + HOUR, 50), [task("wait", "success", NOW + HOUR, NOW + HOUR + 40)]
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", waited))
    channel.show(dag(GOOD, BAD, next_run), waiting_for("etl", "mart", waited, passed), after=HOUR + MINUTE)
    assert chat_says(channel, "need clearing")
    marked = BAD[0]._replace(state="success"), [task("validate", "success", BAD[0].due, BAD[0].due + 30)]
    repeated = waited[0]._replace(state="running", ended=None), [task("wait", "none", try_number=1)]
    channel.show(dag(GOOD, marked, next_run), waiting_for("etl", "mart", repeated, passed))
    assert not chat_says(channel, "held up has recovered")


def test_a_page_that_has_waited_names_the_task_that_failed_in_an_earlier_run_too(channel):
    channel.restart(mention="04:00-18:00")
    later = run("running", NOW + MINUTE), [task("audit", "failed", NOW + MINUTE, NOW + 2 * MINUTE)]
    channel.show(dag(GOOD, BAD))
    for after in (5 * MINUTE, HOUR):
        channel.show(dag(GOOD, BAD, later), after=after)
    (page,) = (post.text for post in channel.chat.posts() if post.alerted)
    assert "etl failed at audit" in page
    assert "It has also failed at validate" in page


def test_a_teams_note_ends_though_another_route_now_stands_for_its_channel(channel):
    theirs, waited = channel.chat.add_channel(), gave_up_on(BAD)
    marts = {"match": {"dag": "mart"}, "chat": {"channel": theirs}}
    channel.restart(routes=[marts])
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", waited))
    channel.restart(routes=[marts | {"match": {"dag": "ads"}}, marts])
    channel.show(dag(GOOD, fixed(BAD)), waiting_for("etl", "mart", fixed(waited)))
    notes = [post.text for post in channel.chat.posts(theirs)]
    assert notes
    assert [text for text in notes if "Held up by" in text] == []


def test_a_dag_has_not_recovered_while_the_last_of_its_failed_runs_is_still_being_repeated(channel):
    older, newer = bad(NOW - HOUR), bad(state="running")
    channel.show(dag(GOOD, older, newer))
    channel.show(dag(GOOD, fixed(older), cleared(newer)))
    assert not chat_says(channel, "has recovered")
    channel.show(dag(GOOD, fixed(older), fixed(newer)))
    assert chat_says(channel, "etl has recovered")


def test_a_list_does_not_call_a_dag_resolved_when_its_newer_incident_moves_to_another_thread(channel):
    waited, again = gave_up_on(BAD), bad(NOW + 9 * MINUTE)
    passed = waited[0]._replace(state="success"), [task("wait", "success", NOW + 20, NOW + 21, try_number=2)]
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", waited))
    etl, second = dag(GOOD, fixed(BAD), again), gave_up_on(again)
    channel.show(etl, waiting_for("etl", "mart", passed), after=10 * MINUTE)
    channel.show(etl, waiting_for("etl", "mart", passed, second))
    own_failure = failed_at("audit", NOW + 11 * MINUTE)
    channel.show(etl, waiting_for("etl", "mart", passed, second, own_failure), after=2 * MINUTE)
    assert chat_says(channel, "mart failed at audit")
    assert [post.text for post in channel.chat.posts() if "Resolved" in post.text] == []


def test_the_page_for_a_failure_that_is_already_over_names_that_failure_and_no_other(channel):
    due, tasks = NOW - 10 * MINUTE, [task("audit", "success", BAD[0].due, BAD[0].due + 20)]
    failing = BAD[0], [*BAD[1], *tasks]
    channel.show(dag(GOOD, (run("running", due), [task("audit", "running", due)]), failing))
    slow = run("failed", due, 10 * MINUTE + 20), [task("audit", "failed", due, NOW + 20)]
    channel.show(dag(GOOD, slow, failing))
    _, second = (post.text for post in channel.chat.posts() if post.alerted)
    assert "etl failed at audit" in second


def test_a_clock_that_jumps_ahead_does_not_close_a_cleared_failure_before_it_recovers(channel):
    channel.show(dag(GOOD, BAD))
    channel.show(dag(GOOD, cleared(BAD)))
    channel.now += 365 * DAY
    channel.settle()
    channel.now -= 365 * DAY
    channel.show(dag(GOOD, fixed(BAD)))
    assert chat_says(channel, "etl has recovered")


@pytest.mark.parametrize("then", ["still failing", "paused", "deleted"])
def test_a_list_does_not_call_a_dag_resolved_that_has_since_failed_by_itself(channel, then):
    waited, own_failure = gave_up_on(BAD), failed_at("audit", NOW + MINUTE)
    passed = waited[0]._replace(state="success"), [task("wait", "success", NOW + 20, NOW + 21, try_number=2)]
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", waited))
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", passed))
    assert chat_says(channel, "Resolved (1): mart")
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", passed, own_failure), after=2 * MINUTE)
    assert chat_says(channel, "mart failed at audit")
    marts = [] if then == "deleted" else [waiting_for("etl", "mart", passed, own_failure, paused=then == "paused")]
    channel.show(dag(GOOD, BAD), *marts, after=2 * MINUTE)
    assert [post.text for post in channel.chat.posts() if "Resolved" in post.text] == []


def test_a_list_says_that_a_waiting_dag_was_paused_although_it_has_also_failed(channel):
    own_failure, due = failed_at("build", NOW - HOUR), BAD[0].due
    waits = run("running", due), [task("wait", "up_for_reschedule", due), task("build", "none")]
    channel.show(dag(GOOD), waiting_for("etl", "mart", own_failure))
    for paused in (False, False, True):
        channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", own_failure, waits, paused=paused), after=5 * MINUTE)
    assert chat_says(channel, "Paused (1): mart")


def test_a_backfill_is_not_recovered_by_a_success_from_before_its_last_task_failed(channel):
    tasks = [task("validate", "failed", NOW - 300, NOW - 200), task("audit", "failed", NOW - 300, NOW - 10)]
    backfill = run("failed", NOW - 5 * DAY, kind=RunKind.BACKFILL, started=NOW - 300, ended=NOW - 10), tasks
    channel.show(dag(GOOD, backfill, good(NOW - 100)))
    assert channel.mentions == [DUTY]
    assert not chat_says(channel, "has recovered")


def test_a_page_for_a_killed_try_does_not_show_the_traceback_of_the_next_try(channel):
    channel.service.receive_callback(callback(BAD, try_number=2))
    channel.show(dag(GOOD, BAD))
    assert channel.mentions == [DUTY]
    assert not chat_says(channel, "ValueError")


def test_a_backfill_stays_listed_if_its_task_failed_after_passing_in_a_later_run_of_the_backfill(channel):
    fields = {"kind": RunKind.BACKFILL, "started": NOW - 300}
    tasks = [task("validate", "failed", NOW - 300, NOW - 200), task("audit", "failed", NOW - 300, NOW - 10)]
    failed = run("failed", NOW - 5 * DAY, ended=NOW - 10, **fields), tasks
    passed = [task(name, "success", NOW - 300, NOW - 100) for name in ("validate", "audit")]
    channel.show(dag(GOOD, failed, (run("success", NOW - 4 * DAY, ended=NOW - 100, **fields), passed)))
    assert [(each.severity, each.task) for each in evaluate(**channel.readings).problems] == [("page", "audit")]
