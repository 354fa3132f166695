"""The alerting service on a mock Slack, with sources and a clock that the test moves."""

import json

from airflow_oncall.summary import summarize
from alerting.overview import Overview
from alerting.routes import Routes
from alerting.service import AlertingService
from alerting.settings import AlertingSettings
from exporter.changes.findings import Findings
from exporter.checks.freshness import FreshnessVerdicts, MetricVerdict
from exporter.evaluate import evaluate
from exporter.feed import Reading
from exporter.settings import validate
from tests.support.facts import NOW, UI_URL, airflow_facts, dag_facts, judge, run, task

DUTY = "U0123"
TRACEBACK = (
    'Traceback (most recent call last):\n  File "etl.py", line 7, in validate\nValueError: row 17 has no currency'
)


def good(due=NOW - 7200, **fields):
    return run("success", due, 30, **fields), [task("validate", "success", due, due + 30)]


def bad(due=NOW - 60, state="failed", run_fields=None, **task_fields):
    """A run in which `validate` fails after 30 s and blocks two tasks."""
    cause = task("validate", "failed", due, due + 30)._replace(**task_fields)
    blocked = [task("transform", "upstream_failed"), task("load", "upstream_failed")]
    return run(state, due, 30, **run_fields or {}), [task("ingest", "success", due, due), cause, *blocked]


def cleared(failed):
    return failed[0]._replace(state="running", ended=None), [task("validate", "none")]


def fixed(failed):
    return failed[0]._replace(state="success"), [task("validate", "success", NOW, NOW + 1, try_number=2)]


def dag(*runs, dag_id="etl", **fields):
    """`runs` are pairs of a run and its tasks."""
    return dag_facts([each for each, _ in runs], dict(runs), dag_id, **fields)


def callback(failed, **changes):
    payload = {"task_id": "validate", "map_index": -1, "try_number": 1, "traceback": TRACEBACK}
    return {"dag_id": "etl", "run_id": failed[0].run_id} | payload | changes


def metrics(late):
    """Five metrics of two projects. `late` names some as project/metric."""
    names = ["ads/clicks", "ads/views", "shop/orders", "shop/refunds", "shop/revenue"]
    return FreshnessVerdicts(
        tuple(MetricVerdict(*name.split("/"), name in late, False, 600 * (name in late), None) for name in names)
    )


def status_json(evaluation):
    """As `status --json` prints it with no chat and no state."""
    settings = AlertingSettings()
    return summarize(evaluation).as_json(Overview(settings, Routes(settings)).of(evaluation, NOW), settings.timezone)


class Channel:
    def __init__(self, folder, chat):
        self.folder = folder
        self.chat = chat
        self.now = NOW
        self.readings = {"airflow": Reading("airflow")}
        self.findings = Findings()
        self.prompts = 0
        self.rota = folder / "rota.yaml"
        self.rota.write_text(json.dumps({"shifts": [{"from": "2026-01-01", "who": DUTY}]}))
        self.service = None
        self.sections = {}
        """Of the config, for every restart."""
        self.reports = {"triggered_only": True, "handover": False, "weekly": False}
        self.restart()

    def restart(self, chat=None, rota=True, secrets=(), **sections):
        self.close()
        self.service = self.another_service(chat, rota, secrets, **sections)

    def another_service(self, chat=None, rota=True, secrets=(), **sections):
        """On the same state. `chat=False` leaves that section out."""
        given = {
            "state_dir": self.folder / "state",
            "chat": None if chat is False else self.chat.settings() | (chat or {}),
            "rota": {"file": self.rota} if rota is True else rota or None,
            "reports": self.reports | sections.pop("reports", {}),
        }
        self.settings = validate(AlertingSettings, given | self.sections | sections, "the test")
        routes = Routes(self.settings)
        service = AlertingService(
            self.settings,
            routes,
            secrets=set(secrets),
            evaluation=lambda: evaluate(
                **self.readings,
                rota_faults=routes.rota_faults(),
                dismissed=service.dismissed_runs(),
                findings=self.findings,
            ),
            prompt_refresh=self._prompt,
            clock=lambda: self.now,
        )
        return service

    def close(self):
        if self.service:
            self.service.stop()

    def read(self, source, value):
        self.readings[source] = Reading(source, value, None, True, self.now, 0.1)

    def lose(self, source, error="connection refused"):
        """As after three missed refreshes."""
        self.readings[source] = Reading(source, None, error, True, self.now, 0.1)

    def load(self, *dags, ui_url=UI_URL, **facts):
        self.read("airflow", judge(airflow_facts(*dags, now=self.now, **facts), ui_url=ui_url))

    def show(self, *dags, after=15, **facts):
        """A refresh, and all that is posted because of it."""
        self.now += after
        self.load(*dags, **facts)
        self.settle()

    def settle(self):
        if self.service.step():
            self.now += 5
            assert not self.service.step()
        self.deliver()

    def deliver(self):
        for sender in (*self.service.senders.values(), *self.service.receivers.senders.values()):
            sender.deliver_due()

    def report(self, name):
        self.service.request_report(name)
        self.settle()

    def gauges(self, name):
        """By their labels."""
        return {each.labels: each.value for each in self.service.samples() if each.metric.short_name == name}

    @property
    def roots(self):
        return [post for post in self.chat.posts() if post.root is None]

    @property
    def replies(self):
        return [post for post in self.chat.posts() if post.root]

    @property
    def mentions(self):
        return [who for post in self.chat.posts() for who in post.alerted]

    def _prompt(self):
        self.prompts += 1
