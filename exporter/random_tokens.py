"""Finds secrets that have no label: long strings of characters that no person would have chosen.

Entropy cannot tell a key from a long table name or a hash, so the test is how often letter case and digits alternate.
"""

import re

SHORTEST_PART = 20
SHORTEST_WITH_SEPARATORS = 30

_RUN = re.compile(rf"[A-Za-z0-9+/_-]{{{SHORTEST_PART},}}+={{0,2}}")
_PART = re.compile(rf"[A-Za-z0-9]{{{SHORTEST_PART},}}+={{0,2}}")
# A word, an abbreviation or a number.
_PIECE = re.compile(r"[A-Z]?[a-z]++|[A-Z](?:[A-Z](?![a-z]))*+|[0-9]++")
_PRONOUNCEABLE = re.compile(r"(?=.{3})(?:[^aeiouy]{0,3}+[aeiouy]{1,2}+)++[^aeiouy]{0,3}+|[0-9]{4,}+", re.IGNORECASE)
_HEX_OR_ULID = re.compile(r"(?i:(?:0x|[a-z])?[0-9a-f]++)|0[0-7][0-9A-HJKMNP-TV-Z]{24}")
_ID_LABEL = re.compile(
    r"(?:(?:run|job|request|query|trace|task|execution|operation)[ _-]?id|sha\d{1,3}|md5|digest|etag|checksum)\W{1,4}$",
    re.IGNORECASE,
)
_ID_PREFIXES = ("job_", "sha256-", "sha512-")


def replace_random_tokens(text: str, replacement: str) -> str:
    def in_part(part: re.Match[str]) -> str:
        return replacement if _is_random_part(part[0].rstrip("=")) else part[0]

    def in_run(run: re.Match[str]) -> str:
        if run[0].startswith(_ID_PREFIXES) or _ID_LABEL.search(text[max(0, run.start() - 20) : run.start()]):
            return run[0]
        # Base64 contains the same separators as paths and names, so judge the whole string before its parts.
        if len(run[0]) >= SHORTEST_WITH_SEPARATORS and _is_random_mixed_case(run[0]):
            return replacement
        return _PART.sub(in_part, run[0])

    return _RUN.sub(in_run, text)


def _is_random_part(part: str) -> bool:
    if _HEX_OR_ULID.fullmatch(part):
        return False
    if part.islower() or part.isupper():
        pieces = _PIECE.findall(part)
        return len(part) >= 24 and len(pieces) >= 6 and _share_of_words(pieces) < 0.6
    return _is_random_mixed_case(part)


def _is_random_mixed_case(token: str) -> bool:
    upper, lower = sum(map(str.isupper, token)), sum(map(str.islower, token))
    if min(upper, lower) < len(token) / 7:
        return False
    pieces = _PIECE.findall(token)
    # Random base62 starts a piece at every second character, and camel case at about every fifth.
    pieces_per_character = len(pieces) / sum(map(len, pieces))
    return pieces_per_character > 0.28 and _share_of_words(pieces) < pieces_per_character + 0.12


def _share_of_words(pieces: list[str]) -> float:
    return sum(len(piece) for piece in pieces if _PRONOUNCEABLE.fullmatch(piece)) / sum(map(len, pieces))
