"""A night on which `ingest` fails, `mart` gives up on it and `board` gives up on `mart`, with `actions` set."""

import json
import re

from tests.support.announcements import Channel
from tests.support.dependencies import at, loaded, mart, ran, source, timed_out
from tests.support.facts import task


def run_id(hour, day=0):
    return loaded(at(hour, day=day))[0].run_id


INGEST, MART, BOARD = ("ingest", run_id(1)), ("mart", run_id(2)), ("board", run_id(3))
OLD_INGEST = "ingest", run_id(1, day=-3)


def failed_extract(due, **fields):
    """Two of the three instances of `extract` fail."""
    extract = task("extract", "failed", due, due + 1200, instances=3, failed=2, map_index=0)
    return ran(due, extract, task("load", "upstream_failed", None, due + 1200), **fields)


def board(*today, **fields):
    return mart(*today, dag_id="board", hour=3, after=("mart", ("build",)), passes=(2, 11), **fields)


def cascade():
    ingest = source(failed_extract(at(1)), failed_extract(at(1, day=-3)))
    return ingest, mart(timed_out(at(2))), board(timed_out(at(3)))


class Cascade(Channel):
    """duty-a is on the rota. The chat's `BYSTANDER` is in the channel, and on no rota."""

    def __init__(self, folder, chat, api, dags=None, **sections):
        super().__init__(folder, chat)
        self.api, self.now, chat.clock = api, at(0, 30), lambda: self.now
        self.sections = {"actions": api.settings()} | sections
        shifts = [{"from": "2020-01-01", "who": "duty-a"}]
        self.rota.write_text(json.dumps({"people": {"duty-a": chat.DUTY}, "shifts": shifts}))
        self.restart()
        self.show(source())
        self.poll()
        self.dags, self.now = dags or cascade(), at(4)
        api.load(*self.dags)
        self.show(*self.dags)

    def poll(self):
        for poller in self.service.pollers:
            poller.poll()

    def work(self, after=5):
        """One round of the service. Returns the new replies."""
        before = len(self.replies)
        self.now += after
        self.settle()
        if self.service.clearing:
            self.service.clearing.work()
        self.deliver()
        return [post.text for post in self.replies[before:]]

    def say(self, text, by=None, thread=0):
        """Returns the answer."""
        self.settle()
        before = len(self.replies)
        self.chat.say(self.roots[thread].id, text, by)
        self.poll()
        self.poll()
        self.work()
        return "\n".join(post.text for post in self.replies[before:])

    def code(self, command="clear"):
        return re.search(r"confirm (\d+)", self.say(command))[1]

    def confirm(self, command="clear"):
        return self.say(f"confirm {self.code(command)}")

    def finish(self, run, failing=None):
        self.api.finish(*run, failing)
        return self.work()

    @property
    def progress(self):
        return [post.text for post in self.replies if "confirmed by" in post.text][-1]
