from airflow_oncall.summary import summarize
from tests.support.facts import airflow_facts, dag_facts, judge, run
from tests.support.gauges import evaluation_of


def summary(**fields):
    return summarize(evaluation_of(judge(airflow_facts(dag_facts([run()], **fields)))))


def test_all_well():
    assert summary(schedule="@daily").headline == "Nothing wrong in 1 DAG"


def test_a_schedule_that_cannot_be_computed_is_not_all_well():
    assert [(problem.kind.name, problem.subject) for problem in summary(schedule="after each workday").problems] == [
        ("unknown", "etl")
    ]
