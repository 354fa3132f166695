"""The rules about people's answers, on the gauges of the real service."""

from contextlib import ExitStack

from tests.support.chat_mocks import MockSlack
from tests.support.cli import run_cli
from tests.support.grafana_rules import evaluate, grafana_rules
from tests.support.servers import VictoriaMetrics, wait_for
from tests.support.serving import serving

RULES = grafana_rules(announces=True, escalate_after=2, escalation_contact_point="phone")
ACKNOWLEDGED, SILENCED, IGNORED = FAILING = ("etl_payments", "green_with_failure", "run_timeout")


def test_answers_quiet_the_rules_and_a_service_without_chat_is_heard_of(recordings, tmp_path):
    def firing(name, label="subject"):
        return {alert[label] for alert in evaluate(RULES[name], store) or ()}

    def command(*words):
        done = run_cli(*words, "--config", "config.yaml", cwd=tmp_path)
        assert done.returncode == 0, done.stderr

    airflow = recordings.load("3.3.2")
    airflow.execute("UPDATE job SET latest_heartbeat = now() + interval '1 hour', state = 'running'")
    quiet_config = {"airflow": {"database_url": airflow.url, "refresh": "2s"}}
    (tmp_path / "quiet").mkdir()
    with ExitStack() as stack:
        chat = stack.enter_context(MockSlack())
        (tmp_path / "rota.yaml").write_text(f"fallback: {chat.DUTY}")
        config = quiet_config | {"chat": chat.settings(), "rota": {"file": "rota.yaml"}}
        services = [
            stack.enter_context(serving(*each)) for each in ((tmp_path, config), (tmp_path / "quiet", quiet_config))
        ]
        store = stack.enter_context(VictoriaMetrics({"airflow-oncall": [f"127.0.0.1:{s.port}" for s in services]}))
        wait_for(lambda: firing("AirflowPageUnacknowledged") >= set(FAILING), "the unanswered pages")
        # Either service can be scraped first, and on a busy machine a scrape can time out, so each state is awaited.
        wait_for(lambda: evaluate(RULES["AirflowOncallNotAnnouncing"], store) == [], "the announcer")

        command("ack", ACKNOWLEDGED)
        command("silence", "add", "--dag", SILENCED, "--for", "1h", "--reason", "known")
        wait_for(lambda: firing("AirflowPageUnacknowledged") & set(FAILING) == {IGNORED}, "the answers")
        wait_for(lambda: firing("AirflowDagFailing") & set(FAILING) == {ACKNOWLEDGED, IGNORED}, "the silence")

        services[0].process.kill()
        wait_for(lambda: firing("AirflowOncallNotAnnouncing", "job"), "the missing announcer")
        wait_for(lambda: evaluate(RULES["AirflowOncallDown"], store) == [], "the other service to count as up")
