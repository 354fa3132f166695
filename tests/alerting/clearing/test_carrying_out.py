"""From `confirm` to green runs, and all that can come in between."""

from contextlib import closing

import pytest

from alerting.clearing import plans
from alerting.clearing.airflow import Airflow
from alerting.clearing.runner import PlanChanged
from alerting.store.records import load
from tests.support.clearing import BOARD, INGEST, MART, OLD_INGEST, board, failed_extract
from tests.support.dependencies import at, mart, sensed, source, timed_out
from tests.support.mock_clearing_api import NEW_COMMIT, OLD_COMMIT

MINUTE = 60


class Killed(BaseException):
    pass


@pytest.mark.parametrize("api", ["2.4.3", "2.11.2", "3.0.6", "3.1.8", "3.3.2"], indirect=True)
def test_one_confirmation_clears_each_run_when_what_it_needs_has_succeeded(night, api):
    code = night.code("clear with 1")
    assert api.changes == []
    night.say(f"confirm {code}")
    assert api.states(*OLD_INGEST) == {
        ("extract", 0): None,
        ("extract", 1): None,
        ("extract", 2): "success",
        ("load", -1): None,
    }
    order = [OLD_INGEST, INGEST, MART, BOARD]
    for done, run in enumerate(order, 1):
        night.work()
        assert api.changes == order[:done]
        replies = night.finish(run)
    assert replies == [f"✅ Plan {code} for ingest. Finished: 4 of 4 runs succeeded."]
    assert night.progress.count(": succeeded") == 4
    assert [api.runs[run]["state"] for run in order] == ["success"] * 4
    commit = NEW_COMMIT if api.version >= (3, 1) else OLD_COMMIT if api.v2 else None
    assert api.runs[INGEST].get("bundle_version") == commit


def test_who_confirmed_is_kept_with_the_incident_and_in_airflow_but_replaces_no_note(night, api):
    api.instances[MART][0]["note"] = "asked the vendor"
    night.confirm()
    night.finish(INGEST)
    assert api.instances[INGEST][0]["note"] == "Cleared by duty-a through airflow-oncall"
    assert (api.changes[-1], api.instances[MART][0]["note"]) == (MART, "asked the vendor")
    with night.service.store.reading() as state:
        [note] = [note for incident in load(state).ledger.incidents.values() for note in incident.notes]
    assert (note.by, note.text.partition(", ")[2]) == ("duty-a", "to clear 3 runs of 3 DAGs: ingest, mart, board")


def test_the_first_new_failure_stops_the_plan(night, api):
    night.confirm()
    night.finish(INGEST)
    [end] = night.finish(MART, failing="build")
    assert f"Stopped: build failed in mart {MART[1]}. Nothing more will be cleared." in end
    night.work()
    assert (api.changes, night.progress.endswith("not cleared")) == ([INGEST, MART], True)


def test_cancel_clears_nothing_more_and_is_not_for_a_stranger(night, api, chat):
    night.confirm()
    assert "only people on the rota for ingest may" in night.say("cancel", by=chat.BYSTANDER)
    assert "Cancelled by duty-a. Nothing more will be cleared; what was cleared goes on" in night.say("cancel")
    night.finish(INGEST)
    assert (api.changes, night.say("cancel")) == ([INGEST], "Nothing was done: this thread has no plan to cancel.")


def test_a_cancelled_plan_cannot_be_confirmed(night, api):
    code = night.code()
    night.say("cancel")
    assert ("nothing to confirm" in night.say(f"confirm {code}"), api.changes) == (True, [])


@pytest.mark.parametrize("fails_again", [False, True])
def test_a_kill_just_after_the_request_clears_nothing_twice(night, api, monkeypatch, fails_again):
    real = Airflow.clear

    def clear_and_die(*arguments):
        real(*arguments)
        raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(Airflow, "clear", clear_and_die)
        with pytest.raises(Killed):
            night.confirm()
    api.finish(*INGEST, failing="extract" if fails_again else None)
    night.restart()
    replies = [reply for _ in range(3) for reply in night.work()]
    assert api.changes == ([INGEST] if fails_again else [INGEST, MART])
    assert any("Stopped: extract failed" in reply for reply in replies) == fails_again


def test_a_clear_whose_answer_is_lost_is_not_repeated(night, api):
    api.after_a_clear = lambda: ("Gateway Timeout", 504)
    night.confirm()
    for run in INGEST, MART, BOARD:
        night.work()
        replies = night.finish(run)
    assert (api.changes, "3 of 3 runs succeeded" in replies[-1]) == ([INGEST, MART, BOARD], True)


def test_a_clear_that_never_arrives_is_not_repeated_either(night, api):
    sent = []
    api.before_a_clear = lambda: sent.append(1) or ("Service Unavailable", 503)
    night.confirm()
    assert night.work(after=MINUTE) == []
    [end] = night.work(after=2 * MINUTE)
    assert ("has had no effect, and is not repeated" in end, len(sent), api.changes) == (True, 1, [])


def test_a_standby_does_nothing_until_it_takes_over_and_a_frozen_leader_then_clears_nothing(night, api):
    night.confirm()
    api.finish(*INGEST)
    standby = night.another_service()
    standby.step()
    standby.clearing.work()
    assert api.changes == [INGEST]

    with night.service.store.transaction() as state:
        [as_the_leader_read_it] = plans.active(state)
    night.service.store.resign()
    standby.step()
    standby.clearing.work()
    api.finish(*MART, failing="wait")
    with pytest.raises(PlanChanged):
        night.service.clearing.advance(as_the_leader_read_it)
    standby.stop()
    assert api.changes == [INGEST, MART]


def test_two_processes_that_both_find_a_run_ready_clear_it_once(night, api, monkeypatch):
    night.confirm()
    api.finish(*INGEST)
    real, other = Airflow.later_successes, night.another_service()

    def let_the_other_go_first(*arguments):
        monkeypatch.setattr(Airflow, "later_successes", real)
        with other.store.transaction() as state:
            [plan] = plans.active(state)
        other.clearing.advance(plan)
        api.finish(*MART, failing="wait")
        return real(*arguments)

    monkeypatch.setattr(Airflow, "later_successes", let_the_other_go_first)
    with closing(other.store):
        night.work()
    assert api.changes == [INGEST, MART]


def test_an_outage_of_the_api_is_reported_and_waited_out(night, api):
    night.confirm()
    api.away = True
    night.finish(INGEST)
    assert "Waiting for Airflow's API" in night.progress
    api.away = False
    night.work()
    assert (api.changes, "Waiting" in night.progress) == ([INGEST, MART], False)


def test_nothing_is_cleared_a_day_after_the_confirmation(night, api):
    night.confirm()
    api.finish(*INGEST)
    assert any("has not finished within a day" in reply for reply in night.work(after=25 * 60 * MINUTE))
    assert api.changes == [INGEST]


def cleared_by_hand_and_failed_again(api):
    api.instances[MART][0]["try_number"] += 1


def marked_as_a_success(api):
    api.instances[MART][0]["state"] = "success"


def pushed_to(api):
    api.dags["mart"]["bundle_version"] = "c3" * 20


def paused(api):
    api.dags["mart"]["is_paused"] = True


def deleted(api):
    del api.runs[MART]


def no_longer_editable(api):
    api.may_edit = False


CHANGES = [
    (cleared_by_hand_and_failed_again, "have changed since the plan was made"),
    (marked_as_a_success, "have changed since the plan was made"),
    (pushed_to, "mart has moved to another commit"),
    (paused, "mart is paused"),
    (deleted, "has no run"),
    (no_longer_editable, "the login in `actions` may not clear"),
]


@pytest.mark.parametrize(("change", "why"), CHANGES)
def test_a_plan_whose_dry_run_has_changed_clears_nothing(night, api, change, why):
    code = night.code()
    change(api)
    answer = night.say(f"confirm {code}")
    assert ("Nothing was cleared" in answer, why in answer, api.changes) == (True, True, [])


@pytest.mark.parametrize(("change", "why"), CHANGES)
def test_a_run_that_changes_before_its_turn_stops_the_plan(night, api, change, why):
    night.confirm()
    change(api)
    [end] = night.finish(INGEST)
    assert ("Stopped" in end, why in end, api.changes) == (True, True, [INGEST])


def test_a_run_that_a_success_follows_before_its_turn_is_not_cleared(night, api):
    night.confirm()
    api.add_run("mart", *sensed(at(5)))
    [end] = night.finish(INGEST)
    assert ("Finished: 1 of 3 runs succeeded" in end, api.changes) == (True, [INGEST])
    assert "not cleared: a later run has succeeded meanwhile" in night.progress
    assert "not cleared: it needs mart" in night.progress


@pytest.mark.parametrize("failing", [None, "build"])
def test_a_run_that_still_waits_is_left_alone_and_awaited(night_of, api, failing):
    waiting = mart(sensed(at(2), state="up_for_reschedule"))
    night = night_of(source(failed_extract(at(1))), waiting, board(timed_out(at(3))))
    night.confirm()
    night.finish(INGEST)
    assert api.changes == [INGEST]
    replies = night.finish(MART, failing)
    assert api.changes == ([INGEST] if failing else [INGEST, BOARD])
    assert any("Stopped: board needs mart" in reply for reply in replies) == bool(failing)


@pytest.mark.parametrize("api", ["2.11.2", "3.3.2"], indirect=True)
def test_a_run_that_airflow_has_yet_to_make_is_awaited(night_of, api):
    """`mart` may have one run at a time, and yesterday's still waits."""
    ingest = source(failed_extract(at(1, day=-1)), failed_extract(at(1)))
    full = mart(sensed(at(2, day=-1), state="up_for_reschedule"), max_active_runs=1)
    night = night_of(ingest, full, board(timed_out(at(3, day=-1)), timed_out(at(3))))
    night.confirm()
    for _ in range(4):
        for run in api.runs:
            api.finish(*run)
        night.work()
    assert [dag_id for dag_id, _ in api.changes] == ["ingest", "ingest", "board"]
    api.add_run("mart", *sensed(at(2)))
    night.work()
    assert api.changes[-1] == BOARD


def test_while_there_is_no_plan_airflow_gets_no_request(night, api):
    night.work()
    assert api.requests == 0
