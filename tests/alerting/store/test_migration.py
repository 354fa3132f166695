"""A state folder that 0.1.0 wrote, with the messages that its chat had by then."""

import json
import shutil

import pytest

from exporter.settings import HOUR, MINUTE
from tests.support.announcements import DUTY, TRACEBACK, Channel, bad, dag, fixed, good
from tests.support.chat_posts import Post, View
from tests.support.facts import NOW
from tests.support.recordings import FOLDER

RELEASED = FOLDER / "state-0.1.0"
GOOD, BAD = good(), bad()
LATER = {"dag011": bad(NOW + 5 * HOUR), "unsent": bad(NOW + 5.1 * HOUR), "waiting": bad(NOW + 5.2 * HOUR)}
STORM = [f"dag{number:03}" for number in range(12)]


def dags(*recovered):
    runs = {name: [BAD] for name in ("etl", *STORM)} | {
        name: [BAD] * (name in STORM) + [run] for name, run in LATER.items()
    }
    return [dag(GOOD, *(map(fixed, each) if name in recovered else each), dag_id=name) for name, each in runs.items()]


@pytest.fixture
def upgraded(tmp_path, chat):
    shutil.copytree(RELEASED, tmp_path / "state")
    for post in json.loads((RELEASED / "posts.json").read_text()):
        chat.restore(Post(post["id"], post["root"], View(post["text"]), set(), chat.CHANNEL))
    channel = Channel(tmp_path, chat)
    channel.now = NOW + 18_790
    channel.show(*dags(), scheduler_heartbeat=NOW)
    yield channel
    channel.close()


def thread_of(channel, words):
    (root,) = (root for root in channel.roots if words in root.text.splitlines()[0])
    return [root.text, *(reply.text for reply in channel.replies if reply.root == root.id)]


def test_what_waited_is_delivered_and_nothing_is_told_again(upgraded):
    assert (len(upgraded.chat.posts()), upgraded.mentions) == (7 + 4, [DUTY, DUTY])
    assert thread_of(upgraded, "unsent failed")[1].startswith(f"@{DUTY}: unsent failed at validate")
    assert TRACEBACK in thread_of(upgraded, "waiting failed")[1]


def test_its_threads_and_its_storm_carry_on_to_their_recovery(upgraded):
    upgraded.show(*dags("etl", "dag000", "dag011"), after=MINUTE)
    assert thread_of(upgraded, "etl has recovered")[-1].startswith("✅ etl has recovered: run ")
    assert thread_of(upgraded, "dag011 has recovered")[-1].startswith("✅ dag011 has recovered")
    assert thread_of(upgraded, "The scheduler is back")[1:] == ["✅ The scheduler is back."]
    (storm,) = thread_of(upgraded, "Many problems at once: 12")
    assert storm.endswith("✅ Resolved (2): dag000, dag011")

    upgraded.show(*dags("etl", *STORM))
    assert "✅ Resolved (12)" in thread_of(upgraded, "Many problems at once: 12")[0]
    assert (len(upgraded.roots), upgraded.mentions) == (5 + 2, [DUTY, DUTY])


def test_a_thread_remembers_which_run_it_told_of(upgraded):
    cleared_and_failed = dag(GOOD, (BAD[0], bad(try_number=2)[1]))
    upgraded.show(cleared_and_failed, *dags()[1:], scheduler_heartbeat=NOW)
    assert thread_of(upgraded, "etl failed")[-1].startswith(f"@{DUTY}: cleared, and failed again")
