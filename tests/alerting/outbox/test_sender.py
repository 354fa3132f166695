import html
import random
import time

import pytest

from alerting.outbox.queue import ChannelRoutes
from alerting.outbox.sender import Sender
from alerting.store.store import StateStore
from exporter.settings import DAY, MINUTE
from tests.support.chat_mocks import MOCKS, MockMattermost, MockTelegram
from tests.support.chat_outbox import Outbox, client_for, mention
from tests.support.chat_server import Reply
from tests.support.servers import wait_for


def texts(chat):
    return [post.text for post in chat.posts()]


def threads(chat):
    """Each message with its root's text."""
    by_id = {post.id: post.text for post in chat.posts()}
    return [(post.text, by_id.get(post.root)) for post in chat.posts()]


def test_a_key_is_posted_once_even_after_a_restart(chat, outbox):
    for text in ("first", "second"):
        outbox.post("key", text)
        outbox.deliver()
        outbox.use(chat)
    assert texts(chat) == ["first"]


def test_edits_coalesce_and_one_that_changes_nothing_is_not_sent(chat, outbox):
    outbox.post("key", "a")
    outbox.edit("key", "b")
    outbox.deliver()
    for round_of_edits in (["c", "d"], ["d"]):
        for text in round_of_edits:
            outbox.edit("key", text)
        outbox.deliver()
    assert ([(post.text, post.edits) for post in chat.posts()], chat.requests) == ([("d", 1)], 2)


def test_an_edit_made_while_the_post_is_under_way_follows_it(chat, outbox):
    outbox.post("key", "failing")
    chat.intercept = lambda body: outbox.edit("key", "fixed")
    outbox.deliver()
    assert texts(chat) == ["fixed"]


def test_an_edit_is_not_lost_when_a_retry_is_answered_with_the_first_try(tmp_path):
    with MockMattermost() as chat:
        outbox = Outbox(tmp_path, chat)
        chat.intercept = lambda body: chat.serve("POST", "/api/v4/posts", chat.TOKEN, body) and Reply(504, "")
        outbox.post("key", "failing")
        outbox.deliver()
        chat.intercept = lambda body: None
        outbox.edit("key", "fixed")
        outbox.deliver()
        assert texts(chat) == ["fixed"]


def test_an_outage_of_two_years_loses_nothing_and_shows_in_the_gauges(chat, outbox):
    chat.stop()
    for key, thread in [("a", None), ("b", None), ("a1", "a"), ("b1", "b"), ("a2", "a")]:
        outbox.post(key, thread=thread)
    outbox.deliver(after=9 * MINUTE)
    well = {"chat_up": 1, "state_up": 1} | dict.fromkeys(
        ["outbox_backlog", "outbox_oldest_seconds", "outbox_stalled", "outbox_undeliverable"], 0
    )
    assert outbox.gauges() == well | {"chat_up": 0, "outbox_backlog": 5, "outbox_oldest_seconds": 540}
    outbox.deliver(passes=20, after=37 * DAY)
    outbox.sender.upkeep()
    assert outbox.gauges()["outbox_stalled"] == 1

    chat.start()
    outbox.deliver()
    assert threads(chat) == [("a", None), ("b", None), ("a1", "a"), ("b1", "b"), ("a2", "a")]
    assert outbox.gauges() == well


@pytest.mark.parametrize("kind", MOCKS)
def test_a_huge_traceback_and_then_a_429_is_delivered_once_after_the_wait(tmp_path, kind):
    frames = '  File "dag.py", line 1, in <module>\n    run(```@channel```)\n' * 850
    with MOCKS[kind]() as chat:
        outbox = Outbox(tmp_path, chat)
        outbox.post("key", f"{mention(chat)}<pre>{html.escape(frames)}ValueError: `boom`</pre>")
        chat.answer_once(chat.too_many_requests(90))
        outbox.deliver()
        outbox.deliver(after=89)
        assert chat.requests == 1
        outbox.deliver(passes=2, after=1)
        [post] = chat.posts()
    assert len(frames) > 50_000
    assert post.in_style("pre").endswith("in <module>\n    run(```@channel```)\nValueError: `boom`")
    assert post.alerted == {chat.DUTY}


@pytest.mark.parametrize(("kind", "messages"), [("slack", 3), ("mattermost", 25), ("telegram", 2)])
def test_the_default_pace_stays_under_the_limit(tmp_path, kind, messages):
    with MOCKS[kind](rate_limited=True) as chat:
        outbox = Outbox(tmp_path, chat)
        for number in range(messages):
            outbox.post(f"m{number}")
        outbox.deliver()
        assert (len(chat.posts()), chat.limited) == (messages, 0)
        pace = client_for(chat).pace
        assert all(pace.burst + int(pace.per_minute * seconds / 60) <= count for count, seconds in chat.LIMITS)


def test_a_thread_with_a_mention_overtakes_the_queue_but_keeps_its_own_order(chat, outbox):
    outbox.post("report")
    for number in range(25):
        outbox.post(f"project {number}", thread="report")

    def fail_meanwhile(body):
        if body["text"] == "project 0":
            outbox.post("failure")
            outbox.post("detail", thread="failure")
            outbox.post("page", mention(chat), "failure")

    chat.intercept = fail_meanwhile
    outbox.deliver()
    assert texts(chat)[:6] == ["report", "project 0", "failure", "detail", "@U0123", "project 1"]


def test_a_refused_root_blocks_neither_its_thread_nor_the_rest(chat, outbox):
    chat.intercept = lambda body: body["text"] == "bad" and Reply(200, {"ok": False, "error": "invalid_blocks"})
    outbox.post("bad")
    outbox.post("reply", thread="bad")
    outbox.post("other")
    outbox.deliver()
    assert threads(chat) == [("reply", None), ("other", None)]
    assert (outbox.gauges()["outbox_undeliverable"], outbox.gauges()["outbox_backlog"]) == (1, 0)
    outbox.deliver(after=DAY)
    assert outbox.gauges()["outbox_undeliverable"] == 0


def test_a_message_too_long_for_an_old_server_is_sent_shorter(tmp_path):
    with MockMattermost() as chat:
        chat.max_characters = 4000
        outbox = Outbox(tmp_path, chat)
        outbox.post("key", mention(chat) + "<pre>" + "frame\n" * 2000 + "KeyError: 1</pre>")
        outbox.deliver()
        [post] = chat.posts()
    assert (post.alerted, post.text[-11:]) == ({chat.DUTY}, "KeyError: 1")


def test_a_refused_mention_does_not_cost_the_message(chat, outbox):
    chat.intercept = lambda body: "<@" in body["text"] and Reply(200, {"ok": False, "error": "invalid_blocks"})
    outbox.post("key", f"{mention(chat)} look")
    outbox.deliver()
    assert texts(chat) == ["duty-a look"]


@pytest.mark.parametrize("reply", [Reply(500, "oops"), Reply(403, "<html>Firewall</html>"), Reply(200, {"ok": True})])
def test_a_message_that_always_fails_lets_the_rest_pass_and_is_given_up(chat, outbox, reply):
    chat.intercept = lambda body: "bad" in body["text"] and reply
    outbox.post("bad", f"{mention(chat)} bad")
    for number in range(20):
        outbox.post(f"m{number}")
    outbox.deliver(passes=20, after=1)
    assert texts(chat) == [f"m{number}" for number in range(20)]
    assert (outbox.gauges()["outbox_undeliverable"], outbox.gauges()["outbox_backlog"]) == (1, 0)


@pytest.mark.parametrize("share_of_errors", [1, 0.5])
def test_a_service_that_fails_with_500_loses_nothing_and_keeps_thread_order(chat, outbox, share_of_errors):
    chance = random.Random(1)
    chat.intercept = lambda body: chance.random() < share_of_errors and Reply(500, "oops")
    for thread in "abc":
        outbox.post(thread)
        for number in range(5):
            outbox.post(f"{thread}{number}", thread=thread)
    outbox.deliver(passes=60)
    chat.intercept = lambda body: None
    outbox.deliver()
    for thread in "abc":
        assert [text for text, root in threads(chat) if root == thread] == [f"{thread}{number}" for number in range(5)]


@pytest.mark.parametrize("kind", MOCKS)
def test_an_edit_of_a_deleted_message_is_posted_anew_without_a_second_mention(tmp_path, kind):
    with MOCKS[kind]() as chat:
        outbox = Outbox(tmp_path, chat)
        outbox.post("key", f"old {mention(chat)}")
        outbox.deliver()
        chat.delete(chat.posts()[0].id)
        outbox.edit("key", f"new {mention(chat)}")
        outbox.deliver()
        assert [(post.text, post.alerted) for post in chat.posts()] == [("new duty-a", set())]


def test_a_deleted_root_is_posted_again_but_only_once(chat, outbox):
    outbox.post("root")
    outbox.deliver()
    for reply, expected in [("one", [("root", None), ("one", "root")]), ("two", [("two", None)])]:
        for post in chat.posts():
            chat.delete(post.id)
        outbox.post(reply, thread="root")
        outbox.deliver()
        assert threads(chat) == expected


def test_open_threads_move_to_a_new_chat_as_they_are_needed(chat, outbox):
    for key in ("closed", "replied", "edited"):
        outbox.post(key)
    outbox.deliver()
    outbox.post("reply", thread="replied")
    outbox.edit("edited", "fixed")
    with MockTelegram() as other:
        outbox.use(other)
        outbox.deliver()
        assert threads(other) == [("replied", None), ("reply", "replied"), ("fixed", None)]


def test_pruning_keeps_the_roots_of_threads_in_use(chat, outbox):
    def kept():
        outbox.sender.upkeep()
        with outbox.store.transaction() as state:
            return {key: letter.text for key in ("idle", "idle 1", "open", "open 1") if (letter := state.message(key))}

    for key, thread in [("idle", None), ("idle 1", "idle"), ("open", None)]:
        outbox.post(key, thread=thread)
    outbox.deliver(after=366 * DAY)
    outbox.post("open 1", thread="open")
    outbox.deliver()
    assert kept() == {"idle": "idle", "idle 1": "", "open": "open", "open 1": "open 1"}
    outbox.deliver(after=40 * DAY)
    assert kept() == {"open": "open", "open 1": ""}

    outbox.post("idle 2", thread="idle")
    outbox.edit("open", "fixed")
    outbox.deliver()
    assert threads(chat)[2:] == [("fixed", None), ("open 1", "fixed"), ("idle 2", None)]


def test_a_revoked_token_shows_while_there_is_nothing_to_send(chat, outbox):
    outbox.deliver()
    for token, up in [("another", 0), (chat.TOKEN, 1)]:
        chat.token = token
        outbox.sender.upkeep()
        assert outbox.gauges()["chat_up"] == up


def test_two_couriers_on_one_file_deliver_each_message_once_and_in_order(tmp_path, chat):
    chat.intercept = lambda body: time.sleep(0.01)
    store, keys = StateStore(tmp_path), [f"m{number}" for number in range(30)]
    stores = [StateStore(tmp_path) for _ in range(2)]
    senders = [Sender(each, client_for(chat), ChannelRoutes()) for each in stores]
    assert [each.lead() for each in stores] == [True, False]
    store.check()
    for sender in senders:
        sender.start()
    for key in keys:
        with store.transaction() as state:
            state.post(key, key)
        for sender in senders:
            sender.wake()
    wait_for(lambda: "m29" in texts(chat), "the last message")
    for sender in senders:
        sender.stop()
    assert texts(chat) == keys
