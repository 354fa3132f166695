"""Real answers of the API, against the database that gave them."""

import gzip
import re
from contextlib import closing
from pathlib import Path

import pytest

from exporter.settings import HOUR
from exporter.sources.airflow_access import open_archive, open_reader
from exporter.sources.airflow_api.api import SHOWN_FROM
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support.mock_airflow_api import FOLDER
from tests.support.recordings import grant_reader
from tests.support.servers import psql
from tests.support.two_readers import api_reader, history, later, told


@pytest.fixture(scope="module")
def database(postgres):
    loaded = {}

    def load(release, moment):
        if (release, moment) not in loaded:
            url = postgres.create_database()
            psql(url, gzip.decompress((FOLDER / release / f"{moment}.sql.gz").read_bytes()).decode())
            loaded[release, moment] = AirflowSettings(database_url=grant_reader(url))
        return loaded[release, moment]

    return load


@pytest.mark.parametrize("moment", ["broken", "fixed"])
def test_both_readers_tell_the_same(api, database, moment):
    api.show(moment)
    with closing(open_reader(database(api.release, moment), lambda: api.now)) as reader:
        by_sql = reader.read()
    by_api = api_reader(api, clock=lambda: api.now, fill_for=HOUR).read()

    assert history(by_api) == history(by_sql)
    for part in ("release", "pools", "import_errors", "scheduler_heartbeat", "last_parsed", "gone_dags", "waits"):
        assert getattr(by_api, part) == getattr(by_sql, part), part
    for dag_id, expected in by_sql.dags.items():
        found = by_api.dags[dag_id]
        unshown = {"assets": None, "marked_at_limit": False, "schedule": None}
        due = expected.dag.next_due or api.now
        assert found.dag.schedule.text == expected.dag.schedule.text
        # Without a DAG's definition, the API's reader goes by Airflow's next date alone.
        if found.structure:
            assert found.dag.schedule.tick_after(due) == expected.dag.schedule.tick_after(due), dag_id
        assert found.dag._replace(**unshown) == expected.dag._replace(**unshown)
        assert found.assets == expected.assets
        for part in ("downstream", "leaves", "start_date", "end_date", "outlets", "sensors", "triggers", "groups"):
            assert getattr(found.structure, part, None) == getattr(expected.structure, part, None), (dag_id, part)
    for wait in (0, HOUR):
        assert told(later(by_api, wait)) == told(later(by_sql, wait))


def test_the_cascade_has_one_root(api):
    found = told(later(api_reader(api, fill_for=HOUR).read(), HOUR))
    roots = {name.partition(":")[2] for name, (cause, *_) in found.items() if name.startswith("failing") and not cause}
    assert roots == {"etl", "killed", "mapped", "ingest", "called"}
    assert {"finance", "staging", "mart"} <= set(found["failing:ingest"][1])
    assert found["failing:caller"][0] == "failing:called"


def test_a_reader_that_saw_the_fault_sees_the_fix(api):
    reader = api_reader(api, fill_for=HOUR)
    assert "failing:ingest" in told(reader.read())
    api.show("fixed")
    followed, fresh = reader.read(), api_reader(api, fill_for=HOUR).read()
    assert history(followed) == history(fresh)
    assert followed.waits == fresh.waits
    assert "failing:ingest" not in told(followed)


def test_both_archives_hold_the_same(api, database):
    def contents(settings):
        with closing(open_archive(settings)) as archive:
            runs = archive.runs("frequent", since=0)
            facts = archive.up_to("frequent", runs[2].run_id)
            held = [(run.run_id, facts.tasks.get(run.id)) for run in facts.runs]
            recent = [run.run_id for run in archive.runs("frequent", since=runs[1].due)]
            return list(archive.dags()), held, recent, archive.up_to("etl", None).runs[0].run_id

    assert contents(AirflowSettings(**api.settings)) == contents(database(api.release, "broken"))


def test_the_manual_lists_all_that_the_api_cannot_tell():
    page = (Path(__file__).parents[4] / "docs/rest-api.md").read_text()
    table = page.partition("## What the API cannot tell")[2].partition("\n## ")[0]
    listed = re.findall(r"(?m)^\| (.+?) \| (all|before \S+) \|", table)
    expected = [
        (fact[0].upper() + fact[1:], "all" if until[0] > 9 else f"before {until[0]}.{until[1]}")
        for fact, until in SHOWN_FROM.items()
    ]
    assert listed == expected
