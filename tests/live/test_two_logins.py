"""The REST reader against real web servers, as a Viewer and as a login that sees only some DAGs."""

from contextlib import closing

import pytest

from exporter.errors import SourceError
from exporter.sources.airflow_access import open_reader
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.live.airflow_server import API_LOGIN
from tests.live.two_logins import ENVIRONMENTS, TEAM_DAGS, TEAM_LOGIN, serving_two_logins
from tests.support.cli import run_cli
from tests.support.servers import wait_for
from tests.support.two_readers import assert_reads_the_login_scene, unknown

pytestmark = [pytest.mark.live, pytest.mark.timeout(1800)]


@pytest.mark.parametrize("release", ENVIRONMENTS)
def test_both_logins_read_all_that_they_may_see(release, postgres, tmp_path):
    with serving_two_logins(release, tmp_path, postgres.create_database()) as airflow:
        settings = [
            {"api_url": airflow.url, "username": name, "password": password, "timeout": "2m", "reconcile": "1s"}
            for name, password in (API_LOGIN, TEAM_LOGIN)
        ]
        viewer, team = (open_reader(AirflowSettings(**each), once=True) for each in settings)
        with closing(viewer), closing(team):
            for reader in (viewer, team):
                reader.read()
                assert_reads_the_login_scene(reader.read(), release, as_viewer=reader is viewer)

            doctor = run_cli("doctor", **{f"airflow__{key}": value for key, value in settings[1].items()})
            assert "runs and tasks of 6 DAGs" in doctor.stdout
            assert "lets us read task logs" in doctor.stdout, doctor.stdout
            assert "our login may read only some DAGs" in " ".join(doctor.stdout.split())

            airflow.set_state("wide", "first", "failed", "part_000")
            for reader in (viewer, team):
                wide = reader.read().dags["wide"]
                assert wide.tasks[wide.runs[0].id][0].state == "failed"

            airflow.hide_from_the_team("etl")
            assert unknown(once_rights_apply(team, unknown)) == {"etl"}
            for dag_id in TEAM_DAGS:
                airflow.hide_from_the_team(dag_id)
            with pytest.raises(SourceError):
                once_rights_apply(team, lambda _: False)
            assert unknown(viewer.read()) == set()


def once_rights_apply(reader, shows_it):
    """The FAB provider caches a user's rights for a while. Until then, the DAG must not pass for deleted."""

    def read():
        facts = reader.read()
        assert facts.gone_dags == ()
        return facts if shows_it(facts) else None

    return wait_for(read, "the change of rights to apply", timeout=120)
