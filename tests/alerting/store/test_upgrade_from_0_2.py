"""The state that 0.2.0 wrote opens whole and carries on. Only the chat, the gauges and the commands are looked at."""

import json
import re
import shutil
from functools import partial

import pytest
from typer.testing import CliRunner

from airflow_oncall.cli import app
from alerting.store.store import StateStore
from tests.support import upgrade_morning as morning
from tests.support.announcements import DUTY, TRACEBACK, Channel, callback, metrics
from tests.support.chat_posts import Post, View
from tests.support.recordings import FOLDER
from tests.support.servers import psql
from tests.support.upgrade_morning import BACKUP, FAILS_AT, STORM, WAITS_FOR

RELEASED = FOLDER / "state-0.2.0"
POSTS = json.loads((RELEASED / "posts.json").read_text())
SUBJECTS = {*FAILS_AT, *WAITS_FOR, "revenue"}
LATE_TRACEBACK = TRACEBACK.rpartition("\n")[0] + "\nKeyError: 'customer_id'"


class Upgraded(Channel):
    """Today's service, started on the recorded state a few seconds after 0.2.0 stopped."""

    def __init__(self, folder, chat, **sections):
        for post in POSTS:
            chat.restore(Post(post["id"], post["root"], View(post["text"]), set(), chat.CHANNEL))
        super().__init__(folder, chat)
        chat.clock = lambda: self.now
        self.rota.write_text(morning.ROTA)
        self.now, self.sections, self._posts_seen = morning.at(39.2), morning.SECTIONS | sections, len(POSTS)
        self.restart()
        self.service.receive_callback(
            callback(morning.failed_run("waiting"), dag_id="waiting", traceback=LATE_TRACEBACK)
        )

    def pages_at(self, minute, late=("shop/revenue",), **fixed_at):
        """Refreshes at that minute. Returns, for each person who was mentioned, the subjects that were named."""
        self.now = morning.at(minute)
        self.read("freshness", metrics(late))
        self.show(*morning.dags_at(minute, **fixed_at), after=0)
        new, self._posts_seen = self.chat.posts()[self._posts_seen :], len(self.chat.posts())
        pages = {}
        for post in new:
            for who in post.alerted:
                pages.setdefault(who, []).extend(SUBJECTS & set(re.findall(r"\w+", post.text)))
        return {who: sorted(subjects) for who, subjects in pages.items()}

    def thread(self, words):
        """The texts of the one thread whose first line has these words."""
        (root,) = (root for root in self.roots if words in root.text.splitlines()[0])
        return [root.text, *(reply.text for reply in self.replies if reply.root == root.id)]


@pytest.fixture(params=["state_dir", "state_url"])
def upgraded(request, tmp_path, chat, monkeypatch):
    sections = {}
    if request.param == "state_dir":
        shutil.copytree(RELEASED, tmp_path / "state")
    else:
        sections["state_url"] = request.getfixturevalue("postgres").create_database()
        psql(sections["state_url"], (RELEASED / "postgresql.sql").read_text())
    channel = Upgraded(tmp_path, chat, **sections)
    (tmp_path / "airflow-oncall.yaml").write_text(json.dumps(channel.sections))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "160")
    monkeypatch.setattr("airflow_oncall.wiring.StateStore", partial(StateStore, clock=lambda: channel.now))
    monkeypatch.setattr("airflow_oncall.commands.served_state.set_up_logging", lambda *_: None)
    assert channel.pages_at(39.2) == {DUTY: ["unsent", "waiting"]}, "only the pages that 0.2.0 still owed"
    yield channel
    channel.close()


def cli(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_what_was_undelivered_arrives_and_the_upgrade_itself_posts_nothing(upgraded):
    assert upgraded.pages_at(40) == {}
    assert upgraded.mentions == [DUTY, DUTY]
    assert LATE_TRACEBACK in upgraded.thread("waiting failed")[1]
    new_posts = upgraded.thread("unsent failed") + upgraded.thread("waiting failed")
    assert sorted(post.text for post in upgraded.chat.posts()[len(POSTS) :]) == sorted(new_posts)
    assert len(new_posts) == 4


def test_each_timer_runs_on_from_where_it_was(upgraded):
    # The backup is paged 15 minutes after the page, and has already been paged for `escalated`.
    assert upgraded.pages_at(40.5) == {}
    assert upgraded.pages_at(42) == {BACKUP: ["load_a", "load_b", "orders"]}
    assert upgraded.pages_at(48) == {BACKUP: STORM}
    assert upgraded.pages_at(55) == {BACKUP: ["unsent", "waiting"]}
    # The snooze ends at minute 73, the route's hours begin at minute 120, and the silence ends at minute 193.
    assert upgraded.pages_at(72) == {}
    assert upgraded.pages_at(74) == {DUTY: ["snoozed"]}
    cli("ack", "snoozed", "--by", "duty-a")
    assert upgraded.pages_at(119) == {}
    assert upgraded.pages_at(121) == {DUTY: ["report_daily"]}
    cli("ack", "report_daily", "--by", "duty-a")
    assert upgraded.pages_at(192) == {}
    assert upgraded.pages_at(194) == {DUTY: ["legacy"]}


def test_acknowledgements_and_silences_still_hold(upgraded):
    assert list(upgraded.gauges("problem_acknowledged")) == [("failing", "taken", "duty-a")]
    assert {"legacy", "snoozed"} <= {subject for _, subject, _ in upgraded.gauges("problem_silenced")}
    listed = cli("silence", "list")
    assert all(words in listed for words in ("team-b", "13:13", "a migration", "snoozed", "11:13"))
    assert "payments" not in " ".join(post.text for post in upgraded.chat.posts())
    assert "Nobody has it now" in cli("unack", "taken", "--by", "duty-a")


def test_the_history_is_whole(upgraded):
    incidents = {each["subject"]: each for each in json.loads(cli("incidents", "--json"))["incidents"]}
    assert {*FAILS_AT} - {"load_b"} <= set(incidents)
    assert incidents["history"]["seconds_to_recover"] == pytest.approx(120, abs=10)
    assert incidents["taken"]["acknowledged_by"] == "duty-a"
    assert [page["escalation"] for page in incidents["escalated"]["pages"]] == [False, True]
    assert incidents["orders"]["held_up"] == ["sales"]


def test_the_old_threads_carry_on_to_their_recovery(upgraded):
    threads = len(upgraded.roots)
    fixed_at = dict.fromkeys(("orders", "load_a", "storm0"), 40)
    assert upgraded.pages_at(40, **fixed_at) == {}
    assert not upgraded.thread("orders has recovered")[0].startswith("✅"), "sales is still failing"
    assert not upgraded.thread("load_a has recovered")[0].startswith("✅"), "load_b is still failing"
    assert not upgraded.thread("ingest has recovered")[0].startswith("✅"), "mart is still to be cleared"

    everything = dict.fromkeys(SUBJECTS - {"history", "ingest"}, 40.5) | fixed_at
    for minute in (40.5, 45, 80, 200):
        assert upgraded.pages_at(minute, late=(), **everything) == {}
    assert [root.text[0] for root in upgraded.roots] == ["✅"] * threads
