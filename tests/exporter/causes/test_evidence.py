"""A failure is another DAG's symptom only where evidence ties the two. In doubt it is a root cause."""

from dataclasses import replace

import pytest

from exporter.causes.tracer import Tracer
from exporter.model.facts import RunKind
from tests.support.dependencies import (
    SENSOR,
    at,
    causes_at,
    dag,
    loaded,
    mart,
    problems_at,
    ran,
    sensed,
    source,
    timed_out,
)
from tests.support.facts import structure, task

BROKEN = source(loaded(at(1), state="failed"))
GAVE_UP = sensed(at(2), state="failed")
EXPLAINED = {"failing:ingest": None, "failing:mart": "failing:ingest"}
TWO_CAUSES = {"failing:ingest": None, "failing:mart": None}


def test_a_backfill_that_fails_in_its_own_task_is_a_root_beside_a_run_that_only_waited():
    tasks = task("wait", "success", at(3), at(3, 1), operator=SENSOR), task("build", "failed", at(3, 1), at(3, 5))
    backfill = ran(at(2, day=-5), *tasks, kind=RunKind.BACKFILL, started=at(3))
    problems = problems_at(at(3, 6), BROKEN, mart(GAVE_UP, backfill))

    own = problems[f"failed_task:mart:{backfill[0].run_id}"]
    assert (own.cause, own.severity, own.task, own.details.backfill) == (None, "page", "build", True)
    assert problems["failing:mart"].cause == "failing:ingest"
    assert [each.waited for each in problems["failing:mart"].details.tasks] == [True]


class TestASensorThatCrashes:
    CRASH = ran(at(2), task("wait", "failed", at(2), at(2) + 2, operator=SENSOR), task("build", "upstream_failed"))

    @pytest.mark.parametrize("due", [1, 2, 6], ids=["already late", "just started", "not yet due"])
    def test_is_no_symptom_of_a_failure_five_hours_later(self, due):
        later = source(loaded(at(due), (7 - due) * 60, "failed"), hour=due)
        assert causes_at(at(8), later, mart(self.CRASH, passes=(due, 20))) == TWO_CAUSES

    @pytest.mark.parametrize(
        "ingest",
        [source(loaded(at(1), state="running")), source(loaded(at(1), 200)), source(paused=True), source()],
        ids=["slow", "late", "paused", "overdue"],
    )
    def test_is_no_symptom_of_what_can_only_make_it_wait(self, ingest):
        assert causes_at(at(5), ingest, mart(self.CRASH))["failing:mart"] is None
        assert causes_at(at(5), ingest, mart(timed_out(at(2))))["failing:mart"] is not None

    def test_is_no_symptom_of_retries_that_began_later(self):
        tasks = task("extract", "success", at(1), at(4)), task("load", "failed", at(6), at(7), retries=2)
        assert causes_at(at(8), source(ran(at(1), *tasks)), mart(self.CRASH)) == TWO_CAUSES

    def test_is_no_symptom_of_some_hourly_run_that_failed_that_day(self):
        hours = [loaded(at(hour), 10, "failed" if hour == -3 else "success") for hour in range(-60, 2)]
        hourly = dag("ingest", "0 * * * *", [*hours, loaded(at(2), 0)], source().structure)
        assert causes_at(at(2, 50), hourly, mart(self.CRASH)) == {"failing:mart": None}
        assert causes_at(at(2, 50), hourly, mart(timed_out(at(2))))["failing:mart"] == "failed_task:ingest"

    def test_but_one_that_timed_out_stays_a_symptom_when_the_slow_run_fails(self):
        assert causes_at(at(8), source(loaded(at(1), 360, "failed")), mart(timed_out(at(2)))) == EXPLAINED

    @pytest.mark.parametrize("clears", [0, 1], ids=["cleared while the run went on", "cleared after it"])
    def test_and_one_that_saw_a_failure_stays_a_symptom_when_the_next_try_fails_too(self, clears):
        tasks = task("extract", "failed", at(6), at(7), retries=1), task("load", "upstream_failed", None, at(7))
        assert causes_at(at(8), source(ran(at(1), *tasks, clears=clears)), mart(GAVE_UP)) == EXPLAINED


class TestARunThatTimesOut:
    def mart(self, audit, wait="skipped"):
        """Its `audit` runs beside the sensor, and usually takes a minute."""
        days = [sensed(at(2, day=-day)) for day in range(1, 8)]
        past = [ran(run.due, *tasks, task("audit", "success", run.due, run.due + 60)) for run, tasks in days]
        waited = GAVE_UP[1] if wait == "failed" else [task(name, wait, None, at(3)) for name in ("wait", "build")]
        today = ran(at(2), *waited, audit, state="failed", ended=at(3))
        edges = structure({"wait": ["build"], "audit": []}, sensors=mart().structure.sensors)
        return replace(mart(*past, today), structure=edges)

    @pytest.mark.parametrize("wait", ["skipped", "failed"])
    @pytest.mark.parametrize(
        "audit",
        [task("audit", "skipped", try_number=1), task("audit", "running", at(2))],
        ids=["skipped by the timeout", "left running"],
    )
    def test_with_its_own_task_hung_is_also_a_cause(self, audit, wait):
        problems = problems_at(at(4), BROKEN, self.mart(audit, wait))
        own = problems["failing:mart"]
        assert (own.cause, own.task, own.details.also_timed_out) == (None, "audit", True)
        assert problems["failing:ingest"].holds_up == ("mart",)

    @pytest.mark.parametrize("wait", ["skipped", "failed"])
    @pytest.mark.parametrize("state", ["success", "skipped"])
    def test_with_its_own_work_done_is_only_a_symptom(self, state, wait):
        assert causes_at(at(4), BROKEN, self.mart(task("audit", state, at(2), at(2, 1)), wait)) == EXPLAINED

    def test_passes_on_to_each_waiter_what_stopped_its_branch(self):
        after = [
            mart(sensed(at(4), state="failed"), dag_id=f"after_{name}", hour=4, after=("mart", (name,)))
            for name in ("build", "audit")
        ]
        causes = causes_at(at(5), BROKEN, self.mart(task("audit", "skipped", try_number=1)), *after)
        assert (causes["failing:after_build"], causes["failing:after_audit"]) == ("failing:ingest", "failing:mart")


class TestAFailureInAnotherBranch:
    EDGES = structure({"extract": ["load"], "report": []})
    REPORT = task("report", "failed", at(1), at(1, 5))

    @pytest.mark.parametrize("edges", [EDGES, None], ids=["with edges", "without"])
    @pytest.mark.parametrize(
        ("load", "state"),
        [
            (task("load", "skipped", None, at(1, 20)), "failed"),
            (task("load", "none"), "failed"),
            (task("load", "success", at(1, 20), at(2, 50)), "failed"),
            (task("load", "success", at(2, 46), at(2, 50), retries=1), "failed"),
            (task("load", "running", at(1, 20)), "running"),
        ],
        ids=["skipped", "never ran", "late", "retried", "still running"],
    )
    def test_does_not_explain_the_wait(self, load, state, edges):
        today = ran(at(1), task("extract", "success", at(1), at(1, 20)), load, self.REPORT, state=state)
        problems = problems_at(at(3), replace(source(today), structure=edges), mart(timed_out(at(2))))
        mart_problem = problems["failing:mart"]
        assert not (mart_problem.nearest_cause or "").startswith("fail")
        assert not (mart_problem.cause or "").startswith("fail")

    @pytest.mark.parametrize("edges", [EDGES, None], ids=["with edges", "without"])
    def test_but_a_failure_that_blocks_the_awaited_task_does(self, edges):
        today = ran(at(1), *loaded(at(1), state="failed")[1], self.REPORT)
        assert causes_at(at(3), replace(source(today), structure=edges), mart(GAVE_UP)) == EXPLAINED


def test_an_exception_while_one_dag_is_traced_is_reported_and_leaves_its_problems_as_roots(monkeypatch):
    failed_waits = Tracer.failed_waits

    def broken_for_one_dag(tracer, run):
        if run.dag_id == "odd_mart":
            raise KeyError("injected")
        return failed_waits(tracer, run)

    monkeypatch.setattr(Tracer, "failed_waits", broken_for_one_dag)
    causes = causes_at(at(3), BROKEN, mart(GAVE_UP), mart(GAVE_UP, dag_id="odd_mart"))
    assert causes == EXPLAINED | {"failing:odd_mart": None, "unknown:odd_mart": None}
