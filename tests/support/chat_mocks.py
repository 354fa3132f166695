"""Slack, Mattermost and Telegram on loopback, with the limits and errors that their references and sources give."""

from tests.support.mock_mattermost import MockMattermost
from tests.support.mock_slack import MockSlack
from tests.support.mock_telegram import MockTelegram

MOCKS = {mock.KIND: mock for mock in (MockSlack, MockMattermost, MockTelegram)}
