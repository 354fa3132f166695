"""The pages on a real server, over a small shop's warehouse whose night the test chooses."""

from contextlib import closing, contextmanager
from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace

import requests

from airflow_oncall.config import Config
from airflow_oncall.web.app import create_app
from airflow_oncall.web.server import WebServer
from benchmarks.causes.graph import DagSpec, TaskSpec
from benchmarks.causes.nights import TONIGHT, Nights, RunKey
from exporter.checks.freshness import judge_freshness
from exporter.evaluate import evaluate
from exporter.model.freshness import FreshnessFacts, Latest, MetricFacts
from exporter.settings import DAY, HOUR, MINUTE, UTC
from exporter.sources.freshness.settings import FreshnessSettings
from tests.support.announcements import Channel
from tests.support.chat_mocks import MockSlack
from tests.support.facts import judge

MORNING = TONIGHT + 7 * HOUR
PRODUCERS = {
    ("shop", "revenue"): ("mart_sales", "6h"),
    ("shop", "stock"): ("mart_stock", "6h"),
    ("finance", "margin"): ("finance_margin", "9h"),
    ("growth", "sessions"): ("ingest_clicks", "6h"),
}


def pipeline(owner, hour, *upstream):
    """Waits for each of `upstream`, then works for about half an hour."""
    sensors = {f"wait_for_{each}": TaskSpec([], senses=(each, "publish")) for each in upstream}
    tasks = {
        "extract": TaskSpec(list(sensors), 8 * MINUTE),
        "validate": TaskSpec(["extract"], 3 * MINUTE),
        "transform": TaskSpec(["extract"], 14 * MINUTE),
        "publish": TaskSpec(["validate", "transform"], 5 * MINUTE),
    }
    return DagSpec(sensors | tasks, due=hour * HOUR, owner=owner)


def shop():
    return {
        "ingest_orders": pipeline("platform", 1),
        "ingest_clicks": pipeline("platform", 1),
        "ingest_stock": pipeline("platform", 1),
        "core_orders": pipeline("analytics", 2, "ingest_orders"),
        "fraud_scores": pipeline("risk", 2, "ingest_orders"),
        "mart_sales": pipeline("analytics", 3, "core_orders", "ingest_clicks"),
        "mart_stock": pipeline("analytics", 3, "ingest_stock"),
        "finance_margin": pipeline("finance", 4, "core_orders"),
        "crm_export": pipeline("analytics", 4, "core_orders"),
    }


def wide_warehouse():
    """75 DAGs need `ingest_orders`: 10 that each feed 4 more, 24 by themselves, and `mart_sales` at the far end."""
    dags = {"ingest_orders": pipeline("platform", 1), "mart_sales": pipeline("analytics", 4, "core_9")}
    for number in range(10):
        dags[f"core_{number}"] = pipeline(f"team-{number}", 2, "ingest_orders")
        dags |= {f"mart_{number}_{each}": pipeline(f"team-{number}", 3, f"core_{number}") for each in range(4)}
    return dags | {f"export_{number}": pipeline("analytics", 2, "ingest_orders") for number in range(24)}


class Site:
    def __init__(self, channel):
        self.channel = channel
        config = Config.model_construct(**dict(channel.settings))
        monitor = SimpleNamespace(evaluation=self.evaluation)
        self.server = WebServer(create_app(config, monitor, channel.service, bytes, lambda: channel.now), "127.0.0.1:0")
        self.url = self.server.url
        self._stopped = False
        self.server.start()

    def evaluation(self):
        return evaluate(**self.channel.readings, rota_faults=self.channel.service.routes.rota_faults())

    def night(self, *failing, dags=None, now=MORNING, change=lambda facts: facts, **fate):
        """`failing` are pairs of a DAG and its task."""
        nights = Nights(dags or shop(), 1, failing, **fate)
        self.channel.now = now
        self.channel.read("airflow", judge(change(nights.facts(now))))
        self.channel.read("freshness", _freshness(nights, now))
        self.channel.settle()

    def get(self, path, status=200):
        answer = requests.get(self.url + path, timeout=60)
        assert answer.status_code == status, answer.text[-500:]
        return Page(answer.text)

    def close(self):
        if not self._stopped:
            self._stopped = True
            self.server.stop()


def fixed(dag_id):
    """A `change`: its newest run has just been cleared, and has succeeded."""

    def change(facts):
        dag, now = facts.dags[dag_id], facts.now
        run = dag.runs[0]._replace(state="success", clears=1, started=now - 600, ended=now - 60)
        done = {"state": "success", "started": now - 600, "ended": now - 61, "failed": 0, "blocked": 0}
        tasks = {**dag.tasks, run.id: tuple(task._replace(**done) for task in dag.tasks[run.id])}
        return replace(facts, dags={**facts.dags, dag_id: replace(dag, runs=(run, *dag.runs[1:]), tasks=tasks)})

    return change


def _freshness(nights, now):
    projects, metrics = {}, []
    for (project, metric), (dag_id, delay) in PRODUCERS.items():
        if dag_id in nights.dags:
            projects.setdefault(project, {"metrics": {}})["metrics"][metric] = {"delay": delay, "produced_by": dag_id}
            outcome = nights.outcome(RunKey(dag_id, 0))
            days_back = 1 if outcome.state == "success" and outcome.end <= now else 2
            metrics.append(MetricFacts(project, metric, Latest(TONIGHT - days_back * DAY, True), False, now))
    settings = FreshnessSettings.model_validate({"database_url": "sqlite://", "query": "-", "projects": projects})
    return judge_freshness(FreshnessFacts(now, tuple(metrics)), settings, UTC)


@contextmanager
def open_site(folder, **sections):
    with MockSlack() as chat, closing(Channel(folder, chat)) as channel:
        channel.now = TONIGHT
        channel.restart(**sections)
        with closing(Site(channel)) as site:
            yield site


class Page(HTMLParser):
    """What a reader gets from an answer: its words, its links and its colours."""

    def __init__(self, html):
        super().__init__()
        self.html, self.links, self.tags, self.classes = html, [], set(), set()
        self._words = []
        self.feed(html[html.index("<header>") : html.index("<script>")])
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.classes.update(attributes.get("class", "").split())
        self.links += [attributes["href"]] if tag == "a" else []
        self._words.append("" if tag == "wbr" else " ")

    def handle_data(self, data):
        self._words.append(data)
