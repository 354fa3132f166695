"""Both readers follow a real Airflow through the bad night, a cascade and its fix."""

import time
from contextlib import closing

import pytest

from exporter.settings import HOUR
from exporter.sources.airflow_access import open_reader
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.live import api_night
from tests.live.airflow_server import API_LOGIN, Airflow
from tests.support.cli import run_cli
from tests.support.recordings import grant_reader
from tests.support.two_readers import failing, history, later, told

pytestmark = [pytest.mark.live, pytest.mark.timeout(1800)]


@pytest.mark.parametrize("release", ["2.11", "3.3", "3.4"])
def test_both_readers_tell_the_same_all_night(release, postgres, tmp_path):
    airflow = Airflow(release, tmp_path, postgres.create_database())
    login = {"api_url": airflow.url, "username": API_LOGIN[0], "password": API_LOGIN[1]}
    by_api = open_reader(AirflowSettings(**login, timeout=120), once=True)
    compared = []

    with api_night.running(airflow), closing(by_api):
        by_sql = open_reader(AirflowSettings(database_url=grant_reader(airflow.database_url)))

        def follow():
            """While things move, the API's picture lies between two of the database's."""
            before, found, after = (failing(reader.read()) for reader in (by_sql, by_api, by_sql))
            assert before & after <= found <= before | after
            compared.append(found)
            time.sleep(5)

        for moment in api_night.moments(airflow, follow):
            found, expected = by_api.read(), by_sql.read()
            found = later(found, expected.now - found.now)
            assert history(found) == history(expected), moment
            for wait in (0, HOUR):
                assert told(later(found, wait)) == told(later(expected, wait)), (moment, wait)
            assert ("failing:ingest" in told(found)) == (moment == "broken")
            if moment == "broken":
                doctor = run_cli("doctor", **{f"airflow__{key}": value for key, value in login.items()})
                assert "lets us read task logs" in doctor.stdout
                assert doctor.returncode == 0, doctor.stdout
        by_sql.close()

    assert len(compared) > 8
    assert airflow.sql("SELECT event FROM log WHERE owner = %s", API_LOGIN[0]) == []
