"""After a restore, the ids of runs are given out a second time."""

from contextlib import closing

import pytest

from exporter.sources.airflow.reader import AirflowReader
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support.airflow_rows import AirflowRows
from tests.support.gauges import gauges_of, read_facts

DAGS = [f"mart_{number}" for number in range(40)]


@pytest.mark.parametrize("runs_since", [0, 400], ids=["ids still lower", "ids already higher again"])
def test_failures_after_a_restore_show_at_the_next_refresh(recording, runs_since):
    now = recording.now
    with (
        closing(AirflowRows(recording.admin_url)) as rows,
        closing(AirflowReader(AirflowSettings(database_url=recording.url), lambda: now)) as reader,
    ):

        def add_successes(count, until):
            for number in range(count):
                rows.add_run("busy", until - 60 * number, "success", end_date=until - 60 * number + 1)

        for dag_id in (*DAGS, "busy"):
            rows.add_dag(dag_id)
        # More than one refresh sweeps.
        add_successes(320, now - 5 * 86400)
        [(backed_up,)] = rows.execute("SELECT max(id) FROM dag_run")
        add_successes(300, now - 100)
        reader.read()

        rows.execute("DELETE FROM dag_run WHERE id > %s", backed_up)
        rows.execute("SELECT setval('dag_run_id_seq', %s)", backed_up)
        for dag_id in DAGS:
            rows.add_run(dag_id, now - 20, "failed", start_date=now - 20, end_date=now - 10)
        add_successes(runs_since, now - 30)

        facts = reader.read()
        assert gauges_of(facts).dags_where("dag_failing") >= set(DAGS)
        assert facts.dags == read_facts(recording.url, now).dags
