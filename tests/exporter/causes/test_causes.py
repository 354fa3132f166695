"""Which problem explains which, each beside a look-alike that explains nothing."""

from dataclasses import replace

import pytest

from exporter.causes.settings import Dependency
from exporter.evaluate import Judge
from exporter.model.assets import AssetCondition
from exporter.model.edges import Trigger
from exporter.model.facts import RunKind
from exporter.problems.problem import chain_of
from exporter.settings import HOUR
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.thresholds import VerdictSettings
from tests.support.dependencies import (
    BROKEN,
    EXPLAINED,
    GAVE_UP,
    WAITS,
    WELL,
    at,
    causes_at,
    dag,
    loaded,
    mart,
    problems_at,
    ran,
    sensed,
    source,
)
from tests.support.facts import airflow_facts, judge, structure, task
from tests.support.gauges import evaluation_of, gauges_of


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
