"""Finds people on a rota whom a mention would not notify, as they are not in the channel."""

import logging
from collections.abc import Collection

from alerting.chat import connect
from alerting.chat.client import ChatError
from alerting.chat.settings import ChatSettings
from alerting.rota.schedule import Person, Rota
from exporter.errors import first_line
from exporter.settings import DAY, MINUTE

log = logging.getLogger(__name__)

LOOK_AHEAD = DAY
ASK_AGAIN_AFTER = 5 * MINUTE


def people_due(rota: Rota, now: float, within: float) -> set[Person]:
    """Returns everybody who is on duty, or is the backup, in the `within` seconds from `now`.

    People with only past shifts are left out, because they may have left the team.
    """
    duties = rota.duties(now, now + within)
    return {person for duty in duties for person in (duty.person, rota.backup(duty.start)) if person}


class MemberCheck:
    """Checks that the people of one rota are in one channel."""

    def __init__(self, chat: ChatSettings) -> None:
        self.fault: str | None = None
        self._chat = chat
        self._client = connect(chat)
        self._asked: tuple[Collection[Person], float] = ((), 0)

    def refresh(self, rota: Rota, now: float) -> None:
        """Checks the channel's members again if that is due. If the chat does not answer, the last result stays."""
        people = people_due(rota, now, LOOK_AHEAD)
        asked_about, asked_at = self._asked
        if not self.fault and people == asked_about and abs(now - asked_at) < ASK_AGAIN_AFTER:
            return
        try:
            absent = self._client.unreachable({person.handle for person in people}).handles
        except Exception as error:
            # The outbox reports a chat that is down.
            level = logging.DEBUG if isinstance(error, ChatError) else logging.WARNING
            log.log(level, "cannot list the members of %s: %s", self._chat.channel, first_line(error))
            return
        names = ", ".join(sorted(person.name for person in people if person.handle in absent))
        fault = f"a mention would not notify {names}: not in the channel {self._chat.channel}" if names else None
        self.fault, self._asked = fault, (people, now)
