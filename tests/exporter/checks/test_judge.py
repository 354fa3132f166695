"""The judge reuses an idle DAG's verdict, but only for as long as a fresh judge would agree with it."""

from exporter.settings import DAY, HOUR
from tests.support.facts import NOW, airflow_facts, dag_facts, judge, new_judge, run


def test_the_verdict_on_an_idle_dag_follows_the_clock():
    runs = [run(due=NOW - days * DAY) for days in range(1, 15)]
    facts, in_service = dag_facts([*runs, run(due=NOW, seconds=2 * HOUR)], schedule="0 3 * * *"), new_judge()
    verdicts = {}
    for hours in (4, 5, 25, 27):
        read = airflow_facts(facts, now=NOW + hours * HOUR)
        verdicts[hours] = in_service.judge(read).dags["etl"]
        assert verdicts[hours] == judge(read).dags["etl"]
    assert [verdict.timing.long_runs for verdict in verdicts.values()] == [1, 1, 1, 0]
    assert [verdict.lateness.overdue for verdict in verdicts.values()] == [0, 0, HOUR, 3 * HOUR]
