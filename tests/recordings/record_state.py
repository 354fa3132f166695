"""Writes `state-0.2.0` into the folder that is given. It runs only in a checkout of that release; see README.md."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support import upgrade_morning as morning
from tests.support.announcements import TRACEBACK, Channel, callback, metrics
from tests.support.chat_mocks import MockSlack
from tests.support.servers import Postgres, program
from tests.support.teams import ack, silence

REFUSED = 'psycopg2.OperationalError: connection to server at "dwh.example.org", port 5432 failed: too many clients'


def send_traceback(channel, dag_id, error):
    traceback = TRACEBACK.rpartition("\n")[0] + "\n" + error
    channel.service.receive_callback(callback(morning.failed_run(dag_id), dag_id=dag_id, traceback=traceback))


def play_minute(channel, minute):
    channel.now = morning.at(minute)
    if minute == 13:
        ack(channel, "taken")
        channel.chat.say(next(root.id for root in channel.roots if "snoozed" in root.text), "snooze 1h")
        silence(channel, 3 * 3600, owner="team-b")
    elif minute == 26:
        send_traceback(channel, "orders", "ValueError: row 17 has no currency")
        send_traceback(channel, "load_a", REFUSED)
        send_traceback(channel, "load_b", REFUSED)
    elif minute == 38:
        channel.chat.stop()
    for poller in channel.service.pollers if minute < 38 else ():
        poller.poll()
    channel.read("freshness", metrics(["shop/revenue"] * (minute >= morning.METRIC_IS_LATE_AT)))
    channel.load(*morning.dags_at(minute))
    if minute < morning.STOPS_AT:
        channel.settle()
    else:
        assert channel.service.step(), "the last reply should wait for its traceback"


def play(folder, **sections):
    """Returns what the chat shows at the end."""
    with MockSlack() as chat:
        channel = Channel(folder, chat)
        chat.clock = lambda: channel.now
        channel.rota.write_text(morning.ROTA)
        channel.now, channel.sections = morning.at(0), morning.SECTIONS | sections
        channel.close()
        shutil.rmtree(folder / "state", ignore_errors=True)
        channel.service = channel.another_service()
        for minute in range(morning.STOPS_AT + 1):
            play_minute(channel, minute)
        channel.close()
        return [
            {"id": post.id, "root": post.root, "text": post.text, "mentioned": sorted(post.alerted)}
            for post in chat.posts()
        ]


def record(target):
    with tempfile.TemporaryDirectory() as folder:
        posts = play(Path(folder))
        shutil.copytree(Path(folder) / "state", target, ignore=shutil.ignore_patterns("*.lock"))
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        url = postgres.create_database()
        # One list of posts serves both recordings. Only the order of the lines in a storm's message may differ.
        for theirs, ours in zip(play(Path(folder), state_url=url), posts, strict=True):
            assert (theirs["id"], sorted(theirs["text"].splitlines())) == (
                ours["id"],
                sorted(ours["text"].splitlines()),
            )
        dump = subprocess.check_output([program("pg_dump", "postgresql"), "--no-owner", url], text=True)
    # Newer releases of pg_dump write two commands that older releases of psql do not know.
    lines = [line for line in dump.splitlines() if not line.startswith(("\\restrict", "\\unrestrict"))]
    (target / "postgresql.sql").write_text("\n".join(lines))
    (target / "posts.json").write_text(json.dumps(posts, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
