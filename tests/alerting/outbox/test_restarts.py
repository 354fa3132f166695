"""A sender's process is stopped at the worst moment: the chat has a message, and the outbox does not know."""

import json
import signal

import pytest

from alerting.chat.client import RateLimited
from alerting.chat.markup import parse
from tests.support.chat_mocks import MockSlack
from tests.support.chat_outbox import Outbox, client_for
from tests.support.cli import Forked
from tests.support.servers import wait_for
from tests.support.synapse import Synapse

KEYS = ["root", *(f"reply {number}" for number in range(7))]


@pytest.fixture(scope="module")
def synapse():
    with Synapse(rate_limited=True) as server:
        yield server


def filled_outbox(folder, chat):
    outbox = Outbox(folder, chat)
    for key in KEYS:
        outbox.post(key, thread="root")
    return outbox


def interrupt(folder, chat, signal_number, after_messages):
    """The sender lingers after that many messages: for good if it is to be killed, else for a second."""
    linger = 60 if signal_number == signal.SIGKILL else 1
    arguments = [folder, json.dumps(chat.settings()), str(after_messages), str(linger)]
    output, errors = folder / "output.txt", folder / "errors.txt"
    for file in (output, errors):
        file.write_text("")
    process = Forked(arguments, folder, (output, errors), module="tests.support.chat_outbox")
    wait_for(lambda: process.poll() is not None or output.read_text(), "the sender to linger")
    process.send_signal(signal_number)
    process.wait(60)
    assert output.read_text() == "lingering\n", errors.read_text()


def assert_one_thread(posts):
    assert [post.root for post in posts] == [None] + [posts[0].id] * (len(posts) - 1)


def test_kills_and_an_outage_lose_and_repeat_nothing_on_synapse(tmp_path, synapse):
    outbox = filled_outbox(tmp_path, synapse)
    for after_messages in (1, 2, 3):
        interrupt(tmp_path, synapse, signal.SIGKILL, after_messages)
    synapse.stop()
    outbox.deliver()
    assert outbox.gauges()["chat_up"] == 0
    synapse.start()
    outbox.deliver()
    assert [post.text for post in synapse.posts()] == KEYS
    assert_one_thread(synapse.posts())


def test_synapse_says_how_long_to_wait_when_it_is_flooded(synapse):
    synapse.new_room()
    client = client_for(synapse)
    with pytest.raises(RateLimited) as raised:
        [client.post(parse("x"), f"flood-{number}") for number in range(100)]
    assert 0 < raised.value.retry_after <= 5


def test_a_kill_repeats_only_the_message_under_way_on_slack(tmp_path):
    with MockSlack() as chat:
        outbox = filled_outbox(tmp_path, chat)
        for _ in range(2):
            interrupt(tmp_path, chat, signal.SIGKILL, after_messages=3)
        outbox.deliver()
        assert [post.text for post in chat.posts()] == KEYS[:3] + KEYS[2:5] + KEYS[4:]
        assert_one_thread(chat.posts())


def test_sigterm_lets_the_message_under_way_be_recorded(tmp_path):
    with MockSlack() as chat:
        outbox = filled_outbox(tmp_path, chat)
        interrupt(tmp_path, chat, signal.SIGTERM, after_messages=2)
        outbox.deliver()
        assert [post.text for post in chat.posts()] == KEYS
