"""Two failed runs of one DAG, each with a fault of its own, are still needed after a later success."""

from exporter.model.facts import RunKind
from exporter.settings import HOUR, MINUTE
from tests.support.announcements import bad, dag, good
from tests.support.cascades import gave_up_on, waiting_for, waiting_in_vain
from tests.support.facts import NOW

GOOD, FIRST, SECOND, RECOVERY = good(), bad(task_id="audit"), bad(NOW + HOUR), good(NOW + 2 * HOUR)


def mart(*upstream_runs):
    """A DAG whose sensor has given up on each of those runs of `etl`."""
    return waiting_for("etl", "mart", *map(gave_up_on, upstream_runs))


def test_the_newer_run_keeps_its_alert_and_gets_no_second_one_when_the_older_is_no_longer_needed(channel, pagerduty):
    channel.restart(chat=False, rota=False, receivers=[pagerduty.settings()])
    channel.show(dag(GOOD, FIRST), mart(FIRST))
    channel.show(dag(GOOD, FIRST, SECOND), mart(FIRST, SECOND), after=HOUR + MINUTE)
    etl = dag(GOOD, FIRST, SECOND, RECOVERY)
    channel.show(etl, mart(FIRST, SECOND), after=HOUR)
    assert [each.status for each in pagerduty.account.incidents] == ["triggered", "triggered"]
    channel.show(etl, mart(SECOND))
    assert [each.status for each in pagerduty.account.incidents] == ["resolved", "triggered"]


def test_a_needed_run_keeps_its_alert_beside_an_older_backfill_that_failed_in_the_same_task(channel, pagerduty):
    channel.restart(chat=False, rota=False, receivers=[pagerduty.settings()])
    backfill = bad(run_fields={"kind": RunKind.BACKFILL})
    waiting = mart(backfill), waiting_in_vain(SECOND, "board")
    channel.show(dag(GOOD, backfill), mart(backfill))
    channel.show(dag(GOOD, backfill, SECOND), *waiting, after=HOUR + MINUTE)
    channel.show(dag(GOOD, backfill, SECOND, RECOVERY), *waiting, after=HOUR)
    assert [each.status for each in pagerduty.account.incidents] == ["triggered", "triggered"]
