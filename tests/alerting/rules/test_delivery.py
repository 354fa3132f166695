"""The real service, VictoriaMetrics, vmalert on the built rule file, Alertmanager and a webhook."""

from contextlib import ExitStack

import yaml

from tests.support.alert_delivery import Alertmanager, Vmalert, Webhook
from tests.support.cli import run_cli
from tests.support.servers import VictoriaMetrics, wait_for
from tests.support.serving import serving


def hurried_rules(folder):
    """As built, but for the waits."""
    assert run_cli("grafana", "build", folder).returncode == 0
    path = folder / "prometheus/airflow-oncall-rules.yaml"
    content = yaml.safe_load(path.read_bytes())
    (group,) = content["groups"]
    group["interval"] = "3s"
    for rule in group["rules"]:
        rule["for"] = {"2m": "12s"}.get(rule["for"], rule["for"])
    path.write_text(yaml.safe_dump(content))
    return path


def test_a_failure_its_recovery_and_a_dead_exporter(recordings, tmp_path):
    airflow = recordings.load("3.3.2")

    def end_runs(dag_id, state):
        for table in ("task_instance", "dag_run"):
            airflow.execute(f"UPDATE {table} SET state = %s, updated_at = now() WHERE dag_id = %s", (state, dag_id))

    def statuses(**labels):
        return [alert["status"] for alert in webhook.told(**labels)]

    end_runs("etl_payments", "success")
    payments = {"alertname": "AirflowDagFailing", "dag_id": "etl_payments"}
    still_failing = {"alertname": "AirflowDagFailing", "dag_id": "green_with_failure"}
    config = {"airflow": {"database_url": airflow.url, "refresh": "1s", "reconcile": "3s"}}
    with ExitStack() as stack:
        service = stack.enter_context(serving(tmp_path, config))
        service.wait_until_sighted()
        store = stack.enter_context(VictoriaMetrics({"airflow-oncall": [f"127.0.0.1:{service.port}"]}))
        wait_for(lambda: store.query("airflow_oncall_source_up offset 5s"), "the first scrapes")
        webhook = stack.enter_context(Webhook())
        alertmanager = stack.enter_context(Alertmanager(webhook.url))
        stack.enter_context(Vmalert(hurried_rules(tmp_path), store.url, alertmanager.url))
        wait_for(lambda: statuses(**still_failing), "the failure that was there")
        assert statuses(**payments) == []

        airflow.execute("UPDATE dag_run SET state = 'failed', updated_at = now() WHERE dag_id = 'etl_payments'")
        (alert,) = wait_for(lambda: webhook.told(**payments), "the new failure")
        assert (alert["status"], alert["labels"]["severity"]) == ("firing", "critical")
        assert alert["annotations"]["summary"] == "etl_payments is failing"

        end_runs("etl_payments", "success")
        wait_for(lambda: statuses(**payments) == ["firing", "resolved"], "the recovery")
        assert statuses(alertname="AirflowOncallDown") == []

        service.process.kill()
        wait_for(lambda: statuses(alertname="AirflowOncallDown") == ["firing"], "the watchdog")
        assert statuses(**still_failing) == ["firing"], "a dead exporter is no recovery"
        assert statuses(**payments) == ["firing", "resolved"], "nor does it bring back what was over"
