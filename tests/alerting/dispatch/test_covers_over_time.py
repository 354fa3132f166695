"""A cascade stays one page while its runs fail again, are cleared or are marked.

It is Wednesday, 03:00 UTC.
"""

from exporter.model.edges import Sensor
from exporter.settings import HOUR, MINUTE
from tests.support.announcements import DUTY, bad, dag, fixed, good
from tests.support.cascades import STORM, failed_at, gave_up_on, waiting_for
from tests.support.facts import NOW, run, structure, task
from tests.support.teams import ack, chat_says, silence

GOOD, BAD = good(), bad()


def test_a_sensor_that_fails_in_a_second_run_stays_covered(channel):
    first, again = gave_up_on(BAD), bad(NOW + 9 * MINUTE)
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", first))
    for after in (10 * MINUTE, 5 * MINUTE):
        channel.show(
            dag(GOOD, BAD, again), waiting_for("etl", "mart", first, gave_up_on(again, "running")), after=after
        )
    assert channel.mentions == [DUTY]


def test_fixing_the_middle_of_a_chain_pages_nobody_for_its_end(channel):
    middle, end = gave_up_on(BAD), waiting_for("mart", "board", gave_up_on(BAD))
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", middle), end)
    tasks = [task(name, "success", NOW + 20, NOW + 25, try_number=2) for name in ("wait", "build")]
    marked = middle[0]._replace(state="success", started=NOW + 20, ended=NOW + 25), tasks
    for after in (15, 5 * MINUTE):
        channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", marked), end, after=after)
    assert channel.mentions == [DUTY]


def test_clearing_the_newest_of_two_runs_that_were_held_up_pages_nobody(channel):
    again = bad(NOW + 9 * MINUTE)
    first, second = gave_up_on(BAD), gave_up_on(again)
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", first))
    channel.show(dag(GOOD, BAD, again), waiting_for("etl", "mart", first, second), after=10 * MINUTE)
    times = {"started": NOW + 11 * MINUTE, "ended": NOW + 12 * MINUTE}
    repaired = again[0]._replace(state="success", clears=1, **times), [task("validate", try_number=2, **times)]
    channel.show(dag(GOOD, BAD, repaired), waiting_for("etl", "mart", first, second), after=3 * MINUTE)
    repeated = second[0]._replace(state="running", ended=None, clears=1), [task("wait", "none", try_number=1)]
    channel.show(dag(GOOD, BAD, repaired), waiting_for("etl", "mart", first, repeated))
    assert chat_says(channel, "This very run is needed")
    assert channel.mentions == [DUTY]


def test_a_cause_that_pages_nobody_stops_covering_when_its_snooze_ends(channel):
    channel.restart(routes=[{"match": {"dag": "etl"}, "mention": "never"}])
    channel.show(dag(GOOD, BAD))
    ack(channel, "etl", until=channel.now + HOUR)
    dags = dag(GOOD, BAD), waiting_for("etl", "mart", gave_up_on(BAD))
    channel.show(*dags)
    assert channel.mentions == []
    channel.show(*dags, after=HOUR)
    assert channel.mentions == [DUTY]


def test_an_older_run_that_loses_its_evidence_does_not_page_a_covered_sensor(channel):
    again = bad(NOW + 9 * MINUTE)
    mart = waiting_for("etl", "mart", gave_up_on(BAD), gave_up_on(again))
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", gave_up_on(BAD)))
    channel.show(dag(GOOD, BAD, again), mart, after=10 * MINUTE)
    # Marked as a success with its old times, the first run now seems to have passed before the sensor gave up.
    marked = BAD[0]._replace(state="success"), [task("validate", "success", BAD[0].due, BAD[0].due + 30)]
    for after in (15, 5 * MINUTE):
        channel.show(dag(GOOD, marked, again), mart, after=after)
    assert channel.mentions == [DUTY]


def test_a_covered_failure_stays_covered_when_the_dag_that_it_waited_for_fails_by_itself_later(channel):
    channel.restart(routes=[{"match": {"dag": "mart"}, "mention": "never"}])
    middle, board = gave_up_on(BAD), waiting_for("mart", "board", gave_up_on(BAD))
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", middle), board)
    tasks = [task("wait", "success", NOW + 20, NOW + 21, try_number=2), task("build", "failed", NOW + 21, NOW + 25)]
    failed_again = middle[0]._replace(started=NOW + 20, ended=NOW + 25, clears=1), tasks
    for after in (15, 10 * MINUTE, 2 * HOUR, 2 * HOUR, 15):
        channel.show(dag(GOOD, fixed(BAD)), waiting_for("etl", "mart", failed_again), board, after=after)
    assert chat_says(channel, "mart failed at build")
    assert channel.mentions == [DUTY]


def test_a_run_that_goes_on_past_its_failed_wait_explains_a_sensor_that_gave_up_on_the_whole_run(channel):
    due = BAD[0].due
    edges = structure({"wait": ["build"], "build": ["tidy"]}, sensors=(Sensor("wait", "etl"),))
    tasks = [*gave_up_on(BAD)[1], task("tidy", "running", due + 50)]
    mart = dag((run("running", due), tasks), dag_id="mart", structure=edges)
    for _ in range(2):
        channel.show(dag(GOOD, BAD), mart, waiting_for("mart", "board", gave_up_on(BAD)))
    assert chat_says(channel, "board")
    assert channel.mentions == [DUTY]


def test_a_task_that_a_timeout_cuts_off_just_after_it_starts_is_not_hung(channel):
    due, before = BAD[0].due, GOOD[0].due
    edges = structure({"wait": ["build"], "build": ["tidy"]}, sensors=(Sensor("wait", "etl"),))
    usual = (
        run("success", before, 40),
        [task("wait", "success", before, before + 30), task("tidy", "success", before + 30, before + 40)],
    )
    tasks = [
        task("wait", "failed", due, due + 49),
        task("build", "upstream_failed", None, due + 49),
        task("tidy", "skipped", due + 49, due + 50),
    ]
    channel.show(dag(GOOD, BAD), dag(usual, (run("failed", due, 50), tasks), dag_id="mart", structure=edges))
    assert chat_says(channel, "mart")
    assert channel.mentions == [DUTY]


def test_a_quiet_cause_pages_a_route_once_though_one_symptom_has_a_thread_of_its_own(channel):
    channel.restart(routes=[{"match": {"dag": "etl"}, "mention": "never"}])
    own_failure = failed_at("audit", GOOD[0].due)
    channel.show(dag(GOOD), waiting_for("etl", "mart", own_failure))
    waited = gave_up_on(BAD)
    channel.show(
        dag(GOOD, BAD), waiting_for("etl", "mart", own_failure, waited), waiting_for("etl", "board", gave_up_on(BAD))
    )
    assert channel.mentions == [DUTY, DUTY]


def test_a_run_that_is_listed_because_it_is_needed_pages_nobody_for_its_covered_sensor(channel):
    due, again = BAD[0].due, bad(NOW + 9 * MINUTE)
    first = failed_at("audit", due, *gave_up_on(BAD)[1])
    second = gave_up_on(again)[0], [*gave_up_on(again)[1], task("audit", "success", again[0].due, again[0].due + 30)]
    board = waiting_for("mart", "board", gave_up_on(BAD))
    edges = structure({"wait": ["build"], "audit": []}, sensors=(Sensor("wait", "etl"),))
    channel.show(dag(GOOD, BAD), dag(first, dag_id="mart", structure=edges), board)
    assert channel.mentions == [DUTY, DUTY]
    channel.show(dag(GOOD, BAD, again), dag(first, second, dag_id="mart", structure=edges), board, after=10 * MINUTE)
    assert channel.mentions == [DUTY, DUTY]


def test_a_symptom_is_paged_if_the_other_symptom_whose_page_it_was_to_share_is_silenced_first(channel):
    channel.restart(routes=[{"match": {"dag": "etl"}, "mention": "never"}])
    own_failure = failed_at("audit", GOOD[0].due)
    channel.show(*STORM, dag(GOOD), waiting_for("etl", "mart", own_failure))
    mart, board = waiting_for("etl", "mart", own_failure, gave_up_on(BAD)), waiting_for("etl", "board", gave_up_on(BAD))
    channel.show(*STORM, dag(GOOD, BAD), mart, board)
    assert channel.mentions == [DUTY]
    silence(channel, 8 * HOUR, dag="mart")
    for after in (15, 5 * MINUTE):
        channel.show(*STORM, dag(GOOD, BAD), mart, board, after=after)
    assert any("board" in post.text for post in channel.chat.posts() if post.alerted)


def test_the_pages_for_quiet_causes_count_towards_a_storm(channel):
    channel.restart(routes=[{"match": {"dag": "quiet_*"}, "mention": "never"}])
    channel.show(dag(GOOD))
    quiet = [dag(GOOD, BAD, dag_id=f"quiet_{number}") for number in range(2)]
    held_up = [waiting_for(f"quiet_{number}", f"mart_{number}", gave_up_on(BAD)) for number in range(2)]
    channel.show(*quiet, *held_up, *STORM[:4])
    assert channel.mentions == [DUTY] * 3


def test_a_dags_own_failure_does_not_wait_to_share_a_page_with_what_a_quiet_cause_holds_up(channel):
    channel.restart(routes=[{"match": {"dag": "etl"}, "mention": "never"}])
    waited = gave_up_on(BAD)
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", waited))
    channel.show(
        dag(GOOD, BAD), waiting_for("etl", "mart", waited, failed_at("audit", NOW), good(NOW + 30)), after=MINUTE
    )
    assert channel.mentions == [DUTY, DUTY]


def test_a_sensor_that_gives_up_during_the_fix_is_covered_by_the_ack_of_a_cause_that_never_paged(channel):
    channel.restart(routes=[{"match": {"dag": "etl"}, "mention": "never"}])
    due = BAD[0].due
    waiting = waiting_for("etl", "mart", (run("running", due), [task("wait", "running", due)]))
    channel.show(dag(GOOD, BAD), waiting)
    ack(channel, "etl")
    repeated = BAD[0]._replace(state="running", ended=None, clears=1), [task("validate", "none", try_number=1)]
    channel.show(dag(GOOD, repeated), waiting)
    gave_up = run("failed", due, 3 * MINUTE), [task("wait", "failed", due, due + 3 * MINUTE)]
    channel.show(dag(GOOD, repeated), waiting_for("etl", "mart", gave_up), after=2 * MINUTE)
    assert chat_says(channel, "need clearing")
    assert channel.mentions == []
