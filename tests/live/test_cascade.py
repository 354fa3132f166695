"""On a real Airflow, one fault reaches DAGs by sensors, triggers and an asset, and is fixed by our own commands."""

import shlex

import pytest
import requests

from exporter.model.commands import clear_command
from tests.live.airflow_server import PATIENCE, AirflowInParts
from tests.support.chat_mocks import MockSlack
from tests.support.facts import judge
from tests.support.gauges import evaluation_of, read_facts
from tests.support.recordings import grant_reader
from tests.support.servers import wait_for
from tests.support.serving import serving

pytestmark = [pytest.mark.live, pytest.mark.timeout(1200)]

FAILED = ("mart", "board", "upload", "publish")
HELD_UP = dict.fromkeys(FAILED, "failing") | dict.fromkeys(("digest", "export", "features"), "held up")


@pytest.fixture(params=["2.11", "3.3"])
def airflow(request, postgres, tmp_path):
    airflow = AirflowInParts(request.param, tmp_path, postgres.create_database())
    airflow.install("cascade_dags")
    try:
        if airflow.version >= (3, 0):
            airflow.start("api-server")
            wait_for(lambda: requests.get(f"{airflow.url}/execution/health", timeout=30).ok, "the API", PATIENCE)
        airflow.start("dag-processor", "scheduler")
        airflow.wait_for("SELECT 1 FROM serialized_dag HAVING count(DISTINCT dag_id) = 8")
        yield airflow
    finally:
        airflow.kill()


def test_a_cascade_and_its_recovery(airflow, tmp_path_factory):
    url = grant_reader(airflow.database_url)
    rota = airflow.home / "rota.yaml"
    rota.write_text(f"fallback: {MockSlack.DUTY}")

    def facts():
        return read_facts(url, airflow.sql("SELECT now()")[0][0].timestamp())

    def problems():
        """As `status` finds them, with no memory."""
        return evaluation_of(judge(facts())).problems

    def paste(command):
        airflow._cli(*shlex.split(command)[1:])

    with MockSlack() as chat:
        config = {
            "airflow": {"database_url": url, "refresh": "2s"},
            "chat": chat.settings(),
            "rota": {"file": str(rota)},
            "reports": {"triggered_only": True},
        }
        with serving(tmp_path_factory.mktemp("serve"), config, new_interpreter=True) as service:
            service.wait_until_sighted()
            for dag_id in ("export", "features", "upload", "ingest", "mart", "board", "digest", "publish"):
                airflow.unpause(dag_id)
            assert {airflow.outcome(dag_id) for dag_id in ("ingest", *FAILED)} == {"failed"}
            root, *symptoms = problems()
            assert (root.id, root.task, set(root.holds_up)) == ("failing:ingest", "orders.extract", set(HELD_UP))
            assert {each.subject: (each.kind.name, each.cause) for each in symptoms} == {
                dag_id: (kind, root.id) for dag_id, kind in HELD_UP.items()
            }
            wait_for(lambda: any("Holds up 7 DAGs" in post.text for post in chat.posts()), "the impact to be told")

            (airflow.home / "fixed").touch()
            broken = facts()
            paste(clear_command(broken.release, broken.dags["ingest"].runs[0], only_failed=True))
            assert [each.id for each in problems() if each.cause is None] == ["to_clear:ingest"]
            assert [airflow.outcome(dag_id) for dag_id in ("ingest", "export", "features")] == ["success"] * 3
            root, *symptoms = problems()
            assert (root.id, root.severity, set(root.holds_up)) == ("to_clear:ingest", "notice", {*FAILED, "digest"})
            order = [run.dag_id for run in root.details.runs]
            assert sorted(order) == sorted(FAILED)
            assert order.index("mart") < order.index("board")
            assert order.index("upload") < order.index("publish")

            for run in root.details.runs:
                paste(run.command)
            # Clearing the trigger gives its child a second run.
            airflow.wait_for("SELECT 1 FROM dag_run WHERE state = 'success' HAVING count(*) = 9")
            assert problems() == ()
            wait_for(lambda: chat.posts()[0].text.startswith("✅ ingest has recovered"), "the recovery to be told")

        posts = chat.posts()
        assert len([post for post in posts if post.root is None]) == 1, [post.text for post in posts]
        assert [who for post in posts for who in post.alerted] == [MockSlack.DUTY]
