"""deploy/reader-role.sql where Airflow's tables are not in `public`."""

import pytest

from airflow_oncall.doctor.database import check_database
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support.gauges import read_facts
from tests.support.recordings import grant_reader


@pytest.fixture
def moved(recordings):
    recording = recordings.load("3.3.2")
    recording.execute('DROP OWNED BY airflow_oncall; ALTER SCHEMA public RENAME TO "Air Flow"; CREATE SCHEMA public')
    return recording


@pytest.mark.parametrize("search_path", ["public", 'public, "Air Flow"', '"Air Flow"'])
def test_the_role_finds_the_tables_whatever_the_administrators_search_path(moved, search_path):
    moved.execute(f"ALTER ROLE postgres IN DATABASE {moved.url.rpartition('/')[2]} SET search_path = {search_path}")
    url = grant_reader(moved.admin_url)
    facts = read_facts(url, moved.now)
    assert "etl_orders" in facts.dags
    assert [gap for gap in facts.gaps.values() if gap.grant] == []
    findings = check_database(AirflowSettings(database_url=url))
    assert [finding for finding in findings if finding.level != "ok"] == []


def test_it_does_not_guess_between_two_airflows(moved):
    moved.execute("CREATE SCHEMA staging; CREATE TABLE staging.dag_run (id int)")
    with pytest.raises(AssertionError, match="several schemas"):
        grant_reader(moved.admin_url)
