"""What every listener must do: Matrix on a real Synapse, the others on mocks."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from uuid import uuid4

import pytest

from airflow_oncall.doctor.channel import check_chat_commands
from alerting.chat.client import ChatError
from alerting.chat.listeners import listeners_for, matrix
from alerting.chat.listeners.listener import POLL_INTERVAL, OpenThread
from alerting.chat.markup import parse
from alerting.chat.settings import ChatSettings
from alerting.settings import RouteChat
from tests.support.chat_mocks import MOCKS, MockMattermost, MockSlack, MockTelegram
from tests.support.chat_outbox import client_for
from tests.support.servers import wait_for


class Ear:
    """Holds what the service would store."""

    def __init__(self, chat, *more_channels):
        self.chat, self.channels = chat, [chat.settings()["channel"], *more_channels]
        self.threads, self.cursors, self.commands = [], {}, []
        self.restart()
        self.hear(polls=1)

    def restart(self):
        [self.listener] = listeners_for(ChatSettings(**self.chat.settings(channel)) for channel in self.channels)

    def open(self, key="t", channel=None, text="failed"):
        client = client_for(self.chat, channel=channel or self.channels[0])
        root = client.post(parse(text), str(uuid4()))
        self.threads.append(OpenThread(key, client.destination, [root, client.post(parse(text), str(uuid4()), root)]))
        return self.threads[-1].message_ids

    def hear(self, polls=3):
        before = len(self.commands)
        for _ in range(polls):
            for batch in self.listener.poll(self.threads, dict(self.cursors)):
                self.commands += batch.commands
                self.cursors |= json.loads(json.dumps(batch.cursors))
        return [f"{heard.thread} {heard.command.verb}" for heard in self.commands[before:]]

    def obstacles(self):
        return " ".join(self.listener.obstacles(client_for(self.chat).destination))


@pytest.fixture
def ear(chat):
    return Ear(chat)


def test_replies_and_eyes_are_heard_in_order_in_their_own_threads_and_once(chat, ear):
    (root, page), (other_root, other_page) = ear.open("a"), ear.open("b")
    chat.say(root, "Ack")
    chat.say(page, "snooze 2h")
    assert ear.hear() == ["a ack", "a snooze"]
    assert chat.DUTY.removeprefix("@") in ear.commands[0].author.handles
    assert ear.commands[1].command.seconds == 7200
    for message in (other_root, other_page):
        chat.react(message, by=chat.BYSTANDER)
        assert ear.hear() == ["b ack"]
    ear.restart()
    assert ear.hear() == []


def test_eyes_count_again_when_they_are_given_anew(chat, ear):
    root, _ = ear.open()
    chat.react(root)
    assert ear.hear() == ["t ack"]
    chat.take_back_reaction()
    assert ear.hear() == []
    chat.react(root)
    assert ear.hear() == ["t ack"]


def test_only_what_a_person_types_is_a_command(chat, ear):
    root, page = ear.open(text="ack")
    chat.say(root, "ack", by=chat.OTHER_BOT)
    chat.react(root, by=chat.OTHER_BOT)
    chat.react(root, by=chat.BOT)
    chat.react(page, emoji="👍")
    for quotation in ("```\nack\n```", "> ack"):
        chat.say(root, quotation)
    remark = chat.say(root, "is it the vendor?")
    chat.react(remark)
    chat.amend(remark, "ack")
    chat.say(root, "help")
    assert ear.hear() == ["t help"]


def test_a_command_given_while_we_were_down_counts_however_much_was_said_since(chat, ear, monkeypatch):
    monkeypatch.setattr(matrix, "PAGE", 2)
    chat.page_size = 2
    root, _ = ear.open()
    chat.say(root, "ack")
    for _ in range(5 if chat.settings()["kind"] == "matrix" else 120):
        chat.say(root, "still broken")
    chat.say(root, "unack")
    ear.restart()
    assert ear.hear(polls=1) == ["t ack", "t unack"]


@pytest.mark.parametrize("stored", [True, False])
def test_a_crash_just_before_or_after_a_batch_is_stored_leaves_one_command(chat, ear, stored):
    chat.say(ear.open()[0], "ack")
    batch = next(ear.listener.poll(ear.threads, ear.cursors))
    assert len(batch.commands) == 1
    ear.cursors |= batch.cursors if stored else {}
    ear.restart()
    assert ear.hear() == ([] if stored else ["t ack"])


def test_an_answer_to_a_message_that_was_not_yet_recorded_counts_once_it_is(chat, ear):
    chat.say(ear.open()[0], "ack")
    thread = ear.threads.pop()
    assert ear.hear() == []
    ear.restart()
    ear.threads.append(thread)
    assert ear.hear() == ["t ack"]


def test_channels_share_a_token_and_a_broken_one_holds_up_no_other(chat):
    other = chat.add_channel()
    ear = Ear(chat, other)
    for key, channel in (("a", None), ("b", other)):
        chat.say(ear.open(key, channel)[0], "ack")
    assert sorted(ear.hear()) == ["a ack", "b ack"]
    chat.set_in_channel(False)
    chat.say(ear.threads[1].message_ids[0], "unack")
    with suppress(ChatError):
        ear.hear()
    assert [heard.command.verb for heard in ear.commands[2:]] == ["unack"]


def test_a_deleted_root_holds_up_no_other(chat, ear):
    chat.delete(ear.open("a")[0])
    chat.say(ear.open("b")[0], "ack")
    assert ear.hear() == ["b ack"]


def test_looking_for_obstacles_finds_none_and_consumes_nothing(chat, ear):
    chat.say(ear.open()[0], "ack")
    assert (ear.obstacles(), ear.hear()) == ("", ["t ack"])


@pytest.mark.parametrize("kind", MOCKS)
def test_fifty_threads_in_five_channels_stay_within_the_limits_while_we_post(kind):
    with MOCKS[kind]() as chat:
        now = [chat.clock()]
        chat.clock = lambda: now[0]
        ear = Ear(chat, *(chat.add_channel() for _ in range(4)))
        threads = [ear.open(str(number), ear.channels[number % 5]) for number in range(50)]
        now[0] += 60
        chat.rate_limited = True
        client = client_for(chat)
        posts_per_poll = int(client.pace.per_minute / 60 * POLL_INTERVAL)

        def heard_within(seconds, posts_per_poll=0):
            heard = []
            for _ in range(int(seconds / POLL_INTERVAL)):
                heard += ear.hear(polls=1)
                for _ in range(posts_per_poll):
                    client.post(parse("a storm"), str(uuid4()))
                    now[0] += POLL_INTERVAL / posts_per_poll
                now[0] += 0 if posts_per_poll else POLL_INTERVAL
            return heard

        assert heard_within(90) == []
        chat.say(threads[49][1], "ack")
        assert heard_within(10) == ["49 ack"]
        for _, page in threads:
            chat.react(page)
        heard = heard_within(30, posts_per_poll) + heard_within(55)
        assert sorted(heard) == sorted(f"{number} ack" for number in range(50))
        assert chat.limited == 0


@pytest.mark.parametrize("mock", [MockSlack, MockMattermost])
def test_somebody_who_only_looks_into_an_open_channel_gives_no_command(mock):
    with mock() as chat:
        ear = Ear(chat)
        root, _ = ear.open()
        chat.set_member(chat.BYSTANDER, False)
        chat.say(root, "ack", by=chat.BYSTANDER)
        chat.react(root, by=chat.BYSTANDER)
        assert ear.hear() == []


def test_slack_names_each_missing_scope_and_hears_what_it_may():
    with MockSlack() as chat:
        chat.scopes = {"chat:write"}
        ear = Ear(chat)
        root, _ = ear.open()
        chat.react(root)
        chat.say(root, f"<@{chat.BOT}> unack")
        for attempt in (ear.hear, ear.obstacles):
            with pytest.raises(ChatError, match="the scope channels:history"):
                attempt()
        chat.scopes.add("channels:history")
        assert (ear.hear(), "users:read" in ear.obstacles()) == (["t unack"], True)


def test_slack_hears_eyes_on_a_mention_that_its_thread_did_not_take():
    with MockSlack() as chat:
        chat.thread_error = "restricted_action_non_threadable_channel"
        ear = Ear(chat)
        chat.react(ear.open()[1])
        assert ear.hear() == ["t ack"]


def test_slack_hears_an_ack_at_the_next_poll_with_an_old_incident_300_messages_up():
    with MockSlack() as chat:
        ear, client = Ear(chat), client_for(chat)
        old, _ = ear.open("old")
        for _ in range(300):
            client.post(parse("other news"), "")
        roots = [ear.open(str(number))[0] for number in range(49)]
        ear.hear(polls=20)
        for root, key in ((roots[30], "30"), (old, "old"), (roots[5], "5")):
            chat.say(root, "ack Token for R&D")
            assert ear.hear(polls=1) == [f"{key} ack"]
        assert ear.commands[0].command.remark == "Token for R&D"


def test_telegram_reports_a_second_installation_on_the_bot_until_it_has_gone():
    with MockTelegram() as chat, ThreadPoolExecutor() as pool:
        ours, theirs, settings = Ear(chat), Ear(chat), ChatSettings(**chat.settings())

        def while_they_poll(action):
            chat.second = 5
            waiting = pool.submit(action)
            wait_for(lambda: chat.long_poll, "the long poll")
            chat.second = 0.002
            theirs.hear(polls=1)
            return waiting.result()

        [before_we_serve] = while_they_poll(lambda: list(check_chat_commands(settings)))
        with pytest.raises(ChatError, match="another program reads this bot"):
            while_they_poll(ours.hear)
        [while_we_serve] = check_chat_commands(settings, ours.cursors)
        assert before_we_serve == while_we_serve
        assert (while_we_serve.level, "a bot of its own" in while_we_serve.text) == ("warn", True)
        ours.hear(polls=1)
        assert [finding.level for finding in check_chat_commands(settings, ours.cursors)] == ["ok"]


def test_telegram_hears_an_answer_that_arrives_during_a_long_poll():
    with MockTelegram() as chat, ThreadPoolExecutor() as pool:
        ear = Ear(chat)
        root, _ = ear.open()
        chat.second = 5
        heard = pool.submit(ear.hear, polls=1)
        wait_for(lambda: chat.long_poll, "the long poll")
        chat.say(root, "ack")
        assert (heard.result(), chat.updates) == (["t ack"], [])


def test_telegram_posts_and_hears_in_the_topics_of_a_forum():
    with MockTelegram() as chat:
        chat.topics = {7, 8}
        topics = {topic: f"{chat.CHANNEL}/{topic}" for topic in (1, 7, 8)}
        ear = Ear(chat, *topics.values())
        threads = {topic: ear.open(str(topic), channel) for topic, channel in topics.items()}
        assert [chat.topic_of[sent] for thread in threads.values() for sent in thread] == [None, None, 7, 7, 8, 8]
        chat.say(threads[8][0], "unack")
        chat.react(threads[7][1])
        assert ear.hear() == ["8 unack", "7 ack"]
        assert "posts to the topic General" in client_for(chat).check()

        chat.topics = None
        with pytest.raises(ChatError, match="reopen the topic"):
            ear.open(channel=topics[7])
        with pytest.raises(ChatError, match="has no topics"):
            client_for(chat, channel=topics[7]).check()


def test_telegram_says_that_nothing_is_heard_in_a_broadcast_channel():
    with MockTelegram() as chat:
        chat.chat_type = "channel"
        ear = Ear(chat)
        chat.react(ear.open()[0])
        assert ear.hear() == []
        [finding] = check_chat_commands(ChatSettings(**chat.settings()))
        assert (finding.level, "broadcast channel" in finding.text) == ("warn", True)


def test_telegram_may_number_its_updates_anew():
    with MockTelegram() as chat:
        ear = Ear(chat)
        root, _ = ear.open()
        for chat.next_update_id, command in ((9000, "ack"), (12, "unack")):
            chat.say(root, command)
            assert (ear.hear(polls=1), chat.updates) == ([f"t {command}"], [])


def test_telegram_names_a_webhook_and_a_lack_of_rights():
    with MockTelegram() as chat:
        ear = Ear(chat)
        chat.is_administrator = False
        assert "administrator" in ear.obstacles()
        chat.webhook = "https://example.org/hook"
        for attempt in (ear.hear, ear.obstacles):
            with pytest.raises(ChatError, match="a bot of its own"):
                attempt()


def test_matrix_hears_apps_without_threads_and_passes_over_odd_events(synapse):
    synapse.new_room()
    ear = Ear(synapse)
    reply = {"msgtype": "m.text", "m.relates_to": {"m.in_reply_to": {"event_id": ear.open()[1]}}}
    pill = f'<a href="https://matrix.to/#/{synapse.BOT}">On call</a>'
    for content in (
        {"body": "ack", "m.relates_to": {"m.in_reply_to": []}},
        {"body": "ack", "formatted_body": "<pre><code>ack</code></pre>"},
        {"body": f"> <{synapse.BOT}> failed\n> ack\n\nunack"},
        {"body": "On call: help", "formatted_body": f"{pill}: help"},
    ):
        synapse.send(synapse.DUTY, synapse.room, reply | content)
    assert ear.hear() == ["t unack", "t help"]


def test_matrix_starts_anew_from_a_position_that_the_server_refuses_and_repeats_nothing(synapse):
    synapse.new_room()
    ear = Ear(synapse)
    root, _ = ear.open()
    synapse.say(root, "ack")
    ear.hear()
    ear.cursors[client_for(synapse).account]["position"]["since"] = "of another server"
    synapse.say(root, "unack")
    assert ear.hear() == ["t unack"]


def test_matrix_names_an_encrypted_room(synapse):
    synapse.new_room()
    path = f"/v3/rooms/{synapse.room}/state/m.room.encryption"
    synapse.call(synapse.DUTY, "PUT", path, json={"algorithm": "m.megolm.v1.aes-sha2"})
    with pytest.raises(ChatError, match="encrypted"):
        Ear(synapse).obstacles()


@pytest.mark.parametrize(("top", "route", "listeners"), [(True, None, 2), (False, None, 0), (True, False, 1)])
def test_listening_can_be_turned_off_for_all_or_for_a_route(top, route, listeners):
    slack = ChatSettings(kind="slack", token="t", channel="C1", listen=top)
    telegram = RouteChat(kind="telegram", token="t", channel="1", listen=route).on_top_of(slack, "a route")
    assert len(listeners_for([slack, telegram])) == listeners
