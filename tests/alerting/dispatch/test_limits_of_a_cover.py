"""Covers that must not count, since each would lose a page or an escalation. It is Wednesday, 03:00 UTC."""

from alerting.dispatch.taking import incidents_to_take
from alerting.incidents.commands import acknowledge
from alerting.overview import Overview, uncovered_symptoms
from alerting.routes import Routes
from alerting.store.records import editing
from exporter.causes.tracer import Tracer
from exporter.evaluate import evaluate
from exporter.feed import Reading
from exporter.model.edges import Sensor
from exporter.settings import HOUR, MINUTE
from tests.support.announcements import DUTY, bad, dag, good
from tests.support.cascades import STORM, failed_at
from tests.support.facts import NOW, airflow_facts, judge, run, structure, task
from tests.support.receivers import Recorder
from tests.support.teams import BACKUP, ack, silence, with_a_backup

GOOD, BAD = good(), bad()
DUE = BAD[0].due


def never(dag_id):
    return {"match": {"dag": dag_id}, "mention": "never"}


def waits(dag_id, upstream, *runs):
    edges = structure({"wait": [], "audit": []}, sensors=(Sensor("wait", upstream),))
    return dag(*runs, dag_id=dag_id, structure=edges)


def gave_up(due, after=50, state="failed"):
    return run(state, due, after), [task("wait", "failed", due, due + after)]


def waiting(due):
    return run("running", due), [task("wait", "running", due)]


def passed(due):
    return run("success", due, 40), [task("wait", "success", due, due + 40)]


def answers(channel):
    evaluation = evaluate(**channel.readings)
    with channel.service.store.transaction() as state:
        found = Overview.read(channel.settings, Routes(channel.settings), state).of(evaluation, channel.now)
    return evaluation, found


def test_a_recovered_sensor_failure_is_not_covered_by_another_task_of_the_upstream_dag(channel):
    silence(channel, 8 * MINUTE, dag="etl")
    second = NOW + 5 * MINUTE
    not_yet_waiting = run("running", DUE), [task("prepare", "running", DUE), task("wait", "none", try_number=0)]

    def mart(*runs):
        edges = structure({"prepare": ["wait"]}, sensors=(Sensor("wait", "etl"),))
        return dag(*runs, dag_id="mart", structure=edges)

    ok, mart_ok, audit = good(second), passed(second), failed_at("audit", NOW + 14 * MINUTE)
    channel.show(dag(GOOD, BAD), mart(not_yet_waiting))
    channel.show(dag(GOOD, BAD, ok), mart(not_yet_waiting, mart_ok), after=6 * MINUTE)
    channel.show(dag(GOOD, BAD, ok, audit), mart(not_yet_waiting, mart_ok), after=9 * MINUTE)
    assert channel.mentions == [DUTY]
    end = NOW + 16 * MINUTE
    tasks = [task("prepare", "success", DUE, end - 5), task("wait", "failed", end - 5, end)]
    failed = not_yet_waiting[0]._replace(state="failed", ended=end), tasks
    for after in (MINUTE, 5 * MINUTE):
        channel.show(dag(GOOD, BAD, ok, audit), mart(failed, mart_ok), after=after)
    assert channel.mentions == [DUTY, DUTY]


def two_causes(channel):
    """The newer run of `board` fails for a quiet fault of `stage`, and then the older one for the acked `etl`."""
    second = NOW + 5 * MINUTE
    etl, old = dag(GOOD, BAD, good(second)), waiting(DUE)
    stage = waits("stage", "etl", waiting(DUE), failed_at("audit", second))
    channel.show(dag(GOOD, BAD))
    ack(channel, "etl")
    newer = gave_up(second)
    channel.show(etl, stage, waits("board", "stage", old, newer), after=7 * MINUTE)
    tasks = [task("wait", "failed", DUE, NOW + 8 * MINUTE)]
    going = old[0], [*tasks, task("audit", "running", DUE)]
    ended = (
        old[0]._replace(state="failed", ended=NOW + 9 * MINUTE),
        [*tasks, task("audit", "success", DUE, NOW + 9 * MINUTE)],
    )
    channel.show(etl, stage, waits("board", "stage", going, newer), after=MINUTE)
    return etl, stage, waits("board", "stage", ended, newer)


def test_an_older_runs_cause_does_not_cover_the_newest_run_whose_page_waits_for_hours(channel):
    channel.restart(routes=[never("stage"), {"match": {"dag": "board"}, "mention": "03:20-18:00"}])
    dags = two_causes(channel)
    assert channel.mentions == [DUTY]
    for after in (MINUTE, 13 * MINUTE, MINUTE):
        channel.show(*dags, after=after)
    assert channel.mentions == [DUTY, DUTY]


def test_an_older_runs_cause_does_not_stop_the_escalation_for_the_newest_run(channel):
    channel.restart(rota=with_a_backup(channel), routes=[never("stage")])
    dags = two_causes(channel)
    assert channel.mentions == [DUTY, DUTY]
    for after in (MINUTE, 16 * MINUTE, MINUTE):
        channel.show(*dags, after=after)
    assert BACKUP in channel.mentions


def test_a_silenced_symptom_pages_when_the_sibling_that_was_paged_has_long_recovered(channel):
    channel.restart(routes=[never("etl")])
    silence(channel, HOUR, dag="mart")
    etl, mart, board = dag(GOOD, BAD), waits("mart", "etl", gave_up(DUE)), gave_up(DUE)
    for _ in range(2):
        channel.show(etl, mart, waits("board", "etl", board))
    assert channel.mentions == [DUTY]
    marked = board[0]._replace(state="success"), [task("wait", "success", DUE, DUE + 50)]
    for after in (MINUTE, HOUR, 5 * MINUTE):
        channel.show(etl, mart, waits("board", "etl", marked), after=after)
    assert channel.mentions == [DUTY, DUTY]


def test_with_no_chat_a_symptom_does_not_cover_itself(channel):
    channel.restart(chat=False, state_dir=channel.folder / "fresh")
    channel.show(dag(GOOD))
    silence(channel, 8 * HOUR, dag="etl")
    dags = dag(GOOD, BAD), waits("mart", "etl", gave_up(DUE))
    channel.show(*dags)
    assert uncovered_symptoms(*answers(channel))
    with channel.service.store.transaction() as state, editing(state) as records:
        taken = incidents_to_take(records.ledger, records.threads, "mart")
        acknowledge(records.ledger, [each for each in taken if each.subject == "mart"], "a", until=channel.now + 600)
    silence(channel, 10 * MINUTE, dag="mart")
    for after in (15, 20 * MINUTE):
        channel.show(*dags, after=after)
    assert uncovered_symptoms(*answers(channel))


def test_a_recovered_sensor_failure_pages_if_its_cause_is_silenced_before_its_page(channel):
    second = NOW + 20
    channel.show(*STORM, dag(GOOD), waits("mart", "etl"))
    dags = *STORM, dag(GOOD, BAD, good(second)), waits("mart", "etl", gave_up(DUE), passed(second))
    channel.show(*dags, after=MINUTE)
    assert channel.mentions == [DUTY]
    silence(channel, 8 * HOUR, dag="etl")
    for after in (15, 5 * MINUTE):
        channel.show(*dags, after=after)
    assert channel.mentions == [DUTY, DUTY]


def test_a_recovered_sensor_failure_is_not_covered_by_a_notice_that_is_left_to_the_alert_rules(channel):
    with Recorder() as hook:
        receivers = [{"kind": "webhook", "url": hook.url}]
        channel.restart(chat=False, routes=[{"match": {"dag": "mart"}, "receivers": receivers}])
        channel.now += 2 * MINUTE
        dags = dag(GOOD, BAD, good(NOW + 20)), waits("mart", "etl", gave_up(DUE), passed(NOW + 20))
        notice = [{"match": "etl", "severity": {"failing": "notice"}}]
        channel.read("airflow", judge(airflow_facts(*dags, now=channel.now), dags=notice))
        channel.settle()
        evaluation, _ = answers(channel)
        assert [each for each in evaluation.problems if each.severity == "page"] == []
        assert hook.requests


def test_an_error_in_tracing_a_recovered_failure_leaves_the_other_dags_their_causes(monkeypatch):
    hung_tasks = Tracer._hung_tasks
    monkeypatch.setattr(
        Tracer, "_hung_tasks", lambda self, run: 1 / 0 if run.dag_id == "odd" else hung_tasks(self, run)
    )
    odd = dag(GOOD, BAD, good(NOW + 20), dag_id="ads"), waits("odd", "ads", gave_up(DUE), passed(NOW + 20))
    dags = dag(GOOD, BAD), waits("mart", "etl", gave_up(DUE)), *odd
    evaluation = evaluate(Reading("airflow", judge(airflow_facts(*dags, now=NOW + 120)), None, True, NOW + 120, 0.1))
    assert next(each for each in evaluation.problems if each.subject == "mart").cause


def test_a_task_that_has_passed_since_does_not_escalate_because_its_runs_sensor_is_still_listed(channel):
    channel.restart(rota=with_a_backup(channel))
    channel.show(dag(GOOD, BAD))
    ack(channel, "etl")
    first = run("failed", DUE, 50), [task("audit", "failed", DUE, DUE + 30), task("wait", "failed", DUE, DUE + 50)]
    channel.show(dag(GOOD, BAD), waits("mart", "etl", first))
    due = NOW + MINUTE
    second = run("failed", due, 30), [task("audit", "success", due, due + 30), task("check", "failed", due, due + 30)]
    dags = dag(GOOD, BAD), waits("mart", "etl", first, second)
    for after in (2 * MINUTE, 16 * MINUTE):
        channel.show(*dags, after=after)
    (escalation,) = (post.text for post in channel.chat.posts() if BACKUP in post.alerted)
    assert "check" in escalation
    assert "audit" not in escalation


def test_an_ack_takes_a_paged_sensor_beside_the_dags_own_failure(channel):
    channel.restart(rota=with_a_backup(channel), routes=[never("etl")])
    own = failed_at("audit", GOOD[0].due)
    channel.show(dag(GOOD), waits("mart", "etl", own))
    ack(channel, "mart")
    dags = dag(GOOD, BAD), waits("mart", "etl", own, gave_up(DUE))
    channel.show(*dags)
    assert channel.mentions == [DUTY, DUTY]
    ack(channel, "mart")
    for after in (15, 16 * MINUTE):
        channel.show(*dags, after=after)
    assert channel.mentions == [DUTY, DUTY]


def test_a_paged_end_of_a_chain_escalates_when_the_other_paged_end_has_recovered(channel):
    channel.restart(rota=with_a_backup(channel), routes=[never("etl")])
    etl, board = dag(GOOD, BAD), gave_up(DUE)
    report = waits("report", "mart", gave_up(DUE))
    channel.show(etl, waits("mart", "etl", waiting(DUE)), waits("board", "mart", board), report)
    mart = waits("mart", "etl", gave_up(DUE, 80))
    channel.show(etl, mart, waits("board", "mart", board), report)
    marked = board[0]._replace(state="success"), [task("wait", "success", DUE, DUE + 50)]
    for after in (MINUTE, 5 * MINUTE, 16 * MINUTE):
        channel.show(etl, mart, waits("board", "mart", marked), report, after=after)
    assert BACKUP in channel.mentions


def test_a_later_scheduled_success_ends_the_page_of_a_run_that_is_still_going(channel):
    channel.restart(rota=with_a_backup(channel))
    going = bad(state="running")
    channel.show(dag(GOOD, going))
    for after in (5 * MINUTE, 12 * MINUTE):
        channel.show(dag(GOOD, going, good(NOW + MINUTE)), after=after)
    assert channel.mentions == [DUTY]


def test_a_running_runs_cause_does_not_cover_the_earlier_run_whose_page_waits_for_hours(channel):
    channel.restart(routes=[never("stage"), {"match": {"dag": "board"}, "mention": "03:20-18:00"}])
    second = NOW + 5 * MINUTE
    own, first = failed_at("audit", DUE), gave_up(DUE)
    channel.show(dag(GOOD, good(DUE)), waits("stage", "etl", own), waits("board", "stage", first))
    etl, stage = dag(GOOD, good(DUE), bad(second)), waits("stage", "etl", own, waiting(second))
    going = run("running", second), [*gave_up(second)[1], task("audit", "running", second)]
    for after in (7 * MINUTE, 14 * MINUTE, MINUTE):
        channel.show(etl, stage, waits("board", "stage", first, going), after=after)
    assert channel.mentions.count(DUTY) == 2
