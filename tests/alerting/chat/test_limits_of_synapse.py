"""Listening on a real Synapse with its default rate limits."""

import pytest

from alerting.chat.client import RateLimited
from alerting.chat.listeners import listeners_for
from alerting.chat.listeners.listener import OpenThread
from alerting.chat.markup import parse
from alerting.chat.settings import ChatSettings
from tests.support.chat_outbox import client_for
from tests.support.synapse import Synapse


def test_polling_fifty_threads_uses_none_of_the_burst_and_goes_on_once_that_is_spent():
    with Synapse(rate_limited=True) as synapse:
        client = client_for(synapse)
        [listener] = listeners_for([ChatSettings(**synapse.settings())])
        root = client.post(parse("failed"), "root")
        roots = [root, *(f"$older-{number}" for number in range(49))]
        threads = [OpenThread(each, client.destination, [each]) for each in roots]
        cursors = {}

        def poll():
            batches = list(listener.poll(threads, cursors))
            for batch in batches:
                cursors.update(batch.cursors)
            return [(heard.thread, heard.command.verb) for batch in batches for heard in batch.commands]

        assert [poll() for _ in range(20)] == [[]] * 20
        for number in range(client.pace.burst - 1):
            client.post(parse("more"), f"within-{number}")
        with pytest.raises(RateLimited):
            [client.post(parse("more"), f"beyond-{number}") for number in range(100)]
        synapse.say(root, "ack")
        assert poll() == [(root, "ack")]
