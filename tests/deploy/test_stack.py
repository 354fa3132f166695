"""The stack's commands, run natively in the order of `depends_on`. Grafana and statsd_exporter take no part."""

import re
import time
from pathlib import Path

import psycopg2
import pytest
import requests
import yaml

from tests.support.compose import NativeStack
from tests.support.servers import execute, wait_for

pytestmark = pytest.mark.timeout(900)


def query(store_url, expression, **parameters):
    answer = requests.post(
        f"{store_url}/api/v1/query", data={"query": expression, "nocache": 1, **parameters}, timeout=60
    )
    assert answer.ok, answer.text
    return answer.json()["data"]["result"]


def scrape_when_it_has(stack, *lines):
    def complete_scrape():
        text = requests.get(stack.native("http://exporter:9112/metrics"), timeout=60).text
        return text if all(line in text for line in lines) else None

    return wait_for(complete_scrape, f"the exporter to publish {lines}", timeout=180)


@pytest.fixture(scope="class")
def stack(tmp_path_factory):
    with NativeStack(tmp_path_factory.mktemp("clone")) as stack:
        (stack.folder / "deploy/local/airflow-oncall.yaml").write_text("chat: {kind: slack}")
        stack.postgres = stack.start_postgres()
        stack.store_url = stack.start_victoriametrics()
        stack.run("prepare")
        stack.simulator = stack.start("simulator")
        stack.start("exporter")
        stack.run("grafana-build")
        yield stack


class TestWithNoEdit:
    def test_the_exporter_sees_the_bad_night_through_every_source(self, stack):
        sources = ("airflow", "statsd", "freshness", "workers")
        gauges = scrape_when_it_has(stack, *(f'source_up{{source="{source}"}} 1' for source in sources))
        assert 'dag_failing{dag_id="etl_payments"} 1' in gauges
        assert 'dag_statsd_distrusted{dag_id="weather_feed"} 1' in gauges
        assert 'product_metric_missing{metric="chargebacks",project="fraud"} 1' in gauges
        assert "workers_active 2" in gauges
        assert "scheduler_silent 0" in gauges

    def test_grafana_is_pointed_at_files_that_are_there(self, stack):
        environment = {key: stack.native(value) for key, value in stack.services["grafana"]["environment"].items()}
        provisioning = Path(environment["GF_PATHS_PROVISIONING"])

        def provisioned(kind):
            (file,) = (provisioning / kind).iterdir()
            return yaml.safe_load(file.read_text())

        assert provisioned("datasources")["datasources"][0]["url"] == stack.store_url
        assert provisioned("alerting")["groups"][0]["rules"]
        dashboards = list(Path(provisioned("dashboards")["providers"][0]["options"]["path"]).iterdir())
        assert len(dashboards) == 2
        assert Path(environment["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]) in dashboards
        assert len(Path(environment["GF_SECURITY_ADMIN_PASSWORD__FILE"]).read_text()) >= 24

    def test_the_exporters_role_cannot_write(self, stack):
        config = yaml.safe_load((stack.folder / "oncall/airflow-oncall.yaml").read_text())
        with pytest.raises(psycopg2.errors.InsufficientPrivilege):
            execute(config["airflow"]["database_url"], "DELETE FROM dag_run")

    def test_history_cannot_be_deleted_without_the_key(self, stack):
        address = f"{stack.store_url}/api/v1/admin/tsdb/delete_series"
        assert not requests.post(address, data={"match[]": "airflow_oncall_tasks"}, timeout=60).ok

    def test_a_second_up_keeps_the_password_and_adds_no_history(self, stack):
        def state():
            requests.get(f"{stack.store_url}/internal/force_flush", timeout=60)
            (samples,) = query(stack.store_url, "airflow_oncall_workers_minimum[2h]", time=two_hours_ago)
            return len(samples["values"]), (stack.folder / "grafana-files/admin-password").read_text()

        two_hours_ago = time.time() - 7200
        before = state()
        stack.run("prepare")
        assert state() == before
        assert before[0] == 2 * 60 // 5
        assert stack.simulator.poll() is None

    def test_live_scrapes_continue_the_series_of_a_day_of_history(self, stack):
        wait_for(lambda: query(stack.store_url, "airflow_oncall_workers_short"), "a live scrape", timeout=180)
        then, now = (
            query(stack.store_url, "airflow_oncall_workers_active", time=time.time() - ago) for ago in (23 * 3600, 0)
        )
        assert [series["metric"] for series in then] == [series["metric"] for series in now]
        assert (then[0]["value"][1], now[0]["value"][1]) == ("3", "2")

    def test_a_datagram_gives_the_duration_that_the_database_has(self, stack):
        stack.statsd.settimeout(180)
        while not (
            timer := re.fullmatch(r"airflow\.dag\.(\w+)\.(\w+)\.duration:([\d.]+)\|ms", stack.statsd.recv(512).decode())
        ):
            pass
        sql = "SELECT duration * 1000 FROM task_instance WHERE dag_id = %s AND task_id = %s"
        durations = execute(stack.postgres.url("warehouse"), sql, (timer[1], timer[2].replace("__", ".")))
        assert (pytest.approx(float(timer[3]), abs=0.001),) in durations

    def test_after_a_stop_the_next_start_fills_in_the_time_that_was_missed(self, stack):
        stack.simulator.terminate()
        assert stack.simulator.wait(60) == 0
        # As if it had been down for 20 minutes, and VictoriaMetrics had nothing of them under this address.
        execute(stack.postgres.url("warehouse"), "UPDATE airflow_oncall_simulation SET wound_to = wound_to - 1200")
        scrape_config = stack.folder / "deploy/scrape.yml"
        scrape_config.write_text(scrape_config.read_text().replace("127.0.0.1", "localhost"))
        stack.run("prepare")
        filled_in = 'count_over_time(airflow_oncall_workers_minimum{instance=~"localhost.*"}[1d])'
        (samples,) = wait_for(lambda: query(stack.store_url, filled_in), "the history to be searchable")
        assert samples["value"][1] == str(20 // 5 + 1)


def test_a_database_url_in_env_gives_the_real_airflow_and_nothing_simulated(recordings, tmp_path):
    with NativeStack(tmp_path) as trial:
        store_url = trial.start_victoriametrics()
        requests.post(f"{store_url}/api/v1/import/prometheus", data="left_by_the_trial 1", timeout=60)
        wait_for(lambda: query(store_url, "last_over_time(left_by_the_trial[1h])"), "the trial's sample")

    airflow = recordings.load("3.3.2")
    with NativeStack(tmp_path, f"AIRFLOW_DATABASE_URL='{airflow.url}'\n") as stack:
        (tmp_path / "deploy/local/airflow-oncall.yaml").write_text("airflow: {ui_url: 'https://ours.example.org'}")
        postgres = stack.start_postgres()
        store_url = stack.start_victoriametrics()
        stack.run("prepare")
        assert "nothing is simulated" in stack.run("simulator")
        stack.run("grafana-build")
        stack.start("exporter")
        gauges = scrape_when_it_has(stack, 'source_up{source="airflow"} 1', 'source_up{source="statsd"} 1')
        assert "https://ours.example.org/dags/etl_orders" in gauges
        assert "on_duty_info" not in gauges
        assert "workers_active" not in gauges
        assert query(store_url, "last_over_time(left_by_the_trial[1h])") == []
        assert query(store_url, "airflow_oncall_source_up[1d]", time=time.time() - 3600) == []
        assert execute(postgres.url("warehouse"), "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == []


@pytest.mark.parametrize(
    "airflow", ["{api_url: 'http://127.0.0.1:8080'}", "{MWAA: prod}", "{database-url: 'sqlite:///airflow.db'}"]
)
def test_an_airflow_in_the_users_config_is_watched_and_nothing_is_simulated(airflow, tmp_path):
    with NativeStack(tmp_path) as stack:
        (tmp_path / "deploy/local/airflow-oncall.yaml").write_text(f"\ufeffAirflow: {airflow}\r\n")
        stack.start_victoriametrics()
        stack.run("prepare")
        assert "nothing is simulated" in stack.run("simulator")
    written = yaml.safe_load((tmp_path / "oncall/airflow-oncall.yaml").read_text())
    assert written == {"Airflow": yaml.safe_load(airflow), "state_dir": str(tmp_path / "oncall/real")}
    assert [folder.name for folder in (tmp_path / "storage").iterdir()] == ["metrics-real"]
