"""Several teams on one service: their rotas and answers."""

import json

from alerting.dispatch.taking import incidents_to_take
from alerting.incidents.commands import acknowledge
from alerting.matching import Match
from alerting.silences import Silence, add_silence
from alerting.store.records import editing
from tests.support.announcements import DUTY

BACKUP = "U0999"


def rota_file(channel, name, **rota):
    """Returns its `rota` section."""
    path = channel.folder / f"{name}.yaml"
    path.write_text(json.dumps(rota))
    return {"file": path}


def with_a_backup(channel):
    """Returns the `rota` section for one person on duty and a backup."""
    return rota_file(channel, "backed", shifts=[{"from": "2026-01-01", "who": DUTY}], backup=BACKUP)


def chat_says(channel, words):
    return any(words in post.text for post in channel.chat.posts())


def mentioned_in(chat, channel_id=None):
    return [who for post in chat.posts(channel_id) for who in post.alerted]


def ack(channel, subject, by="duty-a", until=None):
    with channel.service.store.transaction() as state, editing(state) as records:
        acknowledge(records.ledger, incidents_to_take(records.ledger, records.threads, subject), by, until=until)


def silence(channel, seconds, starts_in=0, downstream=False, **match):
    starts = channel.now + starts_in
    with channel.service.store.transaction() as state:
        return add_silence(
            state, Silence("duty-a", "a migration", starts + seconds, starts, Match(**match), None, downstream)
        )
