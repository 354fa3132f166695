"""The pages on a real server, over a small shop's warehouse whose night the test chooses."""

import re
from contextlib import closing, contextmanager
from dataclasses import replace
from html.parser import HTMLParser
from types import SimpleNamespace
from urllib.parse import quote, urljoin

import bcrypt
import requests

from airflow_oncall.config import Config
from airflow_oncall.web.app import create_app
from airflow_oncall.web.server import WebServer
from airflow_oncall.web.settings import LoginSettings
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
PASSWORD = "correct hörse"
USERS = {"users": {name: bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode() for name in ("duty-a", "duty-b")}}
"""A `login` section. With it, a site's requests are those of duty-a."""
PRODUCERS = {
    ("shop", "revenue"): ("mart_sales", "6h"),
    ("shop", "stock"): ("mart_stock", "6h"),
    ("finance", "margin"): ("finance_margin", "9h"),
    ("growth", "sessions"): ("ingest_clicks", "6h"),
}


def link(problem_id):
    """As the chat writes it."""
    return f"/problems/{quote(problem_id, safe='')}"


def in_order(text, *parts):
    return re.search(".*".join(map(re.escape, parts)), text)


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
    def __init__(self, channel, login=None, sign_in=None, scrape=bytes, evaluation=None):
        self.channel = channel
        config = Config.model_construct(**dict(channel.settings), login=login and LoginSettings.model_validate(login))
        monitor = SimpleNamespace(
            evaluation=evaluation or self.evaluation,
            airflow=SimpleNamespace(reading=lambda: channel.readings["airflow"]),
        )
        self.app = create_app(config, monitor, channel.service, scrape, lambda: channel.now, sign_in)
        self.server = WebServer(self.app, "127.0.0.1:0")
        self.visitor = requests.Session()
        self.visitor.auth = ("duty-a", PASSWORD.encode()) if login else None
        self.url = self.server.url
        self._stopped = False
        self.server.start()

    def evaluation(self):
        service = self.channel.service
        known = {"rota_faults": service.routes.rota_faults(), "dismissed": service.dismissed_runs()}
        return evaluate(**self.channel.readings, **known, findings=self.channel.findings)

    def night(self, *failing, dags=None, now=MORNING, change=lambda facts: facts, **fate):
        """`failing` are pairs of a DAG and its task."""
        nights = Nights(dags or shop(), 1, failing, **fate)
        self.channel.now = now
        self.channel.read("airflow", judge(change(nights.facts(now))))
        self.channel.read("freshness", _freshness(nights, now))
        self.channel.settle()

    def get(self, path, status=200):
        answer = self.visitor.get(self.url + path, timeout=60)
        assert answer.status_code == status, answer.text[-500:]
        return Page(answer.text, answer.url)

    def submit(self, page, form_id, status=200, **typed):
        """Sends one of the page's forms as a browser would, and returns the page that this leads to."""
        address, fields = page.forms[form_id]
        answer = self.visitor.post(address, fields | typed, timeout=60)
        assert answer.status_code == status, answer.text[-1500:]
        return Page(answer.text, answer.url)

    def close(self):
        if not self._stopped:
            self._stopped = True
            self.visitor.close()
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
def open_site(folder, login=None, sign_in=None, **sections):
    with MockSlack() as chat, closing(Channel(folder, chat)) as channel:
        channel.now = TONIGHT
        channel.restart(**sections)
        with closing(Site(channel, login, sign_in)) as site:
            yield site


class Page(HTMLParser):
    """What a reader gets from an answer: its words, its links, its forms and its colours."""

    def __init__(self, html, url=""):
        super().__init__()
        self.html, self.links, self.tags, self.classes = html, [], set(), set()
        self.url, self.forms = url, {}
        """The forms that post, by id: the address and the hidden fields."""
        self._words, self._fields = [], {}
        self.feed(html[html.index("<header>") : html.index("</footer>")])
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.classes.update(attributes.get("class", "").split())
        self.links += [attributes["href"]] if tag == "a" else []
        if tag == "form" and attributes.get("method") == "post":
            self._fields = {}
            self.forms[attributes["id"]] = urljoin(self.url, attributes["action"]), self._fields
        if tag == "input" and attributes["type"] == "hidden":
            self._fields[attributes["name"]] = attributes["value"]
        self._words.append("" if tag == "wbr" else " ")

    def handle_data(self, data):
        self._words.append(data)
