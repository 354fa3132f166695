"""Which problem explains which, each beside a look-alike that explains nothing."""

from dataclasses import replace

import pytest

from exporter.causes.settings import Dependency
from exporter.evaluate import Judge
from exporter.model.assets import AssetCondition
from exporter.model.edges import Sensor, Trigger
from exporter.model.facts import GoneDag, ImportErrorRecord, Pool, RunKind
from exporter.problems.problem import chain_of
from exporter.settings import HOUR
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.thresholds import VerdictSettings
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
from tests.support.facts import active, airflow_facts, judge, structure, task
from tests.support.gauges import evaluation_of, gauges_of

BROKEN = source(loaded(at(1), state="failed"))
WELL = source(loaded(at(1)))
GAVE_UP = sensed(at(2), state="failed")
TIMED_OUT = timed_out(at(2))
WAITS = sensed(at(2), state="up_for_reschedule")
EXPLAINED = {"failing:ingest": None, "failing:mart": "failing:ingest"}


@pytest.mark.parametrize("state", ["running", "up_for_reschedule", "deferred", "up_for_retry"])
@pytest.mark.parametrize("awaited", [("load",), ("extract", "load"), ()])
def test_a_sensor_that_waits_is_held_up_and_then_runs_long(state, awaited):
    waiting = mart(sensed(at(2), state=state), after=("ingest", awaited))
    assert causes_at(at(2, 1), BROKEN, waiting) == {"failing:ingest": None, "held_up:mart": "failing:ingest"}
    assert causes_at(at(3), BROKEN, waiting) == {"failing:ingest": None, "running_long:mart": "failing:ingest"}


def test_a_sensor_fails_for_its_upstream_or_for_itself():
    assert causes_at(at(3), BROKEN, mart(GAVE_UP)) == EXPLAINED
    assert causes_at(at(3), WELL, mart(GAVE_UP)) == {"failing:mart": None}


def test_the_awaited_task_must_be_the_one_that_is_in_the_way():
    other_branch = source(
        ran(at(1), task("extract", "success", at(1), at(1, 20)), task("load", "failed", at(1, 20), at(1, 21)))
    )
    assert causes_at(at(3), other_branch, mart(GAVE_UP, after=("ingest", ("extract",))))["failing:mart"] is None


def test_a_dag_that_also_fails_in_a_task_of_its_own_is_a_root_and_is_named():
    both = ran(at(2), *GAVE_UP[1], task("audit", "failed", at(2), at(2, 5)))
    problems = problems_at(at(3), BROKEN, mart(both))
    assert (problems["failing:mart"].cause, problems["failing:mart"].severity) == (None, "page")
    assert problems["failing:mart"].task == "audit"
    assert problems["failing:ingest"].holds_up == ("mart",)


@pytest.mark.parametrize("hour", [3, 5], ids=["within a day", "over a day ago"])
@pytest.mark.parametrize(("today", "listed"), [("upstream_failed", True), ("success", None)])
def test_a_failure_of_its_own_in_the_run_before_is_a_root_until_that_task_succeeds(today, listed, hour):
    yesterday = ran(at(2, day=-1), *sensed(at(2, day=-1))[1], task("audit", "failed", at(2, 11, -1), at(4, day=-1)))
    problems = problems_at(
        at(hour), BROKEN, mart(yesterday, ran(at(2), *GAVE_UP[1], task("audit", today, None, at(2))))
    )
    assert (problems["failing:mart"].cause, problems["failing:mart"].task) == ("failing:ingest", "wait")
    own = problems.get("failed_task:mart")
    assert (own and (own.cause, own.task, own.details.run_id)) == (listed and (None, "audit", yesterday[0].run_id))
    assert problems["failing:ingest"].holds_up == ("mart",)


def test_a_dag_passes_on_a_fault_in_one_branch_and_has_its_own_in_another():
    both = mart(ran(at(2), *GAVE_UP[1], task("audit", "failed", at(2), at(2, 5))))
    both = replace(both, structure=structure({"wait": ["build"], "audit": []}, sensors=both.structure.sensors))
    after = [
        mart(sensed(at(3), state="failed"), dag_id=f"after_{name}", hour=3, after=("mart", (name,)))
        for name in ("build", "audit")
    ]
    problems = problems_at(at(4), BROKEN, both, *after)
    assert problems["failing:ingest"].holds_up == ("after_build", "mart")
    assert problems["failing:mart"].holds_up == ("after_audit",)
    assert [link.subject for link in chain_of(problems["failing:after_build"], problems)] == [
        "ingest",
        "mart",
        "after_build",
    ]


def test_one_dag_has_one_root():
    going_on = ran(at(1), task("extract", "failed", at(1), at(1, 5)), task("load", "running", at(1)))
    causes = causes_at(at(4), source(loaded(at(1, day=-1), state="failed"), going_on))
    assert causes == {"failing:ingest": None} | dict.fromkeys(
        ["failed_task:ingest", "running_long:ingest"], "failing:ingest"
    )


def test_a_dag_that_airflow_pauses_has_one_root():
    paused = source(loaded(at(1), state="failed"), paused=True, pauses_after=1)
    causes = causes_at(at(3), paused, mart(GAVE_UP))
    assert causes == {"paused_by_Airflow:ingest": None} | dict.fromkeys(EXPLAINED, "paused_by_Airflow:ingest")
    assert problems_at(at(3), paused)["paused_by_Airflow:ingest"].detail.startswith("extract failed; Airflow paused it")


def test_a_pause_for_anothers_fault_is_a_symptom_until_that_is_fixed():
    paused = mart(GAVE_UP, paused=True, pauses_after=1)
    assert causes_at(at(3), BROKEN, paused) == EXPLAINED | {"paused_by_Airflow:mart": "failing:ingest"}
    problems = problems_at(at(3), source(loaded(at(1), 100, clears=1)), paused)
    assert problems["paused_by_Airflow:mart"].cause is None
    details = problems["to_clear:ingest"].details
    assert [each.dag_id for each in details.runs] == ["mart"]
    assert details.cautions == ("mart is paused: unpause it, or what you clear will not run.",)


@pytest.mark.parametrize(("extract", "cause"), [("success", "scheduler:scheduler"), ("running", None)])
def test_a_run_is_long_for_want_of_a_scheduler_only_if_no_task_is_at_work(extract, cause):
    today = ran(at(1), task("extract", extract, at(1), at(1, 38) if cause else None), task("load", "none"))
    assert causes_at(at(1, 40), source(today), scheduler_heartbeat=at(1, 10))["running_long:ingest"] == cause


class TestWhichRun:
    def test_yesterdays_failure_does_not_explain_todays(self):
        ingest = source(loaded(at(1, day=-1), state="failed"), loaded(at(1)))
        assert causes_at(at(3), ingest, mart(sensed(at(2, day=-1), state="failed"), GAVE_UP)) == {
            "failing:mart": None,
            "failed_task:ingest": None,
            "failed_task:mart": "failed_task:ingest",
        }

    def test_unless_the_sensor_has_shown_that_it_waits_for_yesterdays(self):
        """It passed yesterday, though yesterday's run had failed."""
        ingest = source(loaded(at(1, day=-1), state="failed"), loaded(at(1)))
        problems = problems_at(at(3), ingest, mart(GAVE_UP))
        assert problems["failing:mart"].cause == "failed_task:ingest:scheduled__2026-11-03T01:00:00+00:00"
        assert problems["failed_task:ingest"].severity == "page"

    def test_a_sensor_that_was_marked_as_a_success_does_not_show_that_it_waits_for_an_older_run(self):
        ingest = source(loaded(at(1, day=-1), 180), loaded(at(1), state="failed"))
        gave_up, tasks = sensed(at(1, day=-1), at(1, 45, day=-1))
        marked = gave_up._replace(ended=at(3, day=-1)), tasks
        assert causes_at(at(3), ingest, mart(marked, timed_out(at(1)), hour=1, days=3)) == EXPLAINED

    def test_a_backfill_does_not_show_that_a_sensor_waits_for_a_much_later_run(self):
        now = at(12, day=-3)
        tasks = task("wait", "success", now, now + 5, operator=SENSOR), task("build", "success", now + 5, now + 60)
        backfill = ran(at(1, day=-30), *tasks, kind=RunKind.BACKFILL, started=now)
        ingest = source(loaded(at(1), state="failed"), loaded(at(1, day=1)))
        late = mart(backfill, timed_out(at(1)), hour=1, days=0)
        assert causes_at(at(1, 30, day=1), ingest, late)["failing:mart"] == "failed_task:ingest"

    def test_a_wait_for_a_run_that_is_due_later(self):
        early = mart(sensed(at(0), state="deferred"), hour=0, passes=(12, 20))
        assert causes_at(at(12, 30), source(loaded(at(12), state="failed"), hour=12), early)["held_up:mart"]
        # Yesterday's failure is not what today's run waits for.
        early = mart(sensed(at(0), state="deferred"), hour=0, passes=(12, 20))
        assert causes_at(at(9), source(loaded(at(12, day=-1), state="failed"), hour=12), early) == {
            "failing:ingest": None
        }

    def test_a_daily_dag_waits_for_one_of_the_days_hourly_runs(self):
        hours = [loaded(at(hour), 10, "failed" if hour == -3 else "success") for hour in range(-60, 3)]
        hourly = dag("ingest", "0 * * * *", hours, structure({"extract": ["load"]}))
        assert causes_at(at(2, 2), hourly, mart(WAITS)) == {}
        problems = problems_at(at(2, 30), hourly, mart(WAITS))
        assert problems["running_long:mart"].cause == "failed_task:ingest:scheduled__2026-11-03T21:00:00+00:00"

    def test_an_hourly_dag_waits_for_the_latest_daily_run(self):
        hours = [sensed(at(hour), at(1, 20, -1)) for hour in range(-23, 1)] + [
            sensed(at(hour), at(1, 20), "failed") for hour in (1, 2, 3)
        ]
        hourly = dag("mart", "0 * * * *", hours, mart().structure)
        assert causes_at(at(3, 30), BROKEN, hourly) == EXPLAINED
        assert causes_at(at(3, 30), source(loaded(at(1), 0)), hourly) == {"failing:mart": None}

    @pytest.mark.parametrize("hour", [0, 1, 2])
    def test_with_no_history(self, hour):
        new = mart(sensed(at(hour), at(1, 30), "failed"), hour=hour, days=0)
        assert causes_at(at(3), BROKEN, new) == EXPLAINED
        assert causes_at(at(3), WELL, new) == {"failing:mart": None}

    def test_a_sensor_that_accepts_a_failure_is_not_held_up(self):
        assert causes_at(at(3), BROKEN, mart(sensed(at(2)))) == {"failing:ingest": None}

    def test_a_run_by_hand_waits_for_a_date_that_never_comes(self):
        by_hand = sensed(at(2, 47), state="failed", kind=RunKind.TRIGGERED)
        assert causes_at(at(3), BROKEN, mart(sensed(at(2)), by_hand))["failing:mart"] is None


class TestRoots:
    def test_a_slow_dag_is_as_urgent_as_what_it_breaks(self):
        slow = source(loaded(at(1), state="running"))
        assert problems_at(at(3), slow, mart(WAITS))["running_long:ingest"].severity == "notice"
        root = problems_at(at(3), slow, mart(TIMED_OUT))["running_long:ingest"]
        assert (root.severity, root.holds_up) == ("page", ("mart",))

    def test_a_sensor_that_gives_up_on_a_dag_that_is_not_yet_slow_is_paged(self):
        impatient = mart(sensed(at(1), at(1, 10), "failed"), hour=1)
        assert causes_at(at(1, 27), source(loaded(at(1), state="running")), impatient) == {"failing:mart": None}
        assert causes_at(at(2), WELL, impatient) == {"failing:mart": None}

    def test_a_dag_whose_own_work_is_slow_stays_a_root(self):
        def with_audit(pair, ended):
            due = pair[0].due
            return ran(due, *pair[1], task("audit", "success" if ended else "running", due, ended and due + 60))

        runs = [with_audit(sensed(at(2, day=-day)), True) for day in range(1, 8)] + [with_audit(WAITS, None)]
        edges = structure({"wait": ["build"], "audit": []}, sensors=mart().structure.sensors)
        causes = causes_at(at(4), BROKEN, dag("mart", "0 2 * * *", runs, edges))
        assert causes == {"failing:ingest": None, "running_long:mart": None, "held_up:mart": "failing:ingest"}

    @pytest.mark.parametrize(
        ("fields", "root"),
        [
            ({}, "overdue:ingest"),
            ({"paused": True}, "paused:ingest"),
            ({"import_error": True, "broken_file": "ingest.py"}, "import_error:ingest.py"),
        ],
    )
    def test_a_run_that_was_never_made(self, fields, root):
        faults = (ImportErrorRecord("ingest.py", "SyntaxError"),) if "broken_file" in fields else ()
        causes = causes_at(at(2, 1), source(**fields), mart(WAITS), import_errors=faults)
        assert causes == {root: None, "held_up:mart": root} | ({"not_imported:ingest": root} if faults else {})

    def test_a_paused_dag_for_which_nothing_waits_yet(self):
        assert causes_at(at(1, 30), source(paused=True), mart()) == {}

    def test_a_dag_that_was_deleted(self):
        gone = GoneDag(WELL.dag, at(0), "ingest.py")
        causes = causes_at(at(2, 1), mart(WAITS), source(loaded(at(1)), dag_id="other"), gone_dags=(gone,))
        assert causes == {"deleted:ingest": None, "held_up:mart": "deleted:ingest"}

    def test_a_dag_that_was_deleted_after_the_sensor_had_failed(self):
        gone = GoneDag(WELL.dag, at(2, 50), "ingest.py")
        causes = causes_at(at(3), mart(GAVE_UP), source(loaded(at(1)), dag_id="other"), gone_dags=(gone,))
        assert causes == {"deleted:ingest": None, "failing:mart": None}

    def test_a_file_that_breaks_in_the_middle_of_a_run(self):
        halted = ran(at(1), task("extract", "success", at(1), at(1, 20)), task("load", "none"))
        dags = source(halted, import_error=True, broken_file="ingest.py"), mart(TIMED_OUT)
        problems = problems_at(at(3), *dags, import_errors=(ImportErrorRecord("ingest.py", "SyntaxError"),))
        roots = [(each.id, each.severity) for each in problems.values() if not each.cause]
        assert roots == [("import_error:ingest.py", "page")]

    def test_the_triggerer(self):
        deferred = ran(at(1), task("extract", "deferred", at(1)), task("load", "none"))
        tasks = (
            active(deferred[0], "extract", state="deferred", since=at(1), dag_id="ingest"),
            active(WAITS[0], "wait", state="deferred", since=at(2), dag_id="mart", operator=SENSOR),
        )
        dags = source(deferred), mart(sensed(at(2), state="deferred")), mart(TIMED_OUT, dag_id="board")
        problems = problems_at(at(3), *dags, active_tasks=tasks, triggerer_heartbeat=at(1))
        roots = {name: each.holds_up for name, each in problems.items() if not each.cause}
        assert roots == {"triggerer:triggerer": ("board", "ingest", "mart")}

    def test_a_sensor_with_no_heartbeat_has_a_fault_of_its_own(self):
        pokes = sensed(at(2), state="running")
        lost = active(pokes[0], "wait", since=at(2), dag_id="mart", operator=SENSOR, heartbeat=at(2))
        assert causes_at(at(2, 10), BROKEN, mart(pokes), active_tasks=(lost,))["stuck:mart"] is None

    def test_a_pool_that_is_full_of_sensors_that_wait_for_it(self):
        starved = ran(at(2), task("work", "scheduled"))
        tasks = (
            active(WAITS[0], "wait", since=at(2), dag_id="mart", operator=SENSOR),
            active(starved[0], state="scheduled", since=at(2)),
        )
        pokes = WAITS[0], [WAITS[1][0]._replace(state="running"), WAITS[1][1]]
        dags = BROKEN, mart(pokes), dag("etl", "None", [starved])
        problems = problems_at(at(2, 50), *dags, active_tasks=tasks, pools=(Pool("default_pool", 1),))
        assert [name for name, each in problems.items() if not each.cause] == ["failing:ingest"]
        assert problems["failing:ingest"].holds_up == ("etl", "mart")

    def test_a_run_that_cannot_start_behind_one_that_is_held_up(self):
        ingest = source(loaded(at(1, day=-1), state="failed"), loaded(at(1), state="failed"))
        full = mart(sensed(at(2, day=-1), state="deferred"), max_active_runs=1)
        board = mart(timed_out(at(3)), dag_id="board", hour=3, after=("mart", ()), days=0)
        assert problems_at(at(4), ingest, full, board)["failing:ingest"].holds_up == ("board", "mart")

    def test_a_sensor_that_is_read_before_the_failure_that_it_saw_gets_one_more_refresh(self):
        gave_up = mart(sensed(at(1), at(1, 10), "failed"), hour=1)
        assert problems_at(at(1, 11), source(loaded(at(1), state="running")), gave_up)["failing:mart"].grace
        assert not problems_at(at(3), WELL, mart(GAVE_UP))["failing:mart"].grace

    def test_the_scheduler(self):
        causes = causes_at(at(3), source(), mart(WAITS), scheduler_heartbeat=at(0))
        assert {cause for cause in causes.values() if cause} == {"scheduler:scheduler"}
        assert causes["running_long:mart"]

    def test_a_run_that_times_out_while_it_waits(self):
        skipped = [task("wait", "skipped", None, at(2, 30), operator=SENSOR), task("build", "skipped", None, at(2, 30))]
        assert causes_at(at(3), BROKEN, mart(ran(at(2), *skipped))) == EXPLAINED
        assert causes_at(at(3), WELL, mart(ran(at(2), *skipped))) == {"failing:mart": None}

    def test_two_faults_both_name_it_and_fixing_one_leaves_it_a_symptom(self):
        failed = [task(name, "failed", at(2), at(2, 1), operator=SENSOR) for name in ("wait", "wait_2")]
        edges = structure({"wait": [], "wait_2": []}, sensors=(Sensor("wait", "ingest"), Sensor("wait_2", "rates")))
        waiter = dag("mart", "0 2 * * *", [ran(at(2), *failed)], edges)
        rates = source(loaded(at(1), state="failed"), dag_id="rates")
        for ingest, root in (BROKEN, "failing:ingest"), (source(loaded(at(1), 100, clears=1)), "to_clear:ingest"):
            problems = problems_at(at(3), ingest, rates, waiter)
            assert {name: each.holds_up for name, each in problems.items() if not each.cause} == {
                root: ("mart",),
                "failing:rates": ("mart",),
            }
        assert problems["failing:mart"].cause == "failing:rates"


class TestStarts:
    def consumer(self, needs_all, dag_id="features", assets=("orders", "rates"), **fields):
        return dag(dag_id, "Asset", [], structure({"load": []}, **fields), assets=AssetCondition(needs_all, assets))

    def producer(self, today, asset, dag_id="ingest"):
        return source(today, dag_id=dag_id, edges=structure({"extract": ["load"]}, outlets={asset: ("load",)}))

    @pytest.mark.parametrize(
        ("needs_all", "rates", "held"), [(True, "running", True), (False, "running", False), (False, "failed", True)]
    )
    def test_assets(self, needs_all, rates, held):
        producers = (
            self.producer(loaded(at(1), 5, "failed"), "orders"),
            self.producer(loaded(at(1), 5, rates), "rates", "rates"),
        )
        assert ("held_up:features" in causes_at(at(1, 10), *producers, self.consumer(needs_all))) == held

    def test_the_consumer_of_a_consumer(self):
        first = self.consumer(True, assets=("orders",), outlets={"features": ("load",)})
        second = self.consumer(True, "model", ("features",))
        problems = problems_at(at(2), self.producer(loaded(at(1), state="failed"), "orders"), first, second)
        assert [link.subject for link in chain_of(problems["held_up:model"], problems)] == [
            "ingest",
            "features",
            "model",
        ]

    @pytest.mark.parametrize(
        ("waits", "parent_ends", "explained"),
        [(True, 12, True), (None, 12, True), (None, 1, False), (False, 12, False)],
    )
    def test_a_parent_that_waits_fails_for_its_child(self, waits, parent_ends, explained):
        edges = structure({"start": []}, triggers=(Trigger("start", "child", waits),))
        parent = dag("parent", "0 1 * * *", [ran(at(1), task("start", "failed", at(1), at(1, parent_ends)))], edges)
        child = dag("child", "None", [loaded(at(1) + 2, 10, "failed", kind=RunKind.TRIGGERED)], WELL.structure)
        assert causes_at(at(2), parent, child) == {
            "failing:child": None,
            "failing:parent": "failing:child" if explained else None,
        }

    @pytest.mark.parametrize("paused", [False, True])
    def test_a_child_that_was_never_triggered(self, paused):
        edges = structure({"extract": ["load"]}, triggers=(Trigger("load", "child", False),))
        dags = source(loaded(at(1), state="failed"), edges=edges), dag("child", "None", [], paused=paused)
        assert problems_at(at(2), *dags)["failing:ingest"].holds_up == (() if paused else ("child",))


class TestOddGraphs:
    @pytest.mark.parametrize(
        ("after", "explained"),
        [
            (("in{{ params.x }}", ("lo{{ params.y }}",)), True),
            (("{{ params.source }}", ()), False),
            (("ingset", ()), False),
            (("ingest", ("no_such_task",)), False),
        ],
    )
    def test_templates_and_targets_that_do_not_exist(self, after, explained):
        assert bool(causes_at(at(3), BROKEN, mart(GAVE_UP, after=after))["failing:mart"]) == explained

    @pytest.mark.parametrize("today", [WAITS, GAVE_UP], ids=["wait", "fail"])
    def test_dags_that_wait_for_each_other_are_not_explained_away(self, today):
        pair = [mart(today, dag_id=one, after=(other, ("build",)), passes=(0,)) for one, other in ("ab", "ba")]
        problems = problems_at(at(4), *pair).values()
        assert {problem.subject for problem in problems} == {"a", "b"}
        assert any(problem.cause is None for problem in problems)

    def test_failures_in_a_cycle_are_each_listed_once(self):
        goes_on = ran(at(2), *GAVE_UP[1], task("audit", "running", at(2)))
        pair = [mart(goes_on, dag_id=one, after=(other, ("build",)), days=0) for one, other in ("ab", "ba")]
        problems = evaluation_of(judge(airflow_facts(*pair, now=at(2, 1)))).problems
        assert len({each.id for each in problems}) == len(problems)
        assert any(each.cause is None and each.severity == "page" for each in problems)

    def test_rows_that_cannot_be_judged_explain_nothing(self):
        odd, tasks = loaded(at(1), state="running")
        ingest = source(loaded(at(1), state="failed"), (odd._replace(due=1e15, logical_date=1e15), tasks))
        assert causes_at(at(3), ingest, mart(GAVE_UP)) == {"unknown:ingest": None, "failing:mart": None}

    def test_a_chain_too_long_for_recursion(self):
        links = [mart(GAVE_UP, dag_id=f"m{n}", days=0, after=(f"m{n + 1}", ("build",))) for n in range(400)]
        problems = problems_at(at(3), BROKEN, mart(GAVE_UP, dag_id="m400"), *links)
        assert len(problems["failing:ingest"].holds_up) == 401

    def test_a_dag_that_waits_for_its_own_last_run(self):
        own = ran(
            at(2, day=-1),
            task("wait", "success", at(2, day=-1), at(2, day=-1) + 5),
            task("build", "failed", at(2, 1, -1), at(2, 2, -1)),
        )
        causes = causes_at(at(3), mart(own, WAITS, after=("mart", ("build",)), passes=(0,)))
        assert causes == {"failing:mart": None, "running_long:mart": "failing:mart"}

    def test_an_edge_from_the_config_needs_no_serialized_dag(self):
        facts = airflow_facts(*(replace(each, structure=None) for each in (BROKEN, mart(GAVE_UP))), now=at(3))
        configured = [Dependency(dag="mart", task="wait", after=" ingest / load ")]
        service = Judge(VerdictSettings(), AirflowSettings(database_url="sqlite://"), HOUR, configured)
        assert {each.id: each.cause for each in evaluation_of(service.judge(facts)).problems} == EXPLAINED


def test_the_gauges_have_the_root_and_keep_the_symptom_failing():
    gauges = gauges_of(airflow_facts(BROKEN, mart(GAVE_UP), now=at(3)))
    assert gauges.by("problem_holds_up", "kind", "subject") == {("failing", "ingest"): 1}
    assert gauges.by("dag_held_up", "dag_id", "cause") == {("mart", "failing:ingest"): 1}
    assert gauges.dags_where("dag_failing") == {"ingest", "mart"}
