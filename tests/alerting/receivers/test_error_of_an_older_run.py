"""The latest failure recovers, and the messages go back to an older run that is still failed."""

import pytest

from exporter.model.facts import RunKind
from exporter.settings import MINUTE
from tests.support.announcements import DUTY, TRACEBACK, bad, callback, dag, good
from tests.support.facts import NOW, run, task
from tests.support.teams import BACKUP, with_a_backup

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


def test_an_older_run_that_fails_last_keeps_its_error_while_both_runs_are_failed(channel, pagerduty):
    channel.restart(rota=with_a_backup(channel), receivers=[pagerduty.settings()])
    due = NOW - 10 * MINUTE
    channel.service.receive_callback(callback(bad()))
    channel.show(dag(GOOD, (run("running", due), [task("validate", "running", due)]), bad()))
    slow = run("failed", due, 10 * MINUTE + 20), [task("validate", "failed", due, NOW + 20)]
    channel.service.receive_callback(callback(slow, traceback=TRACEBACK.replace("ValueError", "KeyError")))
    for after in (15, 20 * MINUTE):
        channel.show(dag(GOOD, slow, bad()), after=after)
    (escalation,) = (post.text for post in channel.chat.posts() if BACKUP in post.alerted)
    assert "KeyError" in escalation
    assert "KeyError" in pagerduty.account.incidents[-1].summary
