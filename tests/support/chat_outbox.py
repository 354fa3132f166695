"""A state file and a sender for a test's chat. As a program, a sender that a test can kill."""

import json
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from alerting.chat import connect
from alerting.chat.settings import ChatSettings
from alerting.outbox.queue import ChannelRoutes
from alerting.outbox.sender import Sender, delivery_samples
from alerting.store.backend import StateError
from alerting.store.store import StateStore


def client_for(chat, **changes):
    return connect(ChatSettings(**chat.settings() | changes))


def mention(chat):
    return f'<mention who="{chat.DUTY}">duty-a</mention>'


class Outbox:
    """Its clock stands still until the test moves `now`."""

    def __init__(self, folder, chat, **changes):
        self.now = 1_800_000_000.0
        self.path = folder / "state.sqlite"
        self.store = StateStore(folder, lambda: self.now)
        self.use(chat, **changes)

    def use(self, chat, **changes):
        """As after a restart."""
        self.sender = Sender(self.store, client_for(chat, **changes), ChannelRoutes(), lambda: self.now)

    def post(self, key, message=None, thread=None):
        with self.store.transaction() as state:
            state.post(key, message or key, thread)

    def edit(self, key, message):
        with self.store.transaction() as state:
            state.edit(key, message)

    def deliver(self, passes=1, after=60):
        for _ in range(passes):
            self.now += after
            with suppress(StateError):
                self.store.lead()
                self.sender.deliver_due()
        self.store.resign()

    def gauges(self):
        usable = self.store.error is None
        samples = delivery_samples([self.sender], self.now, state_readable=usable)
        gauges = (sample for sample in samples if sample.metric.type == "gauge")
        return {sample.metric.short_name: sample.value for sample in gauges} | {"state_up": usable}


def _deliver_until_stopped(folder, settings, after_messages, linger):
    """Once the chat has that many messages, says so and lingers before the outbox can record that."""
    client = connect(ChatSettings(**json.loads(settings)))
    post, posted, stopping = client.post, [], threading.Event()

    def post_and_linger(*arguments):
        posted.append(post(*arguments))
        if len(posted) == int(after_messages):
            print("lingering", flush=True)
            time.sleep(float(linger))
        return posted[-1]

    client.post = post_and_linger
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    store = StateStore(Path(folder))
    assert store.lead()
    sender = Sender(store, client, ChannelRoutes())
    sender.start()
    stopping.wait(120)
    sender.stop()
    sender.join()


if __name__ == "__main__":
    _deliver_until_stopped(*sys.argv[1:])
