"""What is particular to one service, or needs a fault that only a mock can give."""

from email.utils import formatdate
from time import time

import pytest

from alerting.chat import connect
from alerting.chat.client import ChatError, MessageFailed, RateLimited
from alerting.chat.markup import parse
from alerting.chat.settings import ChatSettings
from exporter.errors import ConfigError
from exporter.settings import validate
from tests.support.chat_mocks import MOCKS, MockMattermost, MockSlack, MockTelegram
from tests.support.chat_outbox import Outbox, client_for, mention
from tests.support.chat_server import Reply
from tests.support.cli import run_cli


@pytest.fixture(params=MOCKS)
def chat(request):
    with MOCKS[request.param]() as mock:
        yield mock


def fault_for(chat, reply):
    chat.answer_once(reply)
    with pytest.raises(ChatError) as raised:
        client_for(chat).post(parse("x"), "n")
    return raised.value


def test_retry_after_is_read_in_each_form(chat):
    assert fault_for(chat, chat.too_many_requests(7)).retry_after == 7
    dated = Reply(503, "busy", (("Retry-After", formatdate(time() + 600, usegmt=True)),))
    assert 500 < fault_for(chat, dated).retry_after <= 600
    assert type(fault_for(chat, Reply(429, "slow down", (("Retry-After", "soon"),)))) is RateLimited


@pytest.mark.parametrize("reply", [Reply(200, "<html>Sign in</html>"), Reply(302, "", (("Location", "/login"),))])
def test_a_page_of_a_proxy_is_no_delivery(chat, reply):
    fault = fault_for(chat, reply)
    assert (type(fault), chat.requests) == (MessageFailed, 1)
    assert "chat.url" in str(fault)


def test_a_token_that_the_server_quotes_is_masked(chat):
    said = f"no such token {chat.TOKEN}"
    assert "no such token ***" in str(
        fault_for(chat, Reply(500, dict.fromkeys(["error", "message", "description"], said)))
    )


def test_slack_mentions_a_user_group():
    with MockSlack() as chat:
        client_for(chat).post(parse('<mention who="S01">data team</mention>'), "n")
        assert chat.posts()[0].alerted == {"S01"}


def test_slack_says_when_it_may_not_check_the_channel():
    with MockSlack() as chat:
        chat.scopes = {"chat:write"}
        assert "channels:read" in client_for(chat).check()
        handles, doubt = client_for(chat).unreachable(["U0GONE"])
        assert (handles, "channels:read" in doubt) == ([], True)


def test_slack_looks_through_all_pages_of_members_and_not_for_a_group():
    with MockSlack() as chat:
        chat.page_size = 2
        assert client_for(chat).unreachable(["U2", "S01", "U0GONE"]).handles == ["U0GONE"]


@pytest.mark.parametrize("error", ["restricted_action_thread_locked", "restricted_action_non_threadable_channel"])
def test_slack_posts_a_mention_on_its_own_when_its_thread_is_closed(tmp_path, error):
    with MockSlack(rate_limited=True) as chat:
        outbox = Outbox(tmp_path, chat, per_minute=60_000)
        chat.thread_error, chat.clock = error, lambda: outbox.now
        outbox.post("root")
        outbox.post("page", mention(chat), "root")
        outbox.deliver(passes=3)
        assert [(post.root, post.alerted) for post in chat.posts()] == [(None, set()), (None, {chat.DUTY})]


def test_mattermost_finds_unknown_and_deactivated_users_and_lets_groups_be():
    with MockMattermost() as chat:
        chat.deactivated = {chat.BYSTANDER}
        handles = ["@Duty_A", "here", "data-team", chat.BYSTANDER]
        assert client_for(chat).unreachable(handles).handles == [chat.BYSTANDER, "data-team"]
        chat.groups = ["data-team"]
        assert client_for(chat).unreachable([*handles, "data"]).handles == [chat.BYSTANDER, "data"]


def test_telegram_can_look_only_for_numbers_that_it_knows():
    with MockTelegram() as chat:
        chat.set_member(chat.DUTY, False)
        handles, doubt = client_for(chat).unreachable(["777", "778", "999", "@someone"])
        assert (handles, "for 999, @someone:" in doubt) == (["777"], True)


def test_mattermost_takes_a_quick_repeat_once():
    with MockMattermost() as chat:
        for _ in range(2):
            client_for(chat).post(parse("x"), "n")
        assert len(chat.posts()) == 1


def test_telegram_mentions_by_number_and_counts_utf16_units():
    with MockTelegram() as chat:
        client_for(chat).post(parse('🚀🚀 <mention who="777">duty-a</mention> <b>now</b>'), "n")
        [post] = chat.posts()
        assert (post.alerted, post.in_style("bold")) == ({"777"}, "now")


def test_telegram_names_the_new_id_of_a_group():
    with MockTelegram() as chat:
        moved = {"ok": False, "description": "Bad Request: upgraded", "parameters": {"migrate_to_chat_id": -1009}}
        assert "set chat.channel to -1009" in str(fault_for(chat, Reply(400, moved)))


def test_the_terminal_names_the_thread_and_prints_text_as_it_is(capsys):
    terminal = connect(ChatSettings(kind="Terminal"))
    root = terminal.post(parse('<b>[red]etl[/] :smile:</b>\n<a href="http://airflow/x">run</a>'), "a")
    terminal.post(parse('<mention who="U1">duty-a</mention><pre>\x1b[2Jboom</pre>'), "b", root)
    terminal.edit(parse("fixed"), "c", root)
    lines = [line.split("  ")[-1].strip() for line in map(str.strip, capsys.readouterr().out.splitlines()) if line]
    title = "[red]etl[/] :smile:"
    assert lines[:4] == ["new message", title, "run [1]", "[1] http://airflow/x"]
    assert lines[4:] == [f"↳ reply to “{title}”", "@duty-a", "boom", f"✎ edit of “{title}”", "fixed"]


def test_the_terminal_breaks_no_address_or_command_and_repeats_no_line_in_an_edit(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    terminal, url, command = (
        connect(ChatSettings(kind="terminal")),
        f"http://airflow/{'x' * 90}",
        "clear it " * 9 + "now",
    )
    text = f'<a href="{url}">etl</a> failed in this <a href="{url}">run</a><pre>{command}</pre>'
    root = terminal.post(parse(text), "a")
    assert capsys.readouterr().out.splitlines()[1:4] == [
        "  etl [1] failed in this run [1]",
        f"  {command}",
        f"  [1] {url}",
    ]
    terminal.edit(parse(text + "duty-a has it"), "b", root)
    assert capsys.readouterr().out.splitlines()[1:] == ["  duty-a has it", ""]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"kind": "slack", "channel": "C1"}, "token is missing or empty"),
        ({"kind": "slack", "channel": "C1", "token": " "}, "token: is empty"),
        ({"kind": "slack", "channel": "#data", "token": "t"}, "not its name"),
        ({"kind": "matrix", "channel": "!a:b", "token": "t"}, "url is missing"),
        ({"kind": "matrix", "url": "http://127.0.0.1", "channel": "#a:b", "token": "t"}, "not its alias"),
        ({"kind": "teams"}, "'slack', 'mattermost'"),
    ],
)
def test_settings_that_cannot_work_are_refused(given, cause):
    with pytest.raises(ConfigError, match=cause):
        validate(ChatSettings, given, "chat")


def test_slack_and_telegram_need_no_url():
    assert ChatSettings(kind="slack", token="t", channel="C1").api_url == "https://slack.com/api"
    assert ChatSettings(kind="telegram", token="t", channel=-100).api_url == "https://api.telegram.org"


def test_an_empty_token_stops_start_up(tmp_path):
    (tmp_path / "airflow-oncall.yaml").write_text(
        'chat: {kind: slack, url: "http://127.0.0.1:9", token: , channel: C1}'
    )
    done = run_cli("serve", cwd=tmp_path)
    assert done.returncode == 2
    assert "chat: token is missing or empty" in done.stderr


@pytest.mark.parametrize(
    ("kind", "shared"), [("matrix", True), ("mattermost", True), ("slack", False), ("telegram", False)]
)
def test_the_pace_is_shared_where_the_limit_is_the_tokens(kind, shared):
    channels = {"matrix": "!a{}:b", "mattermost": "c" * 25 + "{}", "slack": "C{}", "telegram": "-{}"}[kind]
    first, second, other_token = (
        connect(ChatSettings(kind=kind, url="http://127.0.0.1:9", token=token, channel=channels.format(number)))
        for number, token in enumerate("aab")
    )
    assert (first.pace_shared_by == second.pace_shared_by) == shared
    assert first.pace_shared_by != other_token.pace_shared_by
