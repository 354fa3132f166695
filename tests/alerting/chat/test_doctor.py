import json

from airflow_oncall.doctor.channel import check_answers, check_mentions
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
            first, *_ = *check_mentions(settings, rota_of(chat.DUTY)), *check_answers(settings)
            assert (first.level, scope in first.text) == ("warn", True)
            chat.scopes.add(scope)
        assert [finding.level for finding in check_answers(settings)] == ["ok"]
