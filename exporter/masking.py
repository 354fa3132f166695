"""Takes secrets out of text that others wrote.

The text can be hostile, so every pattern is linear: a repetition is either short or never gives back what it took.
"""

import re
from collections.abc import Iterable
from urllib.parse import unquote

MASK = "***"
# Masking anything shorter would shred the text, and give the secret away by its gaps.
SHORTEST_SECRET = 4

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----).)*+-----END [A-Z ]{0,40}-----|(?:(?:\s|\\[nr])*+[A-Za-z0-9+/=]{40,}+)*+)",
    re.DOTALL,
)
_URL_AFTER_USER = re.compile(r"(://[^\s:/]*+:)(\S*+)")
_NAME = (
    r"(?:pass(?:word|wd|phrase)|pwd|(?<![a-z])(?:pass|sig)|secret|token|credentials?|signature|cookie"
    r"|(?:api|access|account|private|secret|fernet|signing|encryption)[_-]?key)(?:[_-]\w{1,30}+)?"
)
_QUOTE = r"""(?:\\{0,3}["'])?"""
_VALUE = r"""b?"(?:[^"\\\n]|\\.)*+"?|b?'(?:[^'\\\n]|\\.)*+'?|\\"(?:(?!\\").)*+(?:\\")?|\S++"""
_LABELLED = re.compile(
    rf"""(authorization{_QUOTE}[ \t]{{0,8}}[=:][ \t]{{0,8}}b?{_QUOTE}(?:[a-z]{{3,10}}[ ])?|\bbearer[ ])[^\s"'\\]++"""
    rf"""|({_NAME}{_QUOTE}[ \t]{{0,8}}[=:][ \t]{{0,8}}|--(?:\w{{1,20}}-)?{_NAME}(?:["'],)?[ ])(?:{_VALUE})""",
    re.IGNORECASE,
)
_KNOWN_SHAPES = re.compile(
    r"\bxox[a-z]-[\w-]{10,}+|\bgh[pousr]_\w{30,}+|\bA[KS]IA[A-Z0-9]{16}\b|\beyJ[\w.-]{40,}+"
    r"|(?<=hooks\.slack\.com/services/)[\w/]++|(?<=/bot)\d{5,15}:[\w-]{30,}+"
)


def mask_secrets(text: str, secrets: Iterable[str] = ()) -> str:
    """`secrets` are our own. The password of one that is a URL is masked on its own too."""
    text = _PRIVATE_KEY.sub(f"{MASK} (a private key)", text)
    text = _URL_AFTER_USER.sub(_without_password, text)
    text = _LABELLED.sub(lambda match: (match[1] or match[2]) + MASK, text)
    text = _KNOWN_SHAPES.sub(MASK, text)
    # Last, because a password such as "password" would hide the labels from the patterns.
    for secret in sorted(_spellings(secrets), key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def _without_password(match: re.Match[str]) -> str:
    # Up to the last "@", because passwords contain them.
    _, at, host = match[2].rpartition("@")
    return f"{match[1]}{MASK}@{host}" if at else match[0]


def _spellings(secrets: Iterable[str]) -> set[str]:
    found = set()
    for secret in secrets:
        url = _URL_AFTER_USER.search(secret)
        password = url[2].rpartition("@")[0] if url else ""
        found |= {secret, password, unquote(password)}
    return {spelling for spelling in found if len(spelling) >= SHORTEST_SECRET}
