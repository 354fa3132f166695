"""The chart's rendered commands, config and probes, run as local processes against a real PostgreSQL."""

import re
import threading
from contextlib import ExitStack
from urllib.parse import urljoin, urlsplit

import bcrypt
import pytest
import requests
from werkzeug import Request, Response
from werkzeug.serving import make_server

from airflow_oncall.config import load_config
from airflow_oncall.doctor.offline import check_offline
from tests.support.helm import EXAMPLES, LocalPod, Release, example, reference
from tests.support.mock_pagerduty import ROUTING_KEY, PagerDutyAccount
from tests.support.servers import wait_for

PASSWORD = "correct horse"
PROBES = ("startupProbe", "readinessProbe", "livenessProbe")


class Pagers:
    """PagerDuty and an incident tool's webhook, on one loopback port."""

    def __init__(self):
        self.pagerduty, self.alerts = PagerDutyAccount(), []
        self.server = make_server("127.0.0.1", 0, Request.application(self._answer))
        self.url = f"http://127.0.0.1:{self.server.port}"

    def _answer(self, request):
        if request.path == "/webhook":
            self.alerts += request.json["alerts"]
            return Response()
        status, _ = self.pagerduty.answer(request.method, request.path, request.args, request.headers, request.data)
        return Response(status=status)


@pytest.fixture
def pagers():
    pagers = Pagers()
    threading.Thread(target=pagers.server.serve_forever, daemon=True).start()
    yield pagers
    pagers.server.shutdown()


def secrets(pagers, **keys):
    hashed = bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()
    unused_database = pagers.url.replace("http://", "postgresql://nobody@") + "/none"
    ours = {
        "database-url": unused_database,
        "state-url": unused_database,
        "users": f"duty-a:{hashed}\n",
        "pagerduty-key": ROUTING_KEY + "\n",
        "pagerduty-url": pagers.url,
        "incident-tool-url": f"{pagers.url}/webhook",
        "calendar-url": f"{pagers.url}/rota.ics",
        "slack-token": "xoxb-s3cret",
        "reader-password": "reader-s3cret",
        "clearer-password": "clearer-s3cret",
    }
    return {
        "airflow-oncall": ours | {key.replace("_", "-"): value for key, value in keys.items()},
        "airflow-oncall-hooks": {"token": "hook-s3cret"},
        "team-b": {"pagerduty-key": ROUTING_KEY},
    }


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_service_accepts_the_config_of_each_example(name, pagers, tmp_path, monkeypatch):
    pod = LocalPod(Release(example(name)), "StatefulSet", tmp_path / "pod", secrets(pagers))
    monkeypatch.chdir(pod.path(pod.container["workingDir"]))
    config = load_config()
    assert config.state_dir == pod.path("/var/lib/oncall")
    assert [finding for finding in check_offline(config) if finding.level not in ("ok", "off")] == []


@pytest.mark.parametrize(("first_day", "status", "says"), [("2026-01-05", 0, "0 faults"), ("someday", 1, "1 fault")])
def test_the_check_before_an_upgrade_stops_a_broken_rota(first_day, status, says, pagers, tmp_path):
    values = example("two-replicas")
    values["files"]["rota.yaml"] = values["files"]["rota.yaml"].replace("2026-01-05", first_day)
    done = LocalPod(Release(values), "Job", tmp_path / "pod", secrets(pagers)).run()
    assert (done.returncode, done.stderr) == (status, "")
    assert says in done.stdout


def test_only_the_declared_volumes_can_be_written(pagers, tmp_path):
    pod = LocalPod(Release(example("minimal")), "StatefulSet", tmp_path / "pod", secrets(pagers))
    folders = [pod.root, *(path for path in pod.root.rglob("*") if path.is_dir())]
    written = {folder for folder in folders if pod.run("touch", folder / "file").returncode == 0}
    assert written == {pod.path("/var/lib/oncall"), pod.path("/tmp")}


def passes_the_ingress(release, path):
    """By Kubernetes' rules for the path types Exact and Prefix."""
    [rule] = release.one("Ingress")["spec"]["rules"]
    return any(
        path == each["path"] or (each["pathType"] == "Prefix" and path.startswith(each["path"].rstrip("/") + "/"))
        for each in rule["http"]["paths"]
    )


def test_one_replica_pages_signs_people_in_and_stays_up_while_blind(recordings, pagers, tmp_path):
    airflow = recordings.load("3.3.2")
    values = example("one-replica")
    values["config"]["receivers"][0]["url"] = reference("pagerduty-url")
    values["config"]["airflow"]["refresh"] = "1s"
    release = Release(values)
    pod = LocalPod(release, "StatefulSet", tmp_path / "pod", secrets(pagers, database_url=airflow.url))
    with pod.serving() as service:
        gauges = service.wait_until_sighted()
        assert gauges.by("dag_failing", "dag_id").keys() >= {"etl_orders"}
        # The operators add these labels to each series, and would rename ours.
        ours = {label for samples in gauges.samples.values() for sample in samples for label in sample.labels}
        assert not ours & {"job", "instance", "namespace", "pod", "service", "container", "endpoint"}
        assert wait_for(lambda: pagers.pagerduty.open, "a page")[0].summary.startswith("[prod] ")

        assert requests.get(service.url, timeout=30).status_code == 401
        addresses = set()
        for path in ("/", "/dags/etl_orders", "/silences"):
            page = requests.get(service.url + path, auth=("duty-a", PASSWORD), timeout=30)
            assert page.status_code == 200
            addresses |= {urljoin(page.url, each) for each in re.findall(r'(?:href|src|action)="([^"]*)"', page.text)}
        linked = {urlsplit(each).path for each in addresses if each.startswith(service.url)}
        assert len(linked) > 5
        assert {path for path in linked if not passes_the_ingress(release, path)} <= {"/metrics"}
        assert not any(passes_the_ingress(release, path) for path in ("/metrics", "/-/ready", "/hooks/airflow"))

        listed = pod.run("airflow-oncall", "incidents")
        assert (listed.returncode, listed.stderr) == (0, "")

        airflow.execute("REVOKE SELECT ON dag_run FROM airflow_oncall")
        service.wait_until_blind()
        assert [pod.probe(name) for name in PROBES] == [200, 200, 200]
    assert service.process.returncode == 0
    assert pod.path("/var/lib/oncall/state.sqlite").exists()
    assert "Permission denied" not in service.log


def test_two_replicas_share_their_state_and_believe_the_login_proxy(recordings, postgres, pagers, tmp_path):
    values = example("two-replicas")
    values["config"]["actions"]["api_url"] = pagers.url
    release = Release(values)
    given = secrets(pagers, database_url=recordings.load("3.3.2").url, state_url=postgres.create_database())
    pods = [LocalPod(release, "StatefulSet", tmp_path / f"pod-{number}", given) for number in range(2)]
    with ExitStack() as stack:
        services = [stack.enter_context(pod.serving()) for pod in pods]
        for service in services:
            service.wait_until_sighted()
        wait_for(lambda: pagers.alerts, "a page")
        assert sorted(service.gauges().value("announcing") for service in services) == [0, 1]
        for pod, service in zip(pods, services, strict=True):
            assert [pod.probe(name) for name in PROBES] == [200, 200, 200]
            address = f"{service.url}/oncall/"
            assert requests.get(address, timeout=30).status_code == 403
            page = requests.get(address, headers={"X-Forwarded-Email": "duty-c@example.org"}, timeout=30)
            assert "duty-c@example.org" in page.text
    assert not any(pod.path("/var/lib/oncall/state.sqlite").exists() for pod in pods)
    assert not any("Permission denied" in service.log for service in services)
