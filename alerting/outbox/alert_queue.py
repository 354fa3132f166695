"""The stored messages for PagerDuty and the other receivers: picks the next one, and records each outcome.

The requests themselves are made in `alert_sender.py`.
"""

import logging
from collections.abc import Collection
from typing import NamedTuple

from pydantic import ValidationError
from sqlalchemy import func, select, update

from alerting.dispatch.alerts import Action, AlertNotification
from alerting.receivers.alert_text import AlertText
from alerting.routes import Routes
from alerting.store.state import State
from alerting.store.tables import AlertMessage
from exporter.settings import DAY, MINUTE

log = logging.getLogger(__name__)

IN_FLIGHT = MINUTE
"""For how long a request may still arrive after it timed out, or after its sender died."""
_WAITING = AlertMessage.delivered_at.is_(None) & AlertMessage.refused_at.is_(None)


class AlertDelivery(NamedTuple):
    key: str
    alert: str
    text: AlertText


class AlertBacklog(NamedTuple):
    waiting: int
    oldest_since: float | None
    refusing: bool
    """True if the receiver refused a message in the last day, and has accepted none since."""


def enqueue(state: State, notification: AlertNotification, text: AlertText, routes: Routes) -> None:
    alert = notification.alert
    if first := _first_text(state, alert.id) if alert.messages else None:
        # Keep the first message's key and labels, or a new `name` in the config would leave the old alert open.
        text = text.model_copy(update={"key": first.key, "labels": first.labels})
    if alert.receiver not in routes.receivers:
        log.warning("the receiver of the alert %s is no longer in the config, so resolve it there by hand", text.key)
    content = text.model_dump(mode="json", exclude_defaults=True)
    row = AlertMessage(key=notification.key, alert=alert.id, receiver=alert.receiver, content=content)
    row.queued_at, state.has_posted = state.now, True
    state.session.add(row)


def _first_text(state: State, alert_id: str) -> AlertText | None:
    first = select(AlertMessage.content).filter_by(alert=alert_id).order_by(AlertMessage.id).limit(1)
    return _text_in(state.session.scalar(first))


def _text_in(content: object) -> AlertText | None:
    try:
        return AlertText.model_validate(content)
    except ValidationError:
        return None


class AlertQueue:
    """The outbox of one receiver. Each alert's messages are sent in order, and no alert waits for another."""

    def __init__(self, state: State, receiver_id: str) -> None:
        self._state, self._session, self._ours = state, state.session, AlertMessage.receiver == receiver_id

    def take(self, except_alerts: Collection[str]) -> AlertDelivery | None:
        """Returns the next message to send, skipping the alerts in `except_alerts`, or None if none is ready.

        It records the start of the try. If no outcome is stored later, the next sender knows that the message may have
        arrived.
        """
        now = self._state.now
        heads = select(func.min(AlertMessage.id)).where(self._ours, _WAITING).group_by(AlertMessage.alert)
        # A trigger that is still on its way would reopen the alert after its resolve.
        unsettled = select(AlertMessage.alert).where(
            self._ours, ~_WAITING, AlertMessage.doubt_since.between(now - IN_FLIGHT, now + IN_FLIGHT)
        )
        candidates = select(AlertMessage).where(
            AlertMessage.id.in_(heads), AlertMessage.alert.not_in(except_alerts), AlertMessage.alert.not_in(unsettled)
        )
        while row := self._session.scalar(candidates.order_by(AlertMessage.id).limit(1)):
            if text := _text_in(row.content):
                row.doubt_since, row.tried_at = row.tried_at, now
                if text.action in (Action.ACKNOWLEDGE, Action.RESOLVE):
                    row.doubt_since = None
                return AlertDelivery(row.key, row.alert, text)
            log.error("the stored message %s is garbled, and is not sent", row.key)
            row.refused_at = now
        return None

    def delivered(self, key: str) -> None:
        self._session.execute(update(AlertMessage).filter_by(key=key).values(delivered_at=self._state.now))

    def refused(self, key: str) -> None:
        """Records that the receiver refused a message.

        The message gets one more try without its details and links, which may have been too long.
        """
        if row := self._session.scalar(select(AlertMessage).filter_by(key=key)):
            short = {name: value for name, value in row.content.items() if name not in ("details", "links")}
            if short == row.content:
                row.refused_at = self._state.now
            else:
                # The refused try cannot arrive late, so only the try before it remains in doubt.
                row.content, row.tried_at = short, row.doubt_since

    def backlog(self) -> AlertBacklog:
        waiting = select(func.count(), func.min(AlertMessage.queued_at)).where(self._ours, _WAITING)
        latest = select(func.max(AlertMessage.refused_at), func.max(AlertMessage.delivered_at)).where(self._ours)
        number, oldest = self._session.execute(waiting).one()
        refused_at, delivered_at = self._session.execute(latest).one()
        refusing = refused_at is not None and refused_at >= max(delivered_at or 0, self._state.now - DAY)
        return AlertBacklog(number, oldest, refusing)

    def key_at_receiver(self, alert_id: str) -> str | None:
        text = _first_text(self._state, alert_id)
        return text.key if text else None

    def delivered_before(self, alert_id: str, time: float) -> set[str]:
        """Returns the keys of the alert's messages that the receiver had accepted by `time`.

        This shows what a person who acknowledged the alert at `time` can have seen. The first message is always
        included, since the alert could not have been acknowledged without it.
        """
        rows = select(AlertMessage.key, AlertMessage.delivered_at).filter_by(alert=alert_id).order_by(AlertMessage.id)
        messages = enumerate(self._session.execute(rows))
        return {key for position, (key, at) in messages if position == 0 or (at is not None and at <= time)}
