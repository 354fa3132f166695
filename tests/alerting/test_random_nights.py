"""Seeded nights with restarts and outages of the chat, in which all that tells of problems must agree."""

import random
import re
import time
from collections import Counter, defaultdict

import pytest
import requests

from exporter.checks.workers import WorkersVerdict
from exporter.evaluate import evaluate
from exporter.metrics.exposition import Exposition
from exporter.model.facts import ImportErrorRecord
from exporter.problems.kinds import KINDS
from exporter.settings import HOUR, MINUTE
from tests.support.announcements import bad, callback, cleared, dag, fixed, good, metrics, status_json
from tests.support.facts import NOW, run
from tests.support.gauges import Gauges
from tests.support.grafana_rules import rule_set
from tests.support.servers import VictoriaMetrics, wait_for

STEPS, STEP = 70, 2 * MINUTE
NAMED_WITHIN = 5 * MINUTE
CALM = 30 * MINUTE + 2 * STEP
"""What comes and goes stays open in the chat for this long."""
DAGS = [f"dag{number:02}" for number in range(12)]
SWITCHES = ("scheduler", "workers", "airflow", "broken.py", "shop/revenue", "hung", "hourly", "chat")


class Night:
    """What happens in Airflow. `news` counts the faults of each subject, each of which may be told once."""

    def __init__(self, seed, channel):
        self.random, self.channel = random.Random(seed), channel
        self.runs = {name: [good()] for name in DAGS}
        self.paused, self.broken, self.news = set(), set(), Counter()
        self.hung = run("running", NOW - 7 * HOUR), []

    def go_on(self):
        self.channel.now += STEP
        chance = self.random.random()
        # While Airflow cannot be read nothing happens in it, so that every fault is one that can be seen.
        if "airflow" not in self.broken:
            for name in self.random.sample(DAGS, 9 if chance < 0.04 else 1 if chance < 0.6 else 0):
                self._change(name, "fail" if chance < 0.04 else self.random.choice(["fail", "pass", "clear", "pause"]))
        for switch in SWITCHES:
            if self.random.random() < (0.2 if switch in self.broken else 0.025):
                self.broken ^= {switch}
                self.news[switch] += switch in self.broken
                if switch == "chat":
                    (self.channel.chat.stop if switch in self.broken else self.channel.chat.start)()
        if self.random.random() < 0.08:
            self.channel.restart()

    def recover(self):
        if "chat" in self.broken:
            self.channel.chat.start()
        self.paused, self.broken = set(), set()
        self.channel.now += STEP
        for runs in self.runs.values():
            runs[-1:] = [runs[-1] if runs[-1][0].finished else fixed(runs[-1]), good(self.channel.now - 31)]

    def show(self):
        channel, broken = self.channel, self.broken
        dags = [dag(*runs, dag_id=name, paused=name in self.paused) for name, runs in self.runs.items()]
        dags.append(dag(*[self.hung] * ("hung" in broken), dag_id="hung"))
        last_run = NOW - 2 * HOUR if "hourly" in broken else channel.now // HOUR * HOUR
        dags.append(dag(good(last_run), dag_id="hourly", schedule="0 * * * *", next_due=last_run + HOUR))
        channel.load(
            *dags,
            scheduler_heartbeat=NOW - HOUR if "scheduler" in broken else channel.now,
            import_errors=(ImportErrorRecord("broken.py", "ImportError"),) * ("broken.py" in broken),
        )
        if "airflow" in broken:
            channel.lose("airflow")
        channel.read("workers", WorkersVerdict(3 - ("workers" in broken), 3))
        channel.read("freshness", metrics(broken & {"shop/revenue"}))
        channel.settle()

    def _change(self, name, what):
        runs, due = self.runs[name], self.channel.now - 31
        if name in self.paused or what == "pause":
            self.paused ^= {name}
        elif what == "clear" and runs[-1][0].state == "failed":
            runs[-1] = cleared(runs[-1])
        elif what == "fail":
            rerun = not runs[-1][0].finished
            runs.append(bad(runs.pop()[0].due, try_number=2) if rerun else bad(due))
            self.news[name] += 1
            if self.random.random() < 0.5:
                self.channel.service.receive_callback(callback(runs[-1], dag_id=name, try_number=1 + rerun))
        else:
            runs.append(good(due) if runs[-1][0].finished else fixed(runs.pop()))


def subjects_in(text):
    found = set(re.findall(r"dag\d\d|broken\.py|hung|hourly|is silent|Too few workers|blind|revenue", text))
    return {
        {"is silent": "scheduler", "Too few workers": "workers", "blind": "airflow", "revenue": "shop / revenue"}.get(
            each, each
        )
        for each in found
    }


def open_in_chat(channel):
    still_open = set()
    for root in channel.roots:
        lines = [line for line in root.text.splitlines() if not re.match("[✅⚪⏸🔁]|Was:", line)]
        lead_is_open = root.text[0] in "🔴🟠🟡" and "Was:" not in root.text
        still_open |= subjects_in("\n".join(line for line in lines if lead_is_open or line.startswith("🔴")))
    return still_open


def cleared_in_chat(channel):
    """While a failed run is repeated, the failure before it keeps its DAG on the list."""
    kept = [post for post in channel.chat.posts() if not post.root or post.text.startswith("With the same error")]
    return subjects_in(" ".join(line for post in kept for line in post.text.splitlines() if line[0] == "🔁"))


@pytest.fixture(scope="module")
def store():
    with VictoriaMetrics() as server:
        yield server


def firing_by_step(store, job, scrapes):
    """Real rules on a real engine. The scrapes are laid out in the recent past."""
    start = int(time.time()) // 600 * 600 - 600 * (len(scrapes) + 10)
    lines = [
        f"{line} {(start + 600 * step) * 1000}"
        for step, text in enumerate(scrapes)
        for line in text.splitlines()
        if line[0] != "#"
    ]
    url = f"{store.url}/api/v1/import/prometheus?extra_label=job={job}"
    requests.post(url, data="\n".join(lines).encode(), timeout=60).raise_for_status()
    count = f'sum(count_over_time({{job="{job}"}}[2d]) keep_metric_names)'
    wait_for(
        lambda: store.flush() or [each["value"][1] for each in store.query(count)] == [str(len(lines))], "the import"
    )

    firing = [set() for _ in scrapes]
    span = {"start": start, "end": start + 600 * (len(scrapes) - 1), "step": 600, "max_lookback": "1m", "nocache": 1}
    for rule in rule_set(job).rules():
        if rule.name in {kind.rule for kind in KINDS.values()}:
            answer = requests.post(f"{store.url}/api/v1/query_range", data=span | {"query": rule.query}, timeout=60)
            for series in answer.json()["data"]["result"]:
                for at, _ in series["values"]:
                    firing[int(at - start) // 600].add(
                        tuple(map(series["metric"].get, ("kind", "subject", "severity")))
                    )
    return firing


@pytest.mark.parametrize("seed", range(8))
def test_status_gauges_rules_and_chat_agree_and_each_page_is_told_once(new_channel, store, seed):
    channel, night = new_channel, Night(seed, new_channel)
    notified = defaultdict(list)

    def note_mentions(body):
        if "ts" not in body and "<@" in body["text"]:
            for subject in subjects_in(body["text"]):
                notified[subject].append(channel.now)

    channel.chat.intercept = note_mentions
    scrapes, alerts, last_listed, paged_since, first_fault = [], [], {}, {}, {}
    night.show()
    for _ in range(STEPS):
        night.go_on()
        night.show()
        snapshot, now = evaluate(**channel.readings), channel.now
        problems = status_json(snapshot)["problems"]
        if problems is None:
            problems = [{"kind": "blind", "subject": "airflow", "severity": "page", "cause": None}]
        roots = {(each["kind"], each["subject"], each["severity"]) for each in problems if each["cause"] is None}
        gauges = Gauges(Exposition().render(snapshot, channel.service.samples()))
        assert set(gauges.by("problem", "kind", "subject", "severity")) == roots
        scrapes.append(
            "\n".join(line for line in gauges.text.splitlines() if re.match("airflow_oncall_(problem|source_up)", line))
        )
        urgency = {"page": "critical", "notice": "warning"}
        alerts.append({(kind, subject, urgency[severity]) for kind, subject, severity in roots if severity != "info"})

        # Blindness freezes what is known.
        frozen = (
            {subject for subject, at in last_listed.items() if now - at < CALM} if "airflow" in night.broken else set()
        )
        pages = {subject for _, subject, severity in roots if severity == "page"}
        for subject in pages:
            gone_for_long = now - last_listed.get(subject, 0) >= CALM
            if gone_for_long and first_fault.get(subject, (0, 0))[1] != night.news[subject]:
                first_fault[subject] = now, night.news[subject]
        paged_since = {subject: paged_since.get(subject, now) for subject in pages}
        last_listed |= dict.fromkeys(frozen | {each["subject"] for each in problems if each["severity"] != "info"}, now)
        if "chat" in night.broken:
            continue
        for subject, since in paged_since.items():
            told = [at for at in notified[subject] if at >= first_fault[subject][0]]
            assert told or now - since < NAMED_WITHIN, f"{subject} has woken nobody"
        told_of = {subject for _, subject, severity in roots if severity != "info"}
        symptoms = subjects_in(" ".join(reply.text for reply in channel.replies if reply.text.startswith("Held up")))
        assert told_of <= open_in_chat(channel) | symptoms | cleared_in_chat(channel)
        assert open_in_chat(channel) <= {subject for subject, at in last_listed.items() if now - at < CALM}

    night.recover()
    for _ in range(3):
        night.show()
        channel.now += CALM
    assert open_in_chat(channel) == set()
    assert sum(map(len, notified.values())) > 10
    assert {subject: len(times) for subject, times in notified.items() if len(times) > night.news[subject]} == {}
    assert firing_by_step(store, f"night-{seed}", scrapes) == alerts
