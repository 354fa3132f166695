"""What `series_detail: false` keeps, by the queries that read it."""

import re

from exporter.metrics import catalog
from exporter.metrics.exposition import Exposition
from exporter.settings import DAY
from tests.support.facts import NOW, airflow_facts, dag_facts, judge, run, task
from tests.support.gauges import Gauges, evaluation_of
from tests.support.grafana_rules import grafana_rules
from tests.support.panels import BOARDS


def failing_dag(dag_id):
    runs = [run("success" if days else "failed", due=NOW - 1000 - days * DAY) for days in range(20)]
    tasks = {
        each: [task(f"step_{n}", each.state if n == 11 else "success", each.due, each.due + 9) for n in range(12)]
        for each in runs
    }
    return dag_facts(runs, tasks, dag_id=dag_id)


def test_190_failing_dags_have_under_10000_series_and_all_that_the_wall_and_the_rules_read():
    evaluation = evaluation_of(judge(airflow_facts(*(failing_dag(f"dag_{number}") for number in range(190)))))
    whole, lean = (Gauges(Exposition(detail=detail).render(evaluation)).samples for detail in (True, False))
    read = set(re.findall(r"airflow_oncall_(\w+)", str([BOARDS["oncall"], grafana_rules(announces=True)])))

    assert sum(map(len, whole.values())) > 30_000
    assert sum(map(len, lean.values())) < 10_000
    assert len(lean["problem"]) >= 190
    assert {name: lean[name] for name in read} == {name: whole[name] for name in read}
    assert not read & {metric.short_name for metric in catalog.DETAIL}
    assert [sample.value for sample in lean["series_detail"]] == [0]
