import json

from airflow_oncall.config import Config
from airflow_oncall.doctor.channel import check_chat_commands, check_mentions
from airflow_oncall.doctor.notifications import check_chat, check_rota
from alerting.chat.settings import ChatSettings
from alerting.rota.schedule import Rota
from exporter.settings import UTC
from tests.support.chat_mocks import MockSlack


def rota_of(handle):
    """Somebody who has left since had the first shift."""
    first = {"@": "@gone:localhost", "U": "U0GONE"}.get(handle[0], "999")
    shifts = [{"from": "2020-01-01", "who": first}, {"from": "2021-01-01", "who": handle}]
    return Rota(json.dumps({"shifts": shifts}), "the rota", UTC)


def test_whoever_is_missing_from_the_channel_is_named(chat):
    settings = ChatSettings(**chat.settings())
    handle = "778" if settings.kind == "telegram" else chat.BYSTANDER
    assert list(check_mentions(settings, rota_of(handle))) == []
    chat.set_member(chat.BYSTANDER, False)
    [finding] = check_mentions(settings, rota_of(handle))
    assert (finding.level, handle in finding.text) == ("FAIL", True)


def test_each_scope_that_a_token_for_posting_lacks_is_a_warning():
    with MockSlack() as chat:
        settings = ChatSettings(**chat.settings())
        chat.scopes = {"chat:write"}
        for scope in ("channels:read", "channels:history", "users:read"):
            first, *_ = *check_mentions(settings, rota_of(chat.DUTY)), *check_chat_commands(settings)
            assert (first.level, scope in first.text) == ("warn", True)
            chat.scopes.add(scope)
        assert [finding.level for finding in check_chat_commands(settings)] == ["ok"]


def test_each_route_has_its_channel_and_its_people_checked(tmp_path):
    (rota := tmp_path / "rota.yaml").write_text("shifts: [{from: 2020-01-01, who: U0123}]")
    with MockSlack() as chat:
        unjoined, without_duty, sandbox = (chat.add_channel() for _ in range(3))
        chat.set_in_channel(False, unjoined)
        for channel in (without_duty, sandbox):
            chat.set_member(chat.DUTY, False, channel)
        routes = [
            {"match": {"owner": "a"}, "chat": {"channel": unjoined}},
            {"match": {"owner": "b"}, "chat": {"channel": without_duty}},
            {"match": {"tag": "sandbox"}, "chat": {"channel": sandbox}, "mention": "never"},
        ]
        config = Config(state_dir=tmp_path, chat=chat.settings(), rota={"file": rota}, routes=routes)
        absent, uninvited = (each.text for each in (*check_rota(config), *check_chat(config)) if each.level != "ok")
        assert absent == f"a mention would not notify U0123: not in {without_duty}"
        assert "not_in_channel" in uninvited
        assert "(route " in uninvited
