"""Text without the characters that a reader cannot see."""

import re

# Colour codes, control characters, and the characters that reorder text.
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def printable(text: str) -> str:
    return _SURROGATE.sub("\ufffd", _INVISIBLE.sub("", text))
