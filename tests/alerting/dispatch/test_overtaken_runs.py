"""A run with a failed task is still going when the next run succeeds. It is Wednesday, 03:00 UTC."""

from exporter.evaluate import evaluate
from exporter.model.facts import RunKind
from exporter.settings import DAY, MINUTE
from tests.support.announcements import DUTY, bad, dag, good
from tests.support.facts import NOW, run, task
from tests.support.teams import BACKUP, chat_says, with_a_backup

GOOD, DUE = good(), bad()[0].due
GOING = run("running", DUE)
OK = good(NOW + 2 * MINUTE)
LATE = NOW + 9 * MINUTE
FIRST = task("load", "failed", DUE, DUE + 30)


def going(*tasks):
    return GOING, [*tasks, task("slow", "running", DUE)]


def overtaken(channel):
    channel.show(dag(GOOD, going(FIRST)))
    channel.show(dag(GOOD, going(FIRST), OK), after=5 * MINUTE)
    assert channel.mentions == [DUTY]


def then(channel, *tasks):
    for after in (5 * MINUTE, MINUTE, 5 * MINUTE):
        channel.show(dag(GOOD, going(*tasks), OK), after=after)


def test_a_second_task_that_fails_in_an_overtaken_run_pages(channel):
    overtaken(channel)
    then(channel, FIRST, task("audit", "failed", DUE, LATE))
    assert channel.mentions == [DUTY, DUTY]


def test_a_task_of_an_overtaken_run_that_fails_after_a_clear_pages(channel):
    overtaken(channel)
    channel.show(dag(GOOD, going(task("load", "running", NOW + 6 * MINUTE, try_number=2)), OK), after=MINUTE)
    then(channel, task("load", "failed", NOW + 6 * MINUTE, LATE, try_number=2))
    assert channel.mentions == [DUTY, DUTY]


def first_failure_after_the_success(channel):
    channel.show(dag(GOOD, going()))
    channel.show(dag(GOOD, going(), OK), after=5 * MINUTE)
    then(channel, task("load", "failed", DUE, LATE))


def test_a_first_failure_after_the_later_success_pages(channel):
    first_failure_after_the_success(channel)
    assert channel.mentions == [DUTY]


def test_a_failure_after_the_later_success_is_live(channel):
    first_failure_after_the_success(channel)
    assert any(each.severity.name == "PAGE" for each in evaluate(**channel.readings).problems)


def test_a_failure_after_the_later_success_escalates(channel):
    channel.restart(rota=with_a_backup(channel))
    first_failure_after_the_success(channel)
    then(channel, task("load", "failed", DUE, LATE))
    assert BACKUP in channel.mentions


def test_a_retry_that_fails_after_a_clear_in_an_overtaken_run_escalates(channel):
    channel.restart(rota=with_a_backup(channel))
    overtaken(channel)
    channel.show(dag(GOOD, going(task("load", "running", NOW + 6 * MINUTE, try_number=2)), OK), after=MINUTE)
    for _ in range(2):
        then(channel, task("load", "failed", NOW + 6 * MINUTE, LATE, try_number=2))
    assert BACKUP in channel.mentions


def test_a_success_with_another_conf_does_not_end_a_failure_after_the_later_success(channel):
    channel.restart(rota=with_a_backup(channel))
    first_failure_after_the_success(channel)
    other_work = good(channel.now, kind=RunKind.TRIGGERED, conf_hash="eu")
    for after in (MINUTE, 20 * MINUTE):
        channel.show(dag(GOOD, going(task("load", "failed", DUE, LATE)), OK, other_work), after=after)
    assert channel.mentions == [DUTY, BACKUP]


def test_clearing_a_run_does_not_turn_a_success_from_before_its_last_failure_into_a_recovery(channel):
    tasks = [task("load", "failed", NOW - 300, NOW - 200), task("audit", "failed", NOW - 300, NOW - 10)]
    backfill = run("failed", NOW - 5 * DAY, kind=RunKind.BACKFILL, started=NOW - 300, ended=NOW - 10)
    cleared = backfill._replace(state="running", ended=None), [task("load", "none"), task("audit", "none")]
    channel.show(dag(GOOD, (backfill, tasks), good(NOW - 100)))
    channel.show(dag(GOOD, cleared, good(NOW - 100)))
    assert chat_says(channel, "was cleared")
    assert not chat_says(channel, "has recovered")


def test_clearing_a_second_failure_in_an_overtaken_run_is_no_second_recovery(channel):
    overtaken(channel)
    then(channel, FIRST, task("audit", "failed", DUE, LATE))
    channel.show(dag(GOOD, going(task("load", "none"), task("audit", "none")), OK))
    assert "was cleared" in channel.chat.posts()[-1].text
