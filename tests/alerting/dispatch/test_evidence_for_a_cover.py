"""A sensor's failure is covered only by the very fault that it waited for. It is Wednesday, 03:00 UTC."""

import pytest

from exporter.model.edges import Sensor
from exporter.settings import HOUR, MINUTE
from tests.support.announcements import DUTY, bad, dag, good
from tests.support.cascades import waiting_in_vain
from tests.support.facts import NOW, run, structure, task
from tests.support.teams import BACKUP, ack, silence, with_a_backup

GOOD, BAD = good(), bad()


def never_paging(dag_id):
    return [{"match": {"dag": dag_id}, "mention": "never"}]


def sensors_for(*upstream):
    """The structure of a DAG with a sensor `wait_for_<id>` for each of these DAGs, and a task `audit` beside them."""
    sensors = tuple(Sensor(f"wait_for_{each}", each) for each in upstream)
    return structure({**{f"wait_for_{each}": [] for each in upstream}, "audit": []}, sensors=sensors)


def gave_up(due, *upstream, after=50):
    return run("failed", due, after), [task(f"wait_for_{each}", "failed", due, due + after) for each in upstream]


def mart(*runs):
    return dag(*runs, dag_id="mart", structure=sensors_for("etl"))


def pages(channel):
    return [post.text for post in channel.chat.posts() if post.alerted]


def test_an_ack_of_one_task_does_not_cover_a_sensor_that_fails_for_another_task(channel):
    channel.restart(routes=never_paging("etl"))
    due = NOW + 9 * MINUTE
    other_task = run("failed", due, 30), [task("ingest", "failed", due, due + 30), task("validate", "upstream_failed")]
    channel.show(dag(GOOD, BAD))
    ack(channel, "etl")
    channel.show(dag(GOOD, BAD), mart(gave_up(BAD[0].due, "etl")))
    assert channel.mentions == []
    channel.show(dag(GOOD, BAD, other_task), mart(gave_up(BAD[0].due, "etl"), gave_up(due, "etl")), after=10 * MINUTE)
    assert channel.mentions == [DUTY]
    assert "mart" in pages(channel)[0]


@pytest.mark.parametrize("quiet", ["ads", "etl"])
def test_a_sensor_is_not_covered_by_the_cause_of_another_sensor_in_its_run(channel, quiet):
    channel.restart(routes=never_paging(quiet))
    causes = dag(GOOD, BAD, dag_id="ads"), dag(GOOD, BAD)
    channel.show(*causes)
    assert channel.mentions == [DUTY]
    channel.show(*causes, dag(gave_up(BAD[0].due, "ads", "etl"), dag_id="mart", structure=sensors_for("ads", "etl")))
    assert channel.mentions == [DUTY, DUTY]
    assert f"wait_for_{quiet}" in pages(channel)[1]
    assert f"Cause: {quiet} failed" in pages(channel)[1]


def test_a_sensor_is_not_covered_by_the_cause_of_its_earlier_failure(channel):
    channel.restart(routes=never_paging("stage"))
    first, due = BAD[0].due, NOW + 9 * MINUTE
    board = sensors_for("stage")
    own_failure = run("failed", due, 30), [task("audit", "failed", due, due + 30)]
    stage = gave_up(first, "etl")
    channel.show(
        dag(GOOD, BAD),
        dag(stage, dag_id="stage", structure=sensors_for("etl")),
        dag(gave_up(first, "stage"), dag_id="board", structure=board),
    )
    assert channel.mentions == [DUTY]
    still_going = run("running", due), gave_up(due, "stage")[1]
    channel.show(
        dag(GOOD, BAD),
        dag(stage, own_failure, dag_id="stage", structure=sensors_for("etl")),
        dag(gave_up(first, "stage"), still_going, dag_id="board", structure=board),
        after=10 * MINUTE,
    )
    assert channel.mentions == [DUTY, DUTY]


def test_a_symptom_that_was_silenced_while_its_cause_was_paged_stays_covered(channel):
    dags = dag(GOOD, BAD), waiting_in_vain(BAD)
    silence(channel, 10 * MINUTE, dag="mart")
    channel.show(*dags)
    silence(channel, HOUR, dag="etl")
    for after in (15, 15 * MINUTE):
        channel.show(*dags, after=after)
    assert channel.mentions == [DUTY]


def slow_run(state, *tasks):
    """A run that began with `BAD`, and is still going or has just ended, 21 minutes later."""
    return run(state, BAD[0].due, None if state == "running" else 21 * MINUTE), list(tasks)


def test_a_sensor_that_gives_up_after_the_next_run_has_succeeded_is_covered(channel):
    due, next_due = BAD[0].due, NOW + 5 * MINUTE
    passed = run("success", next_due, 40), [task("wait_for_etl", "success", next_due, next_due + 40)]
    etl = dag(GOOD, BAD, good(next_due))
    waiting = slow_run("running", task("wait_for_etl", "running", due))
    channel.show(dag(GOOD, BAD), mart(waiting))
    channel.show(etl, mart(waiting, passed), after=10 * MINUTE)
    timed_out = slow_run("failed", task("wait_for_etl", "failed", due, due + 21 * MINUTE))
    channel.show(etl, mart(timed_out, passed), after=10 * MINUTE)
    assert any("mart failed" in post.text for post in channel.chat.posts())
    assert channel.mentions == [DUTY]


def test_a_run_that_times_out_beside_its_covered_sensor_pages_though_the_next_run_has_succeeded(channel):
    due, next_due = BAD[0].due, NOW + 5 * MINUTE
    tasks = [task(name, "success", next_due, next_due + 40) for name in ("wait_for_etl", "audit")]
    passed, etl = (run("success", next_due, 40), tasks), dag(GOOD, BAD, good(next_due))
    sensor = task("wait_for_etl", "failed", due, due + 50)
    hanging = slow_run("running", sensor, task("audit", "running", due))
    channel.show(dag(GOOD, BAD), mart(hanging))
    channel.show(etl, mart(hanging, passed), after=10 * MINUTE)
    assert channel.mentions == [DUTY]
    timed_out = slow_run("failed", sensor, task("audit", "skipped", due, due + 21 * MINUTE))
    channel.show(etl, mart(timed_out, passed), after=10 * MINUTE)
    assert channel.mentions == [DUTY, DUTY]


def test_a_sensor_that_crashes_and_recovers_between_two_reads_is_not_covered_by_an_earlier_cause(channel):
    due, first = NOW + 5 * MINUTE, gave_up(BAD[0].due, "etl")
    channel.show(dag(GOOD, BAD), mart(first))
    crashed = run("failed", due, 45), [task("wait_for_etl", "failed", due + 44, due + 45)]
    passed = run("success", due + MINUTE, 40), [task("wait_for_etl", "success", due + MINUTE, due + MINUTE + 40)]
    channel.show(dag(GOOD, BAD, good(due), good(due + MINUTE)), mart(first, crashed, passed), after=10 * MINUTE)
    assert channel.mentions == [DUTY, DUTY]


@pytest.mark.parametrize("end", ["board", "report"], ids=["read first", "read last"])
def test_behind_a_quiet_cause_the_end_of_a_chain_covers_its_middle_and_still_escalates(channel, end):
    channel.restart(rota=with_a_backup(channel), routes=never_paging("etl"))
    due = BAD[0].due
    waiting = run("running", due), [task("wait_for_etl", "running", due)]
    last = dag(gave_up(due, "mart"), dag_id=end, structure=sensors_for("mart"))
    channel.show(dag(GOOD, BAD), mart(waiting), last)
    assert channel.mentions == [DUTY]
    for after in (15, 5 * MINUTE, 11 * MINUTE):
        channel.show(dag(GOOD, BAD), mart(gave_up(due, "etl", after=80)), last, after=after)
    assert channel.mentions == [DUTY, BACKUP]


def test_a_paged_sensor_still_escalates_when_its_cause_turns_into_runs_to_clear(channel):
    channel.restart(rota=with_a_backup(channel))
    waited = mart(gave_up(BAD[0].due, "etl"))
    board = dag(gave_up(BAD[0].due, "mart"), dag_id="board", structure=sensors_for("mart"))
    slow = run("running", BAD[0].due), [task("validate", "running", BAD[0].due)]
    channel.show(dag(GOOD, slow), waited, board)
    channel.show(dag(GOOD, slow), waited, board)
    assert channel.mentions == [DUTY]
    repeated = task("validate", "success", NOW + MINUTE, NOW + 3 * MINUTE, try_number=2)
    rerun = run("success", BAD[0].due, 4 * MINUTE, clears=1), [repeated]
    for after in (4 * MINUTE, 15, 12 * MINUTE):
        channel.show(dag(GOOD, rerun), waited, board, after=after)
    assert any("need clearing" in post.text for post in channel.chat.posts())
    assert channel.mentions == [DUTY, BACKUP]


def test_a_symptom_stays_covered_when_its_paged_cause_moves_to_a_route_that_pages_nobody(channel):
    dags = dag(GOOD, BAD), waiting_in_vain(BAD)
    for _ in range(2):
        channel.show(*dags)
    channel.restart(
        routes=[{"match": {"dag": "etl"}, "chat": {"channel": channel.chat.add_channel()}, "mention": "never"}]
    )
    channel.show(*dags)
    assert channel.mentions == [DUTY]
