"""Seeded nights in a small graph of two teams, with fixes that fail, answers, silences and restarts."""

import random
import re
from collections import Counter, defaultdict

import pytest
from sqlalchemy import select

from alerting.dispatch.taking import incidents_to_take
from alerting.incidents.commands import acknowledge
from alerting.store.records import editing
from alerting.store.tables import EventRow, IncidentRow, ThreadRow
from exporter.errors import OncallError
from exporter.evaluate import evaluate
from exporter.model.edges import Sensor
from exporter.settings import HOUR, MINUTE
from tests.support.announcements import DUTY, dag
from tests.support.dependencies import SENSOR
from tests.support.facts import NOW, run, structure, task
from tests.support.teams import ack, rota_file, silence

STEPS, STEP = 50, 2 * MINUTE
NAMED_WITHIN = 5 * MINUTE
THEIRS = "U0456"
WAITS_FOR = {
    "a_orders": (),
    "a_users": (),
    "b_ads": (),
    "a_sales": ("a_orders",),
    "b_funnel": ("a_orders", "a_users"),
    "b_margin": ("a_sales", "b_ads"),
}
NAMES = re.compile("|".join(WAITS_FOR))


class Pipeline:
    """One run of one DAG: its sensors, and then `work`."""

    def __init__(self, name):
        self.name = name
        self.run = run("running", NOW - MINUTE)
        self.tasks = {each: task(each, "running", NOW - MINUTE, operator=SENSOR) for each in WAITS_FOR[name]}
        self.tasks["work"] = task("work", "none")

    def clear(self, now):
        self.run = self.run._replace(state="running", started=now, ended=None, clears=self.run.clears + 1)
        for name, each in self.tasks.items():
            if each.state != "success":
                state = "none" if name == "work" else "running"
                self.tasks[name] = task(name, state, now, operator=each.operator, try_number=each.try_number + 1)

    def go_on(self, now, upstream, *, fails):
        """True if a task of its own has failed."""
        waiting = [name for name in WAITS_FOR[self.name] if self.tasks[name].state == "running"]
        for name in waiting:
            if upstream[name].run.state == "success" or (upstream[name].run.state == "failed" and fails):
                self._end(name, upstream[name].run.state, now)
        sensors = {self.tasks[name].state for name in WAITS_FOR[self.name]}
        if "running" in sensors:
            return False
        self._end("work", "upstream_failed" if "failed" in sensors else "failed" if fails else "success", now)
        self.run = self.run._replace(state="success" if self.tasks["work"].state == "success" else "failed", ended=now)
        return self.tasks["work"].state == "failed"

    def facts(self):
        sensors = WAITS_FOR[self.name]
        edges = structure(
            {"work": ()} | dict.fromkeys(sensors, ("work",)), sensors=tuple(map(Sensor, sensors, sensors))
        )
        return dag((self.run, self.tasks.values()), dag_id=self.name, structure=edges)

    def _end(self, name, state, now):
        was = self.tasks[name]
        self.tasks[name] = task(name, state, was.started or now, now, operator=was.operator, try_number=was.try_number)


class Night:
    """`reasons` counts for each DAG what may earn it a mention."""

    def __init__(self, seed, channel):
        self.random, self.channel = random.Random(seed), channel
        self.dags = {name: Pipeline(name) for name in WAITS_FOR}
        self.reasons, self.failed_at = Counter(), {}

    def go_on(self, *, calm=False):
        chance, channel = self.random.random, self.channel
        channel.now += STEP
        for name, each in self.dags.items():
            if each.run.state == "failed" and (calm or chance() < 0.15):
                each.clear(channel.now)
            elif not each.run.finished and (calm or chance() < 0.5):
                fails = not calm and chance() < 0.75
                if each.go_on(channel.now, self.dags, fails=fails):
                    self.reasons[name] += 1
                    self.failed_at[name] = channel.now
        if not calm and chance() < 0.25:
            self._answer(self.random.choice(list(self.dags)))
        if chance() < 0.05:
            channel.restart()
        channel.show(*(each.facts() for each in self.dags.values()), after=0)

    def _answer(self, name):
        channel, how = self.channel, self.random.choice(["ack", "snooze", "silence"])
        seconds = self.random.choice([5, 15]) * MINUTE
        try:
            if how == "ack":
                return ack(channel, name)
            if how == "silence":
                silence(channel, seconds, downstream=True, dag=name)
            else:
                with channel.service.store.transaction() as state, editing(state) as records:
                    incidents = incidents_to_take(records.ledger, records.threads, name)
                    acknowledge(records.ledger, incidents, "duty-a", channel.now + seconds)
            self.reasons[name] += 1
        except OncallError:
            # It has no incident, or is a symptom.
            pass


@pytest.mark.parametrize("seed", range(3))
def test_each_fault_wakes_its_own_team_and_every_thread_ends_true(channel, seed, caplog):
    theirs = channel.chat.add_channel()
    team = {"match": {"dag": "b_*"}, "chat": {"channel": theirs}, "rota": rota_file(channel, "b", fallback=THEIRS)}
    channel.sections = {"routes": [team]}
    channel.restart()
    night, seen, mentioned, unanswered_since = Night(seed, channel), set(), defaultdict(list), {}

    def posts():
        return [*channel.chat.posts(), *channel.chat.posts(theirs)]

    for step in range(STEPS + 8):
        night.go_on(calm=step >= STEPS)
        problems = evaluate(**channel.readings).problems
        answers = channel.service.answers.to(problems, channel.now)
        pages = {each.subject: answers[each.id] for each in problems if each.severity == "page" and not each.cause}
        for post in (post for post in posts() if (post.id, post.text) not in seen):
            seen.add((post.id, post.text))
            if post.alerted and not post.edits:
                for name in set(NAMES.findall(post.text)):
                    assert post.alerted == {THEIRS if name[0] == "b" else DUTY}
                    assert name not in pages or not (pages[name].silence or pages[name].acknowledged_by)
                    mentioned[name].append(channel.now)
            if recovered := re.match(r"✅ (\w+) has recovered", post.text):
                assert night.dags[recovered[1]].run.state == "success"
            if recovered := re.match(r"✅ All that (\w+) held up", post.text):
                assert not [each for each in problems if each.subject == recovered[1] and each.holds_up]

        waiting = (name for name, answer in pages.items() if not (answer.silence or answer.acknowledged_by))
        unanswered_since = {name: unanswered_since.get(name, channel.now) for name in waiting}
        for name, since in unanswered_since.items():
            told = any(at >= night.failed_at.get(name, 0) for at in mentioned[name])
            assert told or channel.now - max(since, night.failed_at.get(name, 0)) < NAMED_WITHIN, f"{name} woke nobody"

    for _ in range(2):
        channel.show(*(each.facts() for each in night.dags.values()), after=HOUR)
    assert sum(map(len, mentioned.values())) >= 3
    assert {name: times for name, times in mentioned.items() if len(times) > night.reasons[name]} == {}
    assert [post.text for post in posts() if not post.root and post.text[0] not in "✅⚪"] == []
    assert [record.message for record in caplog.records if record.levelname == "ERROR"] == []
    with channel.service.store.reading() as state:
        assert None not in [*state.session.scalars(select(ThreadRow.closed).union(select(IncidentRow.closed)))]
        statuses = defaultdict(lambda: "open")
        for event in state.session.scalars(select(EventRow).filter_by(type="status").order_by(EventRow.id)):
            assert statuses[event.incident_id] != event.data["status"]
            statuses[event.incident_id] = event.data["status"]
        assert all(state.session.get(IncidentRow, key).status == status for key, status in statuses.items())
