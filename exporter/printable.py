"""Removes from text the characters that a reader cannot see, or that a database cannot store."""

import re

# Colour codes, control characters, and the characters that reorder text.
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def printable(text: str) -> str:
    return _SURROGATE.sub("\ufffd", _INVISIBLE.sub("", text))


def storable(text: str) -> str:
    """Returns `text` with NUL characters removed and lone surrogates replaced, so that a database accepts it.

    SQLite refuses lone surrogates, which JSON and badly decoded logs can hold. PostgreSQL refuses NUL too.
    """
    return text if text.isascii() and "\0" not in text else text.encode(errors="replace").decode().replace("\0", "")
