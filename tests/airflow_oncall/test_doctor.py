"""Each fault that `doctor` knows, caused for real."""

import time

import pytest
import requests

from airflow_oncall.commands.doctor import examine
from airflow_oncall.config import Config
from tests.support import derived
from tests.support.chat_mocks import MockSlack
from tests.support.cli import run_cli
from tests.support.grafana import MockGrafana
from tests.support.mariadb import MariaDB
from tests.support.recordings import READER_PASSWORD, Recordings
from tests.support.servers import PostgresWithWrongClock, VictoriaMetrics, free_port

QUERY = "SELECT 'shop' AS project, 'orders' AS metric, current_date AS latest"


@pytest.fixture(scope="module")
def store():
    with VictoriaMetrics() as server:
        now = time.time()
        # One run of etl_orders each: 40 s in the job `right`, and a thousandth of that in `milli`.
        timers = [("right", "etl_orders", 40), ("milli", "etl_orders", 0.04), ("foreign", "not_ours", 40)]
        lines = [
            f'airflow_dagrun_duration_{part}{{job="{job}",dag_id="{dag_id}"}} {value} {int((now - ago) * 1000)}'
            for job, dag_id, seconds in timers
            for ago, runs in ((600, 1), (300, 2))
            for part, value in (("sum", runs * seconds), ("count", runs))
        ]
        requests.post(f"{server.url}/api/v1/import/prometheus", data="\n".join(lines), timeout=60).raise_for_status()
        server.flush()
        yield server


OPTIONAL = ("receivers", "actions", "login")


class SetUp:
    """A set-up with no fault, until a test spoils it."""

    def __init__(self, airflow, store, chat, grafana, folder):
        self.airflow, self.chat, self.grafana, self.rota = airflow, chat, grafana, folder / "rota.yaml"
        self.rota.write_text("shifts: [{from: 2020-01-01, who: U0123}]")
        airflow.execute("UPDATE dag_run SET start_date = now() - interval '100 s', end_date = now() - interval '60 s'")
        self.config = {
            "state_dir": folder / "state",
            "airflow": {"database_url": airflow.url, "ui_url": "https://airflow.example.org"},
            "statsd": {"query_url": store.url, "selector": 'job="right"', "window": "1h"},
            "workers": {"query": "vector(3)"},
            "freshness": {"database_url": airflow.url, "query": QUERY},
            "chat": chat.settings(),
            "rota": {"file": self.rota},
            "grafana": grafana.settings(contact_point="team-chat"),
        }

    def set(self, section, **keys):
        self.config[section] |= keys

    def complaints(self):
        findings = (each for each in examine(Config(**self.config)) if each.level != "ok")
        # Those have tests of their own, and are not part of this set-up.
        return [each for each in findings if not (each.level == "off" and each.subject in OPTIONAL)]


@pytest.fixture
def set_up(recordings, store, tmp_path):
    with MockSlack() as chat, MockGrafana() as grafana:
        yield SetUp(recordings.load("2.11.2"), store, chat, grafana, tmp_path)


def test_a_sound_set_up_has_no_complaint_and_nothing_is_sent(set_up):
    assert set_up.complaints() == []
    assert (set_up.chat.posts(), set_up.grafana.writes) == ([], [])


FAULTS = {
    "wrong password": (
        lambda s: s.set("airflow", database_url=s.airflow.url.replace(READER_PASSWORD, "wrong")),
        ("FAIL", "connection", "password authentication failed"),
    ),
    "missing grants": (
        lambda s: s.airflow.execute("REVOKE SELECT ON job, dag_tag FROM airflow_oncall"),
        ("FAIL", "grants", "cannot read job, dag_tag"),
    ),
    "not airflow": (lambda s: s.airflow.execute("DROP TABLE slot_pool"), ("FAIL", "version", "no table slot_pool")),
    "unknown version": (
        lambda s: s.airflow.execute("ALTER TABLE dag RENAME is_active TO is_alive"),
        ("FAIL", "version", "no column dag.is_active"),
    ),
    "role can write": (
        lambda s: s.airflow.execute("GRANT DELETE ON xcom TO airflow_oncall"),
        ("warn", "role", "can write to xcom"),
    ),
    "superuser": (lambda s: s.set("airflow", database_url=s.airflow.admin_url), ("warn", "role", "can write")),
    "no edges": (
        lambda s: s.airflow.execute("DELETE FROM serialized_dag"),
        ("warn", "airflow", "no DAG is serialized"),
    ),
    "a tag that matches nothing": (
        lambda s: s.config.update(verdicts={"dags": [{"tag": "ETL"}, {"tag": "teir1", "overdue_after": "1h"}]}),
        ("warn", "verdicts", "tag 'teir1' matches no DAG"),
    ),
    "a pattern that matches nothing": (
        lambda s: s.config.update(verdicts={"dags": [{"match": "etl_*"}, {"match": "elt_*"}]}),
        ("warn", "verdicts", "match 'elt_*' matches no DAG"),
    ),
    "a route that matches nothing": (
        lambda s: s.config.update(routes=[{"match": {"dag": "etl_*"}}, {"match": {"owner": "nobdy"}}]),
        ("warn", "routes", "route owner=nobdy matches nothing"),
    ),
    "no links": (lambda s: s.set("airflow", ui_url=None), ("warn", "links", "cannot link")),
    "statsd unreachable": (
        lambda s: (
            s.set("statsd", query_url=f"http://127.0.0.1:{free_port()}")
            or s.set("workers", query=None, flower_url=None)
        ),
        ("FAIL", "statsd", "refused"),
    ),
    "statsd names": (lambda s: s.set("statsd", dag_metric="other"), ("FAIL", "statsd names", "no duration timer")),
    "statsd of another airflow": (
        lambda s: s.set("statsd", selector='job="foreign"'),
        ("warn", "statsd names", "such as 'not_ours'"),
    ),
    "statsd units": (lambda s: s.set("statsd", selector='job="milli"'), ("FAIL", "statsd units", "0.001 times")),
    "freshness query": (lambda s: s.set("freshness", query="SELECT * FROM nowhere"), ("FAIL", "freshness", "nowhere")),
    "misspelt metric": (
        lambda s: s.set("freshness", projects={"shop": {"metrics": ["odrers"]}}),
        ("warn", "freshness", "shop / odrers"),
    ),
    "workers": (lambda s: s.set("workers", query="no_such_series"), ("FAIL", "workers", "")),
    "broken rota": (lambda s: s.rota.write_text("shfits: []"), ("FAIL", "rota", "shfits")),
    "no rota": (lambda s: s.config.pop("rota"), ("warn", "rota", "nobody is mentioned")),
    "nobody on duty": (
        lambda s: s.rota.write_text("shifts: [{from: 2099-01-01, who: U0123}]"),
        ("warn", "rota", "nobody is on duty"),
    ),
    "a name for a handle": (
        lambda s: s.rota.write_text("shifts: [{from: 2020-01-01, who: night shift}]"),
        ("FAIL", "mentions", "cannot mention 'night shift'"),
    ),
    "chat token": (lambda s: s.set("chat", token="revoked"), ("FAIL", "chat", "invalid_auth")),
    "bot not invited": (lambda s: s.chat.set_in_channel(False), ("FAIL", "chat", "")),
    "state folder": (lambda s: s.config.update(state_dir=s.rota / "state"), ("FAIL", "state", "")),
    "no datasource": (lambda s: s.grafana.datasources.clear(), ("FAIL", "datasource", "no datasource")),
    "watchdog unheard": (lambda s: s.set("grafana", contact_point=None), ("FAIL", "watchdog", "nobody would hear")),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named_once(set_up, fault):
    cause, (level, subject, words) = FAULTS[fault]
    cause(set_up)
    [finding] = [finding for finding in set_up.complaints() if finding.level != "off"]
    assert (finding.level, finding.subject) == (level, subject)
    assert words in finding.text
    assert READER_PASSWORD not in str(finding)


def test_no_dags(set_up):
    set_up.airflow.execute("DELETE FROM dag")
    assert ("warn", "airflow", "there are no DAGs") in [finding[:3] for finding in set_up.complaints()]


def test_a_mysql_account_that_can_write(tmp_path):
    with MariaDB() as server:
        database = derived.on_mariadb("2.11.2/mariadb", server).url.rpartition("/")[2]
        levels = [
            {finding.subject: finding.level for finding in examine(Config(airflow={"database_url": url}))}["role"]
            for url in (server.grant_reader(database), server.url(database))
        ]
    assert levels == ["ok", "warn"]


def test_sqlite_has_no_role_to_check(tmp_path):
    url = derived.on_sqlite("1.10.15/sqlite", tmp_path).url
    (role,) = (each for each in examine(Config(airflow={"database_url": url})) if each.subject == "role")
    assert role[:3] == ("ok", "role", "SQLite has no roles, so there is none to check")


def test_the_command_warns_of_a_wrong_clock_and_fails_only_on_a_fault():
    with PostgresWithWrongClock(20) as server:
        url = Recordings(server).load("3.3.2").url
        warned, failed = (run_cli("doctor", airflow__database_url=each) for each in (url, url + "_typo"))
    assert "warn clock        this host's clock is 20 min off the database's" in warned.stdout
    assert "To fix: check the host" in failed.stdout
    assert (warned.returncode, failed.returncode) == (0, 1)
