"""An exception in one check makes only what that check covers unknown: never green, and never an ending."""

from dataclasses import replace

import pytest

from airflow_oncall.summary import summarize
from exporter import evaluate as evaluate_module
from exporter.causes import explain
from exporter.checks import judge as judge_module
from exporter.evaluation import Ending, Outcome, RunFailure
from exporter.metrics.exposition import Exposition
from exporter.model.facts import ReadError
from exporter.problems import kinds
from tests.support.dependencies import at, loaded, mart, sensed, source
from tests.support.facts import NOW, airflow_facts, dag_facts, judge, run
from tests.support.gauges import Gauges, evaluation_of

FACTS = airflow_facts(
    *(dag_facts([run()], dag_id=name) for name in ("odd", "b")), dag_facts([run("failed")], dag_id="c")
)


def raising(*_):
    raise AttributeError("a bug of ours, with password=hunter2")


def break_a_check(monkeypatch, *dag_ids):
    def check(verdict, _):
        return raising() if verdict.dag.dag_id in dag_ids else ()

    monkeypatch.setattr(evaluate_module, "_CHECKS_OF_EACH_DAG", (check, *evaluate_module._CHECKS_OF_EACH_DAG))


def roots(evaluation):
    return {problem.id: problem.severity for problem in evaluation.problems if not problem.cause}


def test_a_check_that_raises_for_one_dag_makes_that_dag_unknown(monkeypatch):
    break_a_check(monkeypatch, "odd")
    evaluation = evaluation_of(judge(FACTS))
    assert roots(evaluation) == {"unknown:odd": "page", "failing:c": "page"}
    assert {name: each.word for name, each in evaluation.standings.items()} == {
        "odd": "unknown",
        "b": "healthy",
        "c": "failing",
    }
    assert Gauges(Exposition().render(evaluation)).by("dag_failing", "dag_id") == {"b": 0, "c": 1}
    assert evaluation.ending_of(kinds.STUCK, "odd") is None
    assert evaluation.ending_of_run("odd", RunFailure("an earlier run", NOW - 9999, NOW - 9000)) is None
    assert evaluation.ending_of(kinds.STUCK, "b") == Ending(Outcome.RECOVERED)
    assert "hunter2" not in "".join(problem.detail for problem in evaluation.problems)


def test_what_the_other_checks_find_in_that_dag_still_holds(monkeypatch):
    break_a_check(monkeypatch, "c")
    assert roots(evaluation_of(judge(FACTS))) == {"unknown:c": "page", "failing:c": "page"}


def test_a_check_that_raises_for_several_dags_is_one_page(monkeypatch):
    break_a_check(monkeypatch, "odd", "b")
    assert roots(evaluation_of(judge(FACTS))) == {"check_failed:some DAGs": "page", "failing:c": "page"}


def test_several_dags_whose_runs_cannot_be_read_are_one_page():
    unread = (replace(dag, read_error=ReadError("403", runs_unknown=True)) for dag in FACTS.dags.values())
    assert roots(evaluation_of(judge(airflow_facts(*unread)))).keys() == {
        "check_failed:the runs of several DAGs",
        "failing:c",
    }


@pytest.mark.parametrize(
    ("owner", "name", "part", "hidden"),
    [
        (judge_module, "judge_deleted_dags", "deleted DAGs", kinds.DAGS_GONE),
        (judge_module, "judge_triggerer", "the triggerer", kinds.TRIGGERER),
        (judge_module, "judge_dag_processor", "the DAG processor", kinds.DAG_PROCESSOR),
        (judge_module, "starts_no_runs", "the scheduler", kinds.SCHEDULER_IDLE),
        (judge_module, "pool_use", "pools", kinds.POOL),
        (evaluate_module, "queue_problems", "queues", kinds.QUEUE),
        (evaluate_module, "metric_problems", "metrics", kinds.STALE_METRIC),
        (evaluate_module, "across_dags", "dependencies", kinds.HELD_UP),
        (evaluate_module.DependencyJudge, "judge", "dependencies", kinds.TO_CLEAR),
    ],
)
def test_a_check_of_the_installation_that_raises_makes_that_part_unknown(monkeypatch, owner, name, part, hidden):
    monkeypatch.setattr(owner, name, raising)
    evaluation = evaluation_of(judge(FACTS))
    assert roots(evaluation) == {f"check_failed:{part}": "page", "failing:c": "page"}
    assert evaluation.ending_of(hidden, "b") is None
    assert evaluation.ending_of(kinds.IMPORT_ERROR, "a.py") == Ending(Outcome.RECOVERED)
    gauges = Gauges(Exposition().render(evaluation))
    assert gauges.by("problem", "subject", kind="check failed") == {part: 1}
    assert (gauges.value("dags_gone") is None) == (hidden is kinds.DAGS_GONE)


def test_nothing_is_called_calm_while_a_check_fails(monkeypatch):
    monkeypatch.setattr(evaluate_module, "queue_problems", raising)
    assert not summarize(evaluation_of(judge(airflow_facts(dag_facts([run()]))))).calm


def test_a_dag_whose_causes_cannot_be_traced_is_unknown_and_not_said_to_be_free(monkeypatch):
    trace = explain._trace_dag
    monkeypatch.setattr(
        explain,
        "_trace_dag",
        lambda verdict, *rest: raising() if verdict.dag.dag_id == "mart" else trace(verdict, *rest),
    )
    dags = source(loaded(at(1), state="failed")), mart(sensed(at(2), state="running"))
    evaluation = evaluation_of(judge(airflow_facts(*dags, now=at(2, 5))))
    assert roots(evaluation) == {"failing:ingest": "page", "unknown:mart": "page"}
    assert evaluation.ending_of(kinds.HELD_UP, "mart") is None
