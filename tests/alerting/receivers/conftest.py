import math

import pytest

from alerting.chat.client import Pace
from alerting.receivers.one_way import OneWay
from alerting.receivers.pagerduty import PagerDuty
from alerting.receivers.webhook import Webhook
from tests.support.receivers import MockPagerDuty, Recorder, SmtpServer


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    """The pace goes by the real clock, and these tests by their own."""
    for client in (PagerDuty, Webhook, OneWay):
        monkeypatch.setattr(client, "pace", Pace(1, math.inf))


@pytest.fixture
def pagerduty(channel):
    with MockPagerDuty() as mock:
        mock.account.clock = lambda: channel.now
        yield mock
    assert not [errors for errors in mock.account.invalid if errors != ["Invalid routing key"]]


@pytest.fixture
def hook():
    with Recorder() as recorder:
        yield recorder


@pytest.fixture
def smtp():
    with SmtpServer() as server:
        yield server
