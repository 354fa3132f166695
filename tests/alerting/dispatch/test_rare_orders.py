"""Orders of events that the simulated nights turned up, each as a small scene. It is Wednesday, 03:00 UTC."""

import pytest

from alerting.dispatch.taking import incidents_to_take
from alerting.incidents.commands import acknowledge
from alerting.receivers.chat import ChatReceiver
from alerting.store.records import editing
from exporter.model.edges import Sensor
from exporter.model.facts import RunKind
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.announcements import DUTY, TRACEBACK, bad, callback, cleared, dag, fixed, good
from tests.support.facts import NOW, run, structure, task
from tests.support.teams import BACKUP, mentioned_in, silence, with_a_backup

GOOD, BAD = good(), bad()
STORM = [dag(GOOD, BAD, dag_id=f"other_{number}") for number in range(6)]


def waiting_for(upstream, dag_id, *runs):
    return dag(*runs, dag_id=dag_id, structure=structure({"wait": ["build"]}, sensors=(Sensor("wait", upstream),)))


def gave_up_on(upstream_run, state="failed"):
    due = upstream_run[0].due
    return run(state, due, 50), [task("wait", "failed", due, due + 50), task("build", "upstream_failed")]


def chat_says(channel, words):
    return any(words in post.text for post in channel.chat.posts())


def take(channel, subject, until=None):
    with channel.service.store.transaction() as state, editing(state) as records:
        acknowledge(records.ledger, incidents_to_take(records.ledger, records.threads, subject), "duty-a", until=until)


def failed_at(task_id, due, *other_tasks, state="failed"):
    return run(state, due, 30), [task(task_id, "failed", due, due + 30), *other_tasks]


def test_a_sensor_that_fails_in_a_second_run_stays_covered(channel):
    first, again = gave_up_on(BAD), bad(NOW + 9 * MINUTE)
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", first))
    for after in (10 * MINUTE, 5 * MINUTE):
        channel.show(
            dag(GOOD, BAD, again), waiting_for("etl", "mart", first, gave_up_on(again, "running")), after=after
        )
    assert channel.mentions == [DUTY]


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


def test_a_fault_pages_again_when_its_route_is_given_another_channel(channel):
    channel.show(dag(GOOD, BAD))
    new_channel = channel.chat.add_channel()
    for _ in range(2):
        channel.restart(chat={"channel": new_channel})
        channel.show(dag(GOOD, BAD))
    assert (channel.mentions, mentioned_in(channel.chat, new_channel)) == ([DUTY], [DUTY])


def test_fixing_the_middle_of_a_chain_pages_nobody_for_its_end(channel):
    middle, end = gave_up_on(BAD), waiting_for("mart", "board", gave_up_on(BAD))
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", middle), end)
    tasks = [task(name, "success", NOW + 20, NOW + 25, try_number=2) for name in ("wait", "build")]
    marked = middle[0]._replace(state="success", started=NOW + 20, ended=NOW + 25), tasks
    for after in (15, 5 * MINUTE):
        channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", marked), end, after=after)
    assert channel.mentions == [DUTY]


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
    take(channel, "etl", until=channel.now + HOUR)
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


def test_an_ack_ends_when_a_dag_fails_after_a_pause_during_which_its_failed_run_was_needed(channel):
    mart = waiting_for("etl", "mart", gave_up_on(BAD))
    channel.show(dag(GOOD, BAD), mart)
    take(channel, "etl")
    channel.show(dag(GOOD, BAD, paused=True), mart)
    channel.show(dag(GOOD, BAD), mart)
    assert channel.mentions == [DUTY]
    channel.show(dag(GOOD, BAD, bad(NOW + MINUTE)), mart, after=2 * MINUTE)
    assert channel.mentions == [DUTY, DUTY]


def test_a_dag_has_not_recovered_while_the_last_of_its_failed_runs_is_still_being_repeated(channel):
    older, newer = bad(NOW - HOUR), bad(state="running")
    channel.show(dag(GOOD, older, newer))
    channel.show(dag(GOOD, fixed(older), cleared(newer)))
    assert not chat_says(channel, "has recovered")
    channel.show(dag(GOOD, fixed(older), fixed(newer)))
    assert chat_says(channel, "etl has recovered")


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
    take(channel, "etl")
    channel.show(dag(GOOD, BAD, slow, good(NOW + 3 * MINUTE), bad(NOW + 5 * MINUTE)), after=12 * MINUTE)
    assert channel.mentions == [DUTY, DUTY]


@pytest.mark.parametrize("pauses_after", [0, 1], ids=["by a person", "by Airflow"])
def test_an_ack_ends_when_a_dag_is_unpaused_fails_and_is_paused_again_between_two_reads(channel, pauses_after):
    channel.show(dag(GOOD, BAD, paused=bool(pauses_after), pauses_after=pauses_after))
    take(channel, "etl")
    for paused in (True, False):
        channel.show(dag(GOOD, BAD, paused=paused, pauses_after=pauses_after))
    assert channel.mentions == [DUTY]
    channel.show(dag(GOOD, BAD, bad(NOW + MINUTE), paused=True, pauses_after=pauses_after), after=2 * MINUTE)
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


def test_the_pages_for_quiet_causes_count_towards_a_storm(channel):
    channel.restart(routes=[{"match": {"dag": "quiet_*"}, "mention": "never"}])
    channel.show(dag(GOOD))
    quiet = [dag(GOOD, BAD, dag_id=f"quiet_{number}") for number in range(2)]
    held_up = [waiting_for(f"quiet_{number}", f"mart_{number}", gave_up_on(BAD)) for number in range(2)]
    channel.show(*quiet, *held_up, *STORM[:4])
    assert channel.mentions == [DUTY] * 3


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


def test_a_list_does_not_call_a_dag_resolved_that_has_since_failed_by_itself(channel):
    waited, board = gave_up_on(BAD), waiting_for("etl", "board", gave_up_on(BAD))
    passed = waited[0]._replace(state="success"), [task("wait", "success", NOW + 20, NOW + 21, try_number=2)]
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", waited))
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", passed))
    mart = waiting_for("etl", "mart", passed, failed_at("audit", NOW + MINUTE))
    channel.show(dag(GOOD, BAD), mart, board, after=2 * MINUTE)
    assert chat_says(channel, "mart failed at audit")
    assert [post.text for post in channel.chat.posts() if "Resolved" in post.text] == []


def test_unpausing_a_dag_does_not_page_again_for_an_older_run_that_was_not_needed_during_the_pause(channel):
    older, mart = failed_at("audit", NOW - HOUR), waiting_for("etl", "mart", gave_up_on(BAD))
    channel.show(dag(GOOD, older))
    channel.show(dag(GOOD, older, BAD), mart)
    take(channel, "etl")
    for after in (15, HOUR):
        channel.show(dag(GOOD, older, BAD, paused=True), mart, after=after)
    channel.show(dag(GOOD, older, BAD), mart)
    assert channel.mentions == [DUTY, DUTY]


def test_a_dags_own_failure_does_not_wait_to_share_a_page_with_what_a_quiet_cause_holds_up(channel):
    channel.restart(routes=[{"match": {"dag": "etl"}, "mention": "never"}])
    waited = gave_up_on(BAD)
    channel.show(dag(GOOD, BAD), waiting_for("etl", "mart", waited))
    channel.show(
        dag(GOOD, BAD), waiting_for("etl", "mart", waited, failed_at("audit", NOW), good(NOW + 30)), after=MINUTE
    )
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


def test_a_sensor_that_gives_up_during_the_fix_is_covered_by_the_ack_of_a_cause_that_never_paged(channel):
    channel.restart(routes=[{"match": {"dag": "etl"}, "mention": "never"}])
    due = BAD[0].due
    waiting = waiting_for("etl", "mart", (run("running", due), [task("wait", "running", due)]))
    channel.show(dag(GOOD, BAD), waiting)
    take(channel, "etl")
    repeated = BAD[0]._replace(state="running", ended=None, clears=1), [task("validate", "none", try_number=1)]
    channel.show(dag(GOOD, repeated), waiting)
    gave_up = run("failed", due, 3 * MINUTE), [task("wait", "failed", due, due + 3 * MINUTE)]
    channel.show(dag(GOOD, repeated), waiting_for("etl", "mart", gave_up), after=2 * MINUTE)
    assert chat_says(channel, "need clearing")
    assert channel.mentions == []


def test_a_clock_that_is_set_back_does_not_revive_a_snooze_that_has_run_out(channel):
    channel.restart(rota=with_a_backup(channel))
    channel.show(dag(GOOD, BAD))
    take(channel, "etl", until=channel.now + 10 * MINUTE)
    for after in (11 * MINUTE, -HOUR, 16 * MINUTE):
        channel.show(dag(GOOD, BAD), after=after)
    assert channel.mentions == [DUTY, DUTY, BACKUP]


def test_a_short_snooze_ends_on_time_in_a_list_that_has_just_paged(channel):
    channel.show(*STORM)
    take(channel, "other_0", until=channel.now + MINUTE)
    for after in (15, MINUTE):
        channel.show(*STORM, after=after)
    assert channel.mentions == [DUTY, DUTY]


def test_a_backfill_is_not_recovered_by_a_success_from_before_its_last_task_failed(channel):
    tasks = [task("validate", "failed", NOW - 300, NOW - 200), task("audit", "failed", NOW - 300, NOW - 10)]
    backfill = run("failed", NOW - 5 * DAY, kind=RunKind.BACKFILL, started=NOW - 300, ended=NOW - 10), tasks
    channel.show(dag(GOOD, backfill, good(NOW - 100)))
    assert channel.mentions == [DUTY]
    assert not chat_says(channel, "has recovered")
