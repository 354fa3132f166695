"""A DAG is failed in two runs, with different errors. No message passes off one run's error as the other's."""

import pytest

from exporter.model.facts import RunKind
from exporter.settings import MINUTE
from tests.support.announcements import DUTY, TRACEBACK, bad, callback, dag, fixed, good
from tests.support.facts import NOW, run, task
from tests.support.teams import BACKUP, ack, silence, with_a_backup

GOOD, LATEST, RECOVERY = good(), bad(NOW + MINUTE), good(NOW + 3 * MINUTE)


def play(channel, task_id):
    """A run with a `conf` fails in that task with a KeyError. Then a scheduled run fails with a ValueError."""
    older = bad(run_fields={"kind": RunKind.TRIGGERED, "conf_hash": "eu"}, task_id=task_id)
    its_traceback = TRACEBACK.replace("ValueError", "KeyError")
    channel.service.receive_callback(callback(older, task_id=task_id, traceback=its_traceback))
    channel.show(dag(GOOD, older))
    channel.service.receive_callback(callback(LATEST))
    channel.show(dag(GOOD, older, LATEST), after=2 * MINUTE)
    for after in (2 * MINUTE, 20 * MINUTE):
        channel.show(dag(GOOD, older, LATEST, RECOVERY), after=after)
    return older[0].run_id


@pytest.mark.parametrize("task_id", ["audit", "validate"], ids=["another task", "the same task"])
def test_the_backup_is_not_told_the_error_of_the_run_that_has_recovered(channel, task_id):
    channel.restart(rota=with_a_backup(channel))
    play(channel, task_id)
    assert channel.mentions == [DUTY, DUTY, BACKUP]
    (escalation,) = (post.text for post in channel.chat.posts() if BACKUP in post.alerted)
    assert f"etl failed at {task_id}" in escalation
    assert "ValueError" not in escalation
    assert ("KeyError" in escalation) == (task_id == "audit")


def test_an_alert_for_the_older_run_does_not_have_the_error_of_the_run_that_has_recovered(channel, pagerduty):
    channel.restart(receivers=[pagerduty.settings(after="10m")])
    run_id = play(channel, "validate")
    (incident,) = pagerduty.account.incidents
    assert incident.details["run"] == run_id
    assert "ValueError" not in f"{incident.summary} {incident.details}"


@pytest.mark.parametrize("task_id", ["audit", "validate"], ids=["another task", "the same task"])
def test_the_reply_after_a_silence_says_which_run_its_traceback_is_from(channel, task_id):
    channel.show(dag(GOOD))
    silence(channel, 15 * MINUTE, dag=("etl",))
    run_id = play(channel, task_id)
    (reply,) = (post.text for post in channel.replies if f"Run {run_id}" in post.text)
    assert f"etl failed at {task_id}" in reply
    if task_id == "audit":
        assert ("KeyError" in reply, "ValueError" in reply, "another run" in reply) == (True, False, False)
    else:
        assert f"The latest error is from validate in another run, {LATEST[0].run_id}:\nValueError" in reply


def fail_an_older_run_last(channel):
    """A run fails with a ValueError. Then the slow run before it, which is returned, fails with a KeyError."""
    due = NOW - 10 * MINUTE
    channel.service.receive_callback(callback(bad()))
    channel.show(dag(GOOD, (run("running", due), [task("validate", "running", due)]), bad()))
    slow = run("failed", due, 10 * MINUTE + 20), [task("validate", "failed", due, NOW + 20)]
    channel.service.receive_callback(callback(slow, traceback=TRACEBACK.replace("ValueError", "KeyError")))
    channel.show(dag(GOOD, slow, bad()))
    return slow


@pytest.mark.parametrize("is_fixed", [False, True], ids=["still failed", "fixed since"])
@pytest.mark.parametrize("delay", ["0s", "10m"])
def test_the_error_of_an_older_run_that_failed_last_is_shown_with_that_run(channel, pagerduty, is_fixed, delay):
    channel.restart(rota=with_a_backup(channel), receivers=[pagerduty.settings(after=delay)])
    slow = fail_an_older_run_last(channel)
    channel.show(dag(GOOD, fixed(slow) if is_fixed else slow, bad()), after=20 * MINUTE)
    (escalation,) = (post.text for post in channel.chat.posts() if BACKUP in post.alerted)
    assert "KeyError" in escalation
    assert f"(in another run, {slow[0].run_id})" in escalation
    alert = pagerduty.account.incidents[-1]
    assert "KeyError" in alert.summary
    assert (alert.details["run"], alert.details["error is from run"]) == (bad()[0].run_id, slow[0].run_id)


def test_no_other_run_is_named_if_the_newest_run_failed_last(channel, pagerduty):
    channel.restart(rota=with_a_backup(channel), receivers=[pagerduty.settings(after="10m")])
    for runs in [bad()], [bad(), LATEST]:
        channel.service.receive_callback(callback(runs[-1]))
        channel.show(dag(GOOD, *runs), after=2 * MINUTE)
    channel.show(dag(GOOD, *runs), after=20 * MINUTE)
    assert channel.mentions == [DUTY, BACKUP]
    assert not any("another run" in post.text for post in channel.chat.posts())
    (alert,) = pagerduty.account.incidents
    assert "error is from run" not in alert.details


def test_going_back_to_an_older_run_is_no_change_of_error_and_holds_back_none(channel):
    older = bad(run_fields={"kind": RunKind.TRIGGERED, "conf_hash": "eu"})
    channel.service.receive_callback(callback(older, traceback=TRACEBACK.replace("ValueError", "KeyError")))
    channel.service.receive_callback(callback(LATEST))
    channel.show(dag(GOOD, older, LATEST), after=2 * MINUTE)
    ack(channel, "etl")
    for _ in range(2):
        channel.show(dag(GOOD, older, LATEST, RECOVERY), after=10 * MINUTE)
    assert channel.mentions == [DUTY]
    anew = bad(NOW + 30 * MINUTE)
    channel.service.receive_callback(callback(anew, traceback=TRACEBACK.replace("ValueError", "PermissionError")))
    channel.show(dag(GOOD, older, LATEST, RECOVERY, anew), after=10 * MINUTE)
    assert channel.mentions == [DUTY, DUTY]
