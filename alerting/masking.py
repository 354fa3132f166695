"""Masks another program's text as the chat will show it."""

from collections.abc import Collection

from alerting.chat.markup import printable
from exporter.masking import mask_secrets


def masked_as_shown(text: str, secrets: Collection[str]) -> str:
    """The chat drops invisible characters, which would put together a secret that they had hidden, as in UTF-16."""
    # Before that too, since one of them may be all that sets a secret off from the word before it.
    lines = mask_secrets(text, secrets).encode(errors="replace").decode().splitlines()
    shown = "\n".join(map(printable, lines))
    return shown if shown == "\n".join(lines) else mask_secrets(shown, secrets)
