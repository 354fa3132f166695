"""Clients for Slack, Mattermost, Matrix, Telegram and the terminal, behind one interface."""

from alerting.chat.client import ChatClient
from alerting.chat.matrix import Matrix
from alerting.chat.mattermost import Mattermost
from alerting.chat.settings import ChatSettings
from alerting.chat.slack import Slack
from alerting.chat.telegram import Telegram
from alerting.chat.terminal import Terminal


def connect(settings: ChatSettings) -> ChatClient:
    """Returns a client for the configured chat service, without making any request."""
    match settings.kind:
        case "slack":
            return Slack(settings)
        case "mattermost":
            return Mattermost(settings)
        case "matrix":
            return Matrix(settings)
        case "telegram":
            return Telegram(settings)
        case "terminal":
            return Terminal()
