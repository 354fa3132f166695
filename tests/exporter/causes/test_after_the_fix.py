"""From the moment that the broken DAG is cleared, until all that it held up has recovered."""

import shlex
from dataclasses import replace

import pytest

from exporter.model.commands import clear_command
from exporter.model.edges import Sensor, Trigger
from exporter.model.facts import Release, RunKind
from exporter.problems.details import as_json
from tests.support.dependencies import at, causes_at, dag, loaded, mart, problems_at, ran, sensed, source
from tests.support.facts import run, structure, task

RERUN = task("extract", "success", at(4), at(4, 20), retries=1), task("load", "success", at(4, 20), at(4, 20))
FIXED = source(ran(at(1), *RERUN, started=at(4), clears=1))
CLEARED = task("extract", "none", try_number=1), task("load", "none")
FAILED_MART = mart(sensed(at(2), state="failed"))
# Its name comes before the mart's, and its run is due before the mart's.
FAILED_BOARD = mart(
    sensed(at(0), at(2, 1), "failed"), dag_id="board", hour=0, after=("mart", ("build",)), passes=(2, 11)
)


@pytest.mark.parametrize(
    ("today", "fixed"),
    [
        (ran(at(1), *CLEARED, state="queued", clears=1, queued=at(4, 29)), False),
        (ran(at(1), *CLEARED), False),
        (ran(at(1), task("extract", "running", at(4, 25), retries=1), CLEARED[1]), False),
        (ran(at(1), task("extract", "running", at(4, 25)), CLEARED[1], started=at(4, 25)), False),
        (ran(at(1), *RERUN, started=at(4), clears=1), True),
        (ran(at(1), *loaded(at(1))[1], ended=at(4)), True),
    ],
    ids=["queued", "cleared in a run that goes on", "second try", "restarted", "succeeded", "marked as a success"],
)
def test_failures_that_outlive_their_cause_do_not_become_roots(today, fixed):
    problems = problems_at(at(4, 30), source(today), FAILED_MART, FAILED_BOARD)
    root = problems["to_clear:ingest"]
    assert (root.severity, root.holds_up, root.details.fixed) == ("notice", ("board", "mart"), fixed)
    assert [each.dag_id for each in root.details.runs] == ["mart", "board"]
    assert [each.id for each in problems.values() if each.severity == "page" and not each.cause] == []


def test_the_order_is_found_past_a_dag_that_has_never_run_and_waits_for_its_own_last_run():
    """Each of its runs that is not made waits for one before it, without end."""
    ledger = mart(dag_id="ledger", hour=23, days=0, after=("ledger", ("build",)))
    sensors = (*FAILED_MART.structure.sensors, Sensor("wait_2", "ledger"))
    waiter = replace(FAILED_MART, structure=structure({"wait": ["build"], "build": ["wait_2"]}, sensors=sensors))
    runs = problems_at(at(5), FIXED, waiter, ledger)["to_clear:ingest"].details.runs
    assert [each.dag_id for each in runs] == ["mart"]


def test_each_run_has_its_link_and_its_command():
    assert as_json(problems_at(at(5), FIXED, FAILED_MART)["to_clear:ingest"].details)["runs"] == [
        {
            "dag_id": "mart",
            "run_id": "scheduled__2026-11-04T02:00:00+00:00",
            "task_id": "wait",
            "url": "https://airflow.example.org/dags/mart/runs/scheduled__2026-11-04T02%3A00%3A00%2B00%3A00",
            "command": "airflow tasks clear -s 2026-11-04T02:00:00+00:00 -e 2026-11-04T02:00:00+00:00"
            " --only-failed --yes mart",
        }
    ]


@pytest.mark.parametrize(
    "tasks",
    [(task("wait", "none", try_number=1), task("build", "none")), sensed(at(5))[1]],
    ids=["cleared", "succeeded"],
)
def test_the_root_stays_the_same_while_the_runs_are_cleared_one_by_one(tasks):
    cleared = mart(ran(at(2), *tasks, started=at(5), clears=1))
    problems = problems_at(at(5, 11), FIXED, cleared, FAILED_BOARD)
    assert [name for name, each in problems.items() if not each.cause] == ["to_clear:ingest"]
    assert [each.dag_id for each in problems["to_clear:ingest"].details.runs] == ["board"]


def test_following_the_advice_makes_no_second_root():
    waiting = task("wait", "deferred", at(5, 2), retries=1), task("build", "none")
    board = mart(
        ran(at(0), *waiting, started=at(5, 2), clears=1),
        dag_id="board",
        hour=0,
        after=("mart", ("build",)),
        passes=(2, 11),
    )
    working = task("wait", "success", at(5), at(5, 1), retries=1), task("build", "running", at(5, 1))
    causes = causes_at(at(5, 5), FIXED, mart(ran(at(2), *working, started=at(5), clears=1)), board)
    assert causes == {"catching_up:ingest": None} | dict.fromkeys(
        ["held_up:mart", "held_up:board"], "catching_up:ingest"
    )


def test_a_cleared_trigger_does_not_hold_itself_up():
    edges = structure({"start": []}, triggers=(Trigger("start", "child", True),))
    again = ran(at(1), task("start", "running", at(5), retries=1), started=at(5), clears=1)
    child = dag("child", "None", [loaded(at(5) + 2, state="running", kind=RunKind.TRIGGERED)], FIXED.structure)
    assert causes_at(at(5, 2), dag("parent", "0 1 * * *", [again], edges), child) == {}


def test_a_run_that_waited_is_long_because_of_that():
    working = ran(at(2), sensed(at(2), at(4, 20))[1][0], task("build", "running", at(4, 21)))
    assert causes_at(at(4, 25), FIXED, mart(working)) == {
        "catching_up:ingest": None,
        "running_long:mart": "catching_up:ingest",
    }
    assert causes_at(at(6), FIXED, mart(working)) == {"running_long:mart": None}
    assert causes_at(at(6), FIXED, mart(sensed(at(2), at(4, 20)))) == {}


def test_a_run_that_came_on_time_after_the_sensor_had_failed_was_not_fixed():
    early = mart(sensed(at(0), at(0, 5), "failed"), hour=0, passes=(12, 20))
    assert causes_at(at(13), source(loaded(at(12)), hour=12), early) == {"failing:mart": None}


def test_a_sensor_that_fails_again_after_the_fix_is_a_root():
    again = sensed(at(5), state="failed")[1]
    assert causes_at(at(6), FIXED, mart(ran(at(2), *again, started=at(5), clears=1))) == {"failing:mart": None}


@pytest.mark.parametrize("ingest", [FIXED, source(loaded(at(1), 200))], ids=["fixed", "late"])
def test_a_sensor_that_goes_on_waiting_is_not_catching_up(ingest):
    waiting = mart(sensed(at(2), state="deferred"))
    assert causes_at(at(4, 25), ingest, waiting)["running_long:mart"] == "catching_up:ingest"
    assert causes_at(at(4, 35), ingest, waiting) == {"running_long:mart": None}


@pytest.mark.parametrize("days", [7, 0], ids=["baseline", "no baseline"])
def test_a_second_try_that_hangs_is_a_fault_again(days):
    hangs = source(ran(at(1), task("extract", "running", at(4), retries=1), CLEARED[1], clears=1), days=days)
    problems = problems_at(at(23), hangs, mart(sensed(at(2), at(22), "failed")))
    assert {name: each.severity for name, each in problems.items() if not each.cause} == {"running_long:ingest": "page"}


def test_an_automatic_retry_hides_no_failure():
    impatient = mart(sensed(at(1), at(1, 10), "failed"), hour=1)
    queued = ran(at(1), task("extract", "queued", retries=1, try_number=1), task("load", "none"))
    assert causes_at(at(1, 10.5), source(queued), impatient) == {"failing:mart": None}

    retried = ran(at(1), task("extract", "success", at(1, 5), at(1, 20), retries=1), loaded(at(1))[1][1])
    working = ran(at(1), sensed(at(1), at(1, 20))[1][0], task("build", "running", at(1, 21)))
    board = mart(sensed(at(1), at(1, 36), "failed"), dag_id="board", hour=1, after=("mart", ()), passes=(1, 31))
    assert causes_at(at(1, 37), source(retried), mart(working, hour=1), board) == {"failing:board": None}


def test_clearing_a_trigger_comes_with_a_caution():
    edges = structure({"start": []}, triggers=(Trigger("start", "child", True),))
    parent = dag("parent", "0 1 * * *", [ran(at(1), task("start", "failed", at(1), at(1, 12)))], edges)
    child = dag("child", "None", [ran(at(1) + 2, *RERUN, started=at(4), clears=1, kind=RunKind.TRIGGERED)])
    assert problems_at(at(5), parent, child)["to_clear:child"].details.cautions == (
        "Clearing parent triggers child again. To avoid that, first mark start as a success.",
    )


def test_a_command_that_asks_comes_with_a_caution():
    timed_out = ran(at(2), *(task(name, "skipped", None, at(2, 30)) for name in ("wait", "build")))
    details = problems_at(at(5), FIXED, mart(timed_out))["to_clear:ingest"].details
    assert "--yes" not in details.runs[0].command
    assert details.cautions == ("The command for mart repeats the whole run, and asks first: paste it alone.",)


def test_a_retry_upstream_is_nobodys_concern():
    retried = ran(at(1), task("extract", "running", at(1, 5), retries=1), task("load", "none"))
    assert causes_at(at(1, 10), source(retried), mart(sensed(at(1), state="deferred"), hour=1)) == {}


@pytest.mark.parametrize(
    ("release", "fields", "only_failed", "words"),
    [
        (Release.V1_10, {}, True, ["clear", "-s", "DATE", "-e", "DATE", "--only_failed", "--no_confirm", "etl"]),
        (Release.V2_7, {}, False, ["tasks", "clear", "-s", "DATE", "-e", "DATE", "etl"]),
        (
            Release.V3,
            {"logical_date": None, "run_id": "it's $(late)"},
            True,
            ["dags", "clear", "--run-id=it's $(late)", "--only-failed", "--yes", "etl"],
        ),
    ],
)
def test_commands(release, fields, only_failed, words):
    expected = ["airflow", *(word.replace("DATE", "2026-11-04T01:00:00+00:00") for word in words)]
    assert shlex.split(clear_command(release, run("failed", at(1), **fields), only_failed)) == expected
