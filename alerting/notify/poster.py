"""Puts one thread's messages in the outbox."""

import re
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

from alerting.chat.markup import parse, plain_text
from alerting.incidents.ledger import is_unresolved, kind_of
from alerting.notify.batch import Batch
from alerting.notify.mentions import due_mentions, record_mention
from alerting.notify.views import Item, most_urgent_first, view, where_each_stands
from alerting.store.columns import storable
from alerting.store.incidents import Incident, Status
from alerting.store.messages import Member, Role, Thread
from alerting.templates.draft import Draft
from alerting.templates.renderer import Renderer
from exporter.printable import printable
from exporter.problems.kind import About

SAFE_LENGTH = 3500
"""No chat cuts a message before this."""


def _is_named(incident: Incident, text: str) -> bool:
    kind = kind_of(incident)
    # A project's one mention stands for all its metrics.
    name = storable(incident.labels["project"]) if kind.about is About.METRIC else incident.subject
    return kind.title in text or bool(re.search(rf"(?<![\w.-]){re.escape(printable(name))}(?![\w-]|\.\w)", text))


class Poster:
    def __init__(self, batch: Batch, thread: Thread, renderer: Renderer) -> None:
        self.batch, self.thread, self._renderer = batch, thread, renderer
        self.route = batch.routes.named(thread.route)
        self.on_duty = self.route.on_duty(batch.now)
        self.lead = thread.lead
        self.due = due_mentions(batch, thread)
        """The mentions that have yet to be made in this step."""
        self.mentioned: list[Member] = []
        self.awaits_traceback = False
        self.listens = bool(self.route.chat and self.route.chat.listen) and batch.hearing.works

    def members(self, *roles: Role) -> list[Member]:
        return [member for member in self.thread.members if member.role in roles and not member.moved]

    def item(self, incident: Incident) -> Item:
        item = view(incident, self.batch.settings.public_url, self.batch.silenced.get(incident.id))
        if self.lead and incident is self.lead.incident:
            peers = (member.incident for member in self.members(Role.PEER))
            item["peers"] = [peer.subject for peer in peers if peer.status == Status.OPEN]
            item["outstanding"] = len(self.outstanding() - {incident.subject})
        return item

    def outstanding(self) -> set[str]:
        """The subjects that share the thread's fault or are held up by it, and have not recovered."""
        return {each.incident.subject for each in self.members(Role.PEER, Role.SYMPTOM) if is_unresolved(each.incident)}

    def items(self, members: Iterable[Member]) -> list[Item]:
        return [self.item(incident) for incident in most_urgent_first(member.incident for member in members)]

    def by_state(self, members: Iterable[Member]) -> dict[str, list[Item]]:
        items = [self.item(incident) for incident in where_each_stands(member.incident for member in members)]
        return {
            "open": [item for item in items if item["status"] == Status.OPEN],
            "ended": [item for item in items if item["status"] != Status.OPEN],
        }

    def reply(self, template: str, context: Mapping[str, Any], key: str | None = None, *, hint: bool = False) -> str:
        hint = self.listens and (hint or self.thread.mentioned_at is None)
        return self._send(Draft(key or self.batch.ledger.new_id(), template, context, self.thread.id, hint=hint))

    def keep(
        self, part: str, template: str, context: Mapping[str, Any], route: str | None = None, *, hint: bool = False
    ) -> str | None:
        """Posts the root (part "") or another message of the thread, or edits it if it has changed.

        With `route` it is a message of its own in that route's channel. Returns the text, if there is a new one.
        """
        checksum = zlib.crc32(repr((template, context, hint)).encode(errors="replace"))
        if self.thread.shown.get(part) == checksum:
            return None
        self.thread.shown = self.thread.shown | {part: checksum}
        key = f"{self.thread.id}/{part}" if part else self.thread.id
        in_thread = self.thread.id if part and route is None else None
        return self._send(Draft(key, template, context, in_thread, self.thread.route if route is None else route, hint))

    def count_as_mentioned(self, text: str, *, at_least_one: bool = False) -> None:
        """Settles the mentions that are due of the lead, and of all that `text` names."""
        if self.on_duty and not any(span.who for span in parse(text)) and not at_least_one:
            return
        shown = plain_text(text)[:SAFE_LENGTH]
        named = [member for member in self.due if member is self.lead or _is_named(member.incident, shown)]
        named = named or (self.due if at_least_one else [])
        record_mention(self.batch, named, self.on_duty)
        self.due = [member for member in self.due if member not in named]
        self.mentioned += named

    def _send(self, draft: Draft) -> str:
        return self._renderer.send(draft, self.batch.ledger.state)
