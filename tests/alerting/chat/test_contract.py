"""What every service must do: Matrix on a real Synapse, the others on mocks."""

import html
import logging
import traceback

import pytest

from alerting.chat.client import ChatError, MessageFailed, MessageGone, MessageRefused, RateLimited
from alerting.chat.markup import parse
from tests.support.chat_outbox import Outbox, client_for, mention
from tests.support.servers import free_port

LINK = "https://airflow.example.org/dags/a_b/runs/manual__2026-01-05T03%3A00%3A00%2B00%3A00?tab=x&n=1"
AWKWARD = [
    "@channel @here @all @room @everyone @someone @bystander:localhost",
    "<!here> <!channel> <@U999> <!subteam^S1> <https://example.org|x>",
    '<b>x</b> </pre> <mention who="U999">x</mention> &amp; &#64;all',
    "`a` ``b`` ```c``` `",
    "*a* **b** _c_ __init__ my_dag_id ~~d~~ $e$ \\_",
    "[a](https://example.org) ![b](c) | d | e |",
    "# a",
    "- a",
    "1. a",
    "> a",
    "---",
    "TypeError: '<' not supported; R&D paid $5 in C:\\dir\\",
    "see https://example.org/a_/b?c_d=1&e=2 or www.example.org/_a and s3://b/_k_",
    "naïve 数据 🚀",
]


def delivered(outbox, chat, *messages):
    for number, message in enumerate(messages):
        outbox.post(f"m{number}", message)
    outbox.deliver()
    return chat.posts()


def test_a_root_its_thread_and_an_edit(chat, outbox):
    outbox.post("root", f'🔴 <b>etl</b> <i>failed</i> at <code>load_all</code>\n<a href="{html.escape(LINK)}">run</a>')
    outbox.post("reply", f"{mention(chat)}, look:\n<pre>a\n  b</pre>\nend", "root")
    outbox.deliver()
    root, reply = chat.posts()
    assert root.text == "🔴 etl failed at load_all\nrun"
    assert [root.in_style(style) for style in ("bold", "italic", "code")] == ["etl", "failed", "load_all"]
    assert (root.root, root.links, root.alerted) == (None, [LINK], set())
    assert (reply.root, reply.alerted, reply.in_style("pre")) == (root.id, {chat.DUTY}, "a\n  b")

    for text in ("first", "second"):
        outbox.edit("root", text)
        outbox.deliver()
    assert [(post.text, post.edits) for post in chat.posts() if not post.root] == [("second", 2)]


@pytest.mark.parametrize(("tag", "style"), [("", None), ("b", "bold"), ("code", "code"), ("pre", "pre")])
def test_text_from_dags_stays_text(chat, outbox, tag, style):
    wrap = f"<{tag}>{{}}</{tag}>" if tag else "{}"
    [post] = delivered(outbox, chat, "x\n" + "\n".join(wrap.format(html.escape(text)) for text in AWKWARD))
    assert post.text.split("\n") == ["x", *AWKWARD]
    assert post.alerted == set()
    assert all(link in post.text for link in post.links)
    assert {name for name, _ in post.view.styled} - ({"code"} if tag == "pre" else set()) == {style} - {None}


def test_two_channels_on_one_token_are_apart(chat):
    other = chat.add_channel()
    client_for(chat).post(parse("first"), "a")
    chat.set_in_channel(False)
    client_for(chat, channel=other).post(parse("second"), "b")
    assert [[post.text for post in chat.posts(channel)] for channel in (None, other)] == [["first"], ["second"]]


def test_control_characters_and_lone_surrogates_are_dropped(chat):
    client_for(chat).post(parse("a\x00\x07\x1b[31mb\u202ec\r\nd\ud800"), "n")
    assert chat.posts()[0].text == "abc\nd\ufffd"


def test_a_link_cannot_leave_its_markup(chat, outbox):
    targets = ["javascript:alert(1)", "tg://user?id=7", "!channel", "https://example.org/a) @all |b> <!here>`\n"]
    [post] = delivered(outbox, chat, " ".join(f'<a href="{html.escape(target)}">x</a>' for target in targets))
    assert (post.text, post.alerted) == ("x x x x", set())
    assert post.links == ["https://example.org/a%29%20%40all%20%7Cb%3E%20%3C%21here%3E%60"]


def test_a_link_to_a_host_without_a_dot_is_kept(chat, outbox):
    [post] = delivered(outbox, chat, '<a href="http://airflow:8080/home">run</a>')
    assert "http://airflow:8080/home" in [*post.links, post.text.removeprefix("run (").removesuffix(")")]


def test_a_handle_of_the_wrong_form_is_shown_as_a_name(chat, outbox, caplog):
    [post] = delivered(outbox, chat, '<mention who="x&gt; @all &lt;!here">duty-a</mention> look')
    assert (post.text, post.alerted) == ("duty-a look", set())
    assert "cannot mention" in caplog.text


@pytest.mark.parametrize("filler", ["x", "&lt;", "🚀", '"', "`"])
def test_a_long_traceback_keeps_both_ends_and_what_surrounds_it(chat, outbox, filler):
    pre = "<pre>Traceback:\n" + f"{filler * 70}\n" * 2000 + "ValueError: boom</pre>"
    delivered(outbox, chat, f"{mention(chat)}{pre}the log")
    outbox.edit("m0", f"edited {mention(chat)}{pre}the log")
    outbox.deliver()
    [post] = chat.posts()
    lines = post.in_style("pre").split("\n")
    assert (lines[0], lines[-1], lines.count("[…]")) == ("Traceback:", "ValueError: boom", 1)
    assert len(lines) > 10
    assert (post.text[:6], post.text[-7:], post.alerted) == ("edited", "the log", {chat.DUTY})


def test_long_text_is_cut_at_its_end_but_still_mentions(chat, outbox):
    [post] = delivered(outbox, chat, "<b>start</b> " + "a_b @c 🚀 " * 20_000 + mention(chat))
    assert (post.in_style("bold"), post.alerted) == ("start", {chat.DUTY})
    assert "[…]" in post.text[-30:]


def test_a_person_outside_the_channel_is_not_notified_and_can_be_found(chat, outbox):
    handle = "778" if chat.settings()["kind"] == "telegram" else chat.BYSTANDER
    assert client_for(chat).unreachable([handle]) == ([], "")
    chat.set_member(chat.BYSTANDER, False)
    [post] = delivered(outbox, chat, f'<mention who="{chat.BYSTANDER}">duty-b</mention>')
    assert (post.alerted, client_for(chat).unreachable([handle])) == (set(), ([handle], ""))


def test_check_posts_nothing_and_names_the_bot(chat):
    assert " is in " in client_for(chat).check()
    assert chat.posts() == []


@pytest.mark.parametrize("fault", ["token", "membership", "address"])
def test_a_fault_that_needs_a_person_loses_nothing_and_shows_no_token(chat, tmp_path, caplog, fault):
    caplog.set_level(logging.INFO)
    changes = {"token": {"token": "99:wr0ng"}, "address": {"url": f"http://127.0.0.1:{free_port()}"}}.get(fault, {})
    chat.set_in_channel(fault != "membership")
    with pytest.raises(
        ChatError, match={"token": "chat.token", "membership": "invite|bot", "address": "refused"}[fault]
    ):
        client_for(chat, **changes).check()
    with pytest.raises(ChatError) as raised:
        client_for(chat, **changes).post(parse("x"), "n")
    assert not isinstance(raised.value, MessageFailed | MessageGone | MessageRefused | RateLimited)

    outbox = Outbox(tmp_path, chat, **changes)
    outbox.post("root")
    outbox.post("reply", thread="root")
    outbox.deliver(passes=5, after=30 * 86400)
    outbox.sender.upkeep()
    assert (outbox.gauges()["chat_up"], outbox.gauges()["outbox_backlog"]) == (0, 2)
    assert (chat.settings() | changes)["token"] not in caplog.text + "".join(traceback.format_exception(raised.value))

    chat.set_in_channel(True)
    outbox.use(chat)
    outbox.deliver()
    assert [post.text for post in chat.posts()] == ["root", "reply"]


def test_a_reply_is_delivered_after_its_root_was_deleted(chat, outbox):
    [root] = delivered(outbox, chat, "root")
    chat.delete(root.id)
    outbox.post("reply", thread="m0")
    outbox.deliver()
    assert [post.text for post in chat.posts()].count("reply") == 1
    assert outbox.gauges()["outbox_backlog"] == 0


def test_a_reply_is_delivered_when_the_service_does_not_know_its_root(chat, outbox):
    delivered(outbox, chat, "root")
    with outbox.store.transaction() as state:
        state.message("m0").remote_id += "99"
    outbox.post("reply", thread="m0")
    outbox.deliver()
    assert chat.posts()[-1].text == "reply"


def test_an_edit_that_changes_nothing_succeeds(chat):
    client = client_for(chat)
    client.edit(parse("same"), "n-1", client.post(parse("same"), "n"))
    assert [post.text for post in chat.posts()] == ["same"]


def test_synapse_answers_a_repeat_with_the_first_message(synapse):
    synapse.new_room()
    assert len({client_for(synapse).post(parse(text), "repeated") for text in ("a", "b")}) == 1
    assert [post.text for post in synapse.posts()] == ["a"]
