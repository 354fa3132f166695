"""The list of problems as gauges."""

from dataclasses import replace

import pytest

from exporter.metrics import catalog
from exporter.metrics.exposition import Exposition
from exporter.metrics.problems import problem_samples
from exporter.problems import kinds
from tests.support.facts import NOW, airflow_facts, dag_facts, judge, run, task
from tests.support.gauges import Gauges, evaluation_of
from tests.support.staged_problems import one_of


def values(samples, metric):
    return {sample.labels: sample.value for sample in samples if sample.metric is metric}


def test_runs_of_one_dag_are_one_series_that_holds_up_what_any_of_them_does():
    runs = [("r1", ("a", "b")), ("r2", ("b", "c"))]
    samples = list(problem_samples([one_of(kinds.STUCK, "etl", run_id=id_, holds_up=held) for id_, held in runs]))
    assert values(samples, catalog.PROBLEM_HOLDS_UP) == {("stuck", "etl"): 3}
    assert [labels[-1] for labels in values(samples, catalog.PROBLEM_INFO)] == ["3 DAGs"]


@pytest.mark.parametrize(
    "kind",
    [kind for kind in kinds.KINDS.values() if kind not in (kinds.WORKERS, kinds.TO_CLEAR)],
    ids=lambda kind: kind.name,
)
def test_no_label_follows_an_age_in_the_detail(kind):
    def labels(detail):
        return [sample.labels for sample in problem_samples([replace(one_of(kind, "it"), detail=detail)])]

    assert labels("for 5 min") == labels("for 6 min")


@pytest.mark.parametrize(
    ("public_url", "expected"),
    [
        ("https://example.org/oncall", "https://example.org/oncall/problems/failing%3Aetl"),
        (None, "https://airflow.example.org/dags/etl/runs/"),
    ],
)
def test_a_failure_has_its_task_its_time_and_its_page(public_url, expected):
    failed = run("failed")
    facts = dag_facts([failed], {failed: [task("load", "failed", NOW - 900, NOW - 800)]}, dag_id="etl")
    gauges = Gauges(Exposition(public_url=public_url).render(evaluation_of(judge(airflow_facts(facts)))))
    [(words, url)] = gauges.by("problem_info", "brief", "url", kind="failing")
    assert (words, url[: len(expected)]) == ("at load", expected)
    assert gauges.value("problem_since_timestamp_seconds", kind="failing") == NOW - 800
