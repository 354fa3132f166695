"""Masks secrets in text that others wrote, before it reaches the chat, our log or our error messages.

A secret is recognised by its label, its place, its vendor's prefix or its randomness, or because it is in our config.
The text can be hostile, so every pattern must run in linear time: each repetition is either short or possessive.
"""

import json
import re
from collections.abc import Iterable
from functools import lru_cache, partial
from urllib.parse import quote, quote_plus, unquote

from exporter.printable import printable
from exporter.random_tokens import replace_random_tokens
from exporter.secret_patterns import LABELLED, PASSWORD_OPTIONS, VENDOR_PREFIXES

MASK = "***"
# Masking anything shorter would shred the text, and give the secret away by its gaps.
SHORTEST_SECRET = 4
# Masking these common words everywhere would give them away too: anybody can guess the word in "/opt/***/dags".
STOCK_PASSWORDS = frozenset(
    """
    admin airflow data default grafana mysql oncall password postgres postgresql python reader redis root secret
    test token user viewer warehouse
    """.split()  # noqa: SIM905
)
_LONGEST_CACHED = 500

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----).)*+-----END [A-Z ]{0,40}-----|(?:(?:\s|\\[nr])*+[A-Za-z0-9+/=]{40,}+)*+)",
    re.DOTALL,
)
_LINE_BREAK = re.compile(r"\r\n?|[\v\f\x1c-\x1e\x85]")
_URL_AFTER_USER = re.compile(r"(://[^\s:/]*+:)(\S*+)")

_ABOUT_A_LOGIN = re.compile(
    r"""(?:pass|pwd|secret|token|login|log in|auth|credential).*|(?<!\[)['"]$|\w:$""", re.IGNORECASE
)
_NAMES_SOMETHING = re.compile(
    r"""(?:user|name|role|database|db|schema|host|owner)['"]?[ =:]{1,3}['"]?$""", re.IGNORECASE
)


def mask_secrets(text: str, secrets: Iterable[str] = ()) -> str:
    """Returns `text` with passwords, tokens and keys replaced by `***`.

    `secrets` are the secrets in our own config. If one is a URL, its password is also masked where it appears alone.
    """
    mask = _mask_recent if len(text) <= _LONGEST_CACHED else _mask
    return mask(text, frozenset(secrets))


def _mask(text: str, secrets: frozenset[str]) -> str:
    spellings = _spellings(secrets)
    # Mask both before and after removing invisible characters. Such a character may be all that separates a secret from
    # a word, or it may split a secret, as the NULs of UTF-16 do.
    masked = _masked(text, spellings)
    shown = printable(_LINE_BREAK.sub("\n", masked))
    return masked if shown == masked else _masked(shown, spellings)


# Each refresh masks the detail of every open problem again, and most details have not changed.
_mask_recent = lru_cache(1000)(_mask)


def _masked(text: str, spellings: set[str]) -> str:
    stock = {spelling for spelling in spellings if spelling.lower() in STOCK_PASSWORDS}
    # Mask our own secrets first, because a pattern could match part of one and leave the rest unrecognised.
    for secret in sorted(spellings - stock, key=len, reverse=True):
        if not secret.isalpha():
            text = text.replace(secret, MASK)
    text = _PRIVATE_KEY.sub(f"{MASK} (a private key)", text)
    text = _URL_AFTER_USER.sub(_without_password, text)
    for labelled in LABELLED:
        text = labelled.sub(rf"\1{MASK}", text)
    for command, option in PASSWORD_OPTIONS:
        text = command.sub(partial(_without_option, option), text)
    text = replace_random_tokens(VENDOR_PREFIXES.sub(MASK, text), MASK)
    # Mask secrets that are plain words last: masking a secret such as "pass" would hide the labels from the patterns.
    for secret in sorted(spellings - stock, key=len, reverse=True):
        text = text.replace(secret, MASK)
    for word in stock:
        text = re.sub(rf"(?<![\w/.-]){word}(?![\w/=-]|\.\w)", _unless_in_prose, text)
    return text


def _without_password(match: re.Match[str]) -> str:
    # The password runs up to the last "@", because a password can contain one.
    _, at, host = match[2].rpartition("@")
    return f"{match[1]}{MASK}@{host}" if at else match[0]


def _without_option(option: re.Pattern[str], command: re.Match[str]) -> str:
    return option.sub(rf"\1{MASK}", command[0])


def _unless_in_prose(word: re.Match[str]) -> str:
    before = word.string[max(0, word.start() - 40) : word.start()].rpartition("\n")[2]
    is_url_user = word.string.startswith(f":{MASK}", word.end())
    could_be_password = _ABOUT_A_LOGIN.search(before) and not _NAMES_SOMETHING.search(before) and not is_url_user
    return MASK if could_be_password else word[0]


def _spellings(secrets: Iterable[str]) -> set[str]:
    found = set()
    for secret in secrets:
        url = _URL_AFTER_USER.search(secret)
        password = url[2].rpartition("@")[0] if url else ""
        for plain in (secret, password, unquote(password)):
            encoded = plain.encode(errors="replace")
            found |= {plain, quote(encoded, safe=""), quote_plus(encoded), json.dumps(plain)[1:-1], repr(plain)[1:-1]}
    return {spelling for spelling in found if len(spelling) >= SHORTEST_SECRET}
