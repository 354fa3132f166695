"""A run that is known to be stopped has no expected finish, and no metric counts on one."""

from dataclasses import replace

import pytest

from exporter.evaluate import evaluate
from exporter.feed import Reading
from exporter.model.assets import AssetCondition
from exporter.model.facts import Pool, RunKind, StartRules, TaskRules
from exporter.problems.problem import chain_of
from tests.support.dependencies import at, dag, loaded, ran, source, with_a_metric
from tests.support.facts import active, airflow_facts, judge, structure, task
from tests.support.gauges import gauges_of

NOW = at(1, 40)
FINISH = "dag_expected_finish_timestamp_seconds"
POOLS = (Pool("default_pool", 128),)


def two_hour_dag(state, *others, **fields):
    """Its runs take two hours, so today's is well within the usual time."""
    today = ran(
        at(1), task("extract", state, at(1) if state in ("running", "deferred") else None), task("load", "none")
    )
    past = [loaded(at(1, day=-day), 120) for day in range(1, 8)]
    return source(*past, today, *others, dag_id="mart", **fields), today[0]


def scene(state, task_fields=None, **facts):
    producer, run = two_hour_dag(state)
    fields = {"dag_id": "mart", "since": at(1), "heartbeat": NOW} | (task_fields or {})
    return producer, {"active_tasks": (active(run, "extract", state, **fields),), "pools": POOLS} | facts


def deadlocked():
    earlier = ran(at(1, day=-1), task("extract", "none", try_number=1), task("load", "none"), state="queued")
    rules = StartRules(tasks={"extract": TaskRules(depends_on_past=True)})
    edges = structure({"extract": ["load"]}, rules=rules)
    return two_hour_dag("none", (earlier[0]._replace(queued=at(1, 1)), earlier[1]), edges=edges, max_active_runs=1)[
        0
    ], {}


STOPPED = {
    "stuck": scene("running", {"heartbeat": at(1, 5)}),
    "queue": scene("queued"),
    "pool": scene("scheduled", {"pool": "deleted_pool"}),
    "deadlock": deadlocked(),
    "scheduler": scene("running", scheduler_heartbeat=at(1, 30)),
    "triggerer": scene("deferred", triggerer_heartbeat=at(1, 37)),
}


def metric_causes(producer, facts):
    """The kind of the root cause of each problem of the metric."""
    freshness = with_a_metric(NOW, producer).freshness
    verdicts = judge(airflow_facts(producer, now=NOW, **facts))
    problems = {each.id: each for each in evaluate(Reading("airflow", verdicts, None, True), None, freshness).problems}
    return [chain_of(each, problems)[0].kind.name for each in problems.values() if each.project]


def test_a_run_that_moves_has_a_finish_and_its_metric_is_safe():
    producer, facts = scene("running")
    assert gauges_of(airflow_facts(producer, now=NOW, **facts)).value(FINISH) == pytest.approx(at(3), abs=60)
    assert metric_causes(producer, facts) == []


@pytest.mark.parametrize("cause", STOPPED)
def test_a_stopped_run_has_no_finish_and_puts_its_metric_at_risk(cause):
    producer, facts = STOPPED[cause]
    assert gauges_of(airflow_facts(producer, now=NOW, **facts)).value(FINISH) is None
    assert metric_causes(producer, facts) == [cause]


def test_a_late_metrics_chain_ends_at_the_producer_that_was_skipped_once():
    edges = structure({"extract": ["load"]}, outlets={"orders": ("load",)})
    skipped = ran(at(1), loaded(at(1))[1][0], task("load", "skipped", None, at(1, 20)), state="success")
    fed = [loaded(at(1, 21, -day), kind=RunKind.TRIGGERED) for day in range(1, 8)]
    consumer = dag("mart", "Asset", fed, replace(edges, outlets={}), assets=AssetCondition(True, ("orders",)))

    problems = {each.id: each for each in with_a_metric(at(9), source(skipped, edges=edges), consumer).problems}

    root = chain_of(problems["stale_metric:Shop / revenue"], problems)[0]
    assert (root.id, root.task) == ("skipped:ingest", "load")
