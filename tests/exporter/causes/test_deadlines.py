"""The metric shop / revenue is due at 04:00. Its mart starts at 02:00, and works for 10 min after its wait."""

import pytest

from exporter.errors import ConfigError
from exporter.evaluate import evaluate
from exporter.feed import Reading
from exporter.model.assets import AssetCondition
from exporter.model.facts import RunKind
from exporter.problems import kinds
from tests.support.dependencies import at, dag, freshness_settings, loaded, mart, ran, sensed, source, with_a_metric
from tests.support.facts import airflow_facts, judge, structure, task

BROKEN = source(loaded(at(1), state="failed"))
HANGS = source(loaded(at(1), state="running"))
WAITS = mart(sensed(at(2), state="deferred"), owners=("team-b",))


def metric_problem(*arguments, **keys):
    """Its kind, and its root's subject."""
    problems = {problem.id: problem for problem in with_a_metric(*arguments, **keys).problems}
    found = [each for each in problems.values() if each.project]
    return next(((each.kind.name, each.cause and problems[each.cause].subject) for each in found), None)


def test_a_failure_puts_it_at_risk_before_its_producer_has_started():
    root, risk = with_a_metric(at(1, 30), BROKEN, mart(owners=("team-b",))).problems
    assert (risk.kind, risk.cause, risk.details.due, risk.owners) == (kinds.AT_RISK, root.id, at(4), ("team-b",))
    assert root.impact == ((), (), (("Shop / revenue", at(4)),))


def test_once_it_is_late_it_names_its_cause():
    root, *_ = with_a_metric(at(5), BROKEN, WAITS).problems
    assert (root.id, root.impact) == ("failing:ingest", (("team-b",), ("Shop / revenue",), ()))


def test_a_usual_night_is_quiet():
    assert metric_problem(at(0, 30), source(), mart()) is None
    assert metric_problem(at(1, 10), HANGS, mart()) is None
    assert metric_problem(at(2, 11), source(loaded(at(1))), mart(sensed(at(2))), read=at(2, 8)) is None


def test_a_metric_that_has_its_data_is_not_at_risk():
    assert metric_problem(at(3), BROKEN, WAITS, latest=at(0, day=-1)) is None


def test_a_task_that_hangs_is_warned_of_half_an_hour_ahead():
    assert metric_problem(at(3, 20), HANGS, WAITS) is None
    assert metric_problem(at(3, 30), HANGS, WAITS) == ("at risk", "ingest")


def test_tomorrows_asset_is_no_help_but_one_before_the_deadline_is():
    edges = structure({"extract": ["load"]}, outlets={"orders": ("load",)})
    past = [loaded(at(1, 21, -day), kind=RunKind.TRIGGERED) for day in range(1, 8)]
    consumer = dag("mart", "Asset", past, BROKEN.structure, assets=AssetCondition(True, ("orders",)))
    daily = source(loaded(at(1), state="failed"), edges=edges)
    (risk,) = (each for each in with_a_metric(at(1, 30), daily, consumer).problems if each.project)
    assert risk.detail == "due in 2 h 30 min, and mart cannot finish until somebody acts"
    hours = [loaded(at(hour), state="failed" if hour >= 0 else "success") for hour in range(-9, 2)]
    assert metric_problem(at(1, 30), dag("ingest", "0 * * * *", hours, edges), consumer) is None


def test_a_paused_producer():
    assert metric_problem(at(0, 30), source(), mart(paused=True)) == ("at risk", "mart")


def test_a_metric_that_is_late_though_its_producer_succeeded_is_a_root():
    assert metric_problem(at(5), source(loaded(at(1))), mart(sensed(at(2)))) == ("stale metric", None)


def test_a_late_metric_stays_explained_until_it_has_been_read_again():
    fixed, done = source(loaded(at(1), 220, clears=1)), mart(sensed(at(2), at(4, 40)))
    assert metric_problem(at(4, 52), fixed, done, read=at(4, 48)) == ("stale metric", "ingest")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"produced_by": "{project}_daily"}, ("at risk", "ingest")),
        (
            {"projects": {"shop": {"metrics": {"revenue": {"produced_by": "{ Project }_daily / build"}}}}},
            ("at risk", "ingest"),
        ),
        ({"produced_by": "no_such_dag"}, None),
        ({"produced_by": "shop_daily/no_such_task"}, None),
    ],
)
def test_naming_the_producer(keys, expected):
    assert metric_problem(at(1, 30), BROKEN, mart(dag_id="shop_daily"), **keys) == expected


@pytest.mark.parametrize(("written", "message"), [("{team}_daily", "may hold only"), ("a/b/c", "neither DAG nor")])
def test_a_mistaken_producer(written, message):
    with pytest.raises(ConfigError, match=message):
        freshness_settings(produced_by=written)


def test_a_risk_is_not_over_while_airflow_cannot_be_read():
    blind = evaluate(Reading("airflow"), freshness=with_a_metric(at(3), BROKEN, WAITS).freshness)
    assert blind.ending_of(kinds.AT_RISK, "Shop / revenue") is None


def test_the_expected_finish_is_carried_across_dags():
    def finish(upstream):
        waiting = mart(sensed(at(1), state="deferred"), hour=1)
        return judge(airflow_facts(upstream, waiting, now=at(1, 15))).dags["mart"].timing.running[0].expected_finish

    started_late = source(
        (
            loaded(at(1, 10), state="running")[0]._replace(due=at(1), logical_date=at(1)),
            loaded(at(1, 10), state="running")[1],
        )
    )
    assert finish(started_late) == pytest.approx(at(1, 40), abs=10)
    assert finish(source(loaded(at(1), 5, "failed"))) is None


@pytest.mark.parametrize("longest", [20, 360])
def test_waiting_for_a_task_that_is_past_its_usual_end_promises_no_finish(longest):
    ingest = source(loaded(at(1, day=-3), longest), loaded(at(1), state="running"))
    (running,) = judge(airflow_facts(ingest, WAITS, now=at(3))).dags["mart"].timing.running
    assert (running.expected_finish, running.finish_range, running.waits_in) == (None, None, ("wait",))


def test_a_wait_that_lies_ahead_leaves_a_slow_run_its_range():
    def night(due, end):
        state = "success" if end else "none"
        return ran(due, task("prepare", "success" if end else "running", due, end), task("wait", state, end, end))

    runs = [night(at(2, day=-day), at(2, 10, -day)) for day in range(1, 8)] + [night(at(2), None)]
    slow = dag("mart", "0 2 * * *", runs, structure({"prepare": ["wait"]}, sensors=WAITS.structure.sensors))
    (running,) = judge(airflow_facts(source(loaded(at(1))), slow, now=at(5))).dags["mart"].timing.running
    # With no run as long, it may take as long again.
    assert running.finish_range.latest == pytest.approx(at(8), abs=10)
