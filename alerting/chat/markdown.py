"""Converts a message to Markdown that looks the same in Mattermost's web app and in its phone apps.

The web app has a Markdown dialect of its own.
"""

import re
from dataclasses import replace
from itertools import groupby

from alerting.chat.markup import Message, Span, blocks, disarm, safe_url

# The web app honours a backslash before only some characters, and before none in what it takes for an address.
# So the others become entities, as does what could begin an address or an emoticon.
_ACTIVE = re.compile(
    r"""
      (?P<harmless> (?<=[A-Za-z0-9])_+(?=[A-Za-z0-9]) | (?<![\w.+-])[0-9]+(?::[0-9]+)+ | \\(?=[A-Za-z0-9]) )
    | (?P<backslash> [`_\[\]>\#|~!] | \.(?=[^\W\d_]{2,4}/) | (?<=www)\. | (?<=www\d)\. )
    | [\\*<$\u2424] | &(?=[\#\w]|\Z) | :(?=\S)
    """,
    re.VERBOSE,
)
_WEB_ADDRESS = re.compile(r"""(https?://[^\s<>"'`|()\[\]]*[\w/=])""", re.IGNORECASE)
_LIST = re.compile(r"^(\d*)([-+]|(?<=\d)[.)](?!\S))", re.MULTILINE)
_UNDERLINE = re.compile("^=", re.MULTILINE)
# Even no-break spaces begin a block of code in the web app.
_INDENT = re.compile(r"^[ \t\u00a0]+", re.MULTILINE)
_LINE_CONTENT = re.compile(r"\S(?:.*\S)?")


def markdown(message: Message) -> str:
    return "\n".join(_fenced(block[0].text) if block[0].pre else _paragraph(block) for block in blocks(message))


def _backticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _fenced(text: str) -> str:
    fence = _backticks(text, 3)
    return f"{fence}\n{text}\n{fence}"


def _paragraph(spans: Message) -> str:
    linked = [part for span in spans for part in _with_addresses_as_links(span)]
    text = "".join(
        _emphasised("".join(map(_inline, run)), "*" * stars)
        for stars, run in groupby(linked, lambda span: 2 * span.bold + span.italic)
    )
    text = _INDENT.sub(lambda indent: "&nbsp;" * len(indent[0]), text)
    return _LIST.sub(r"\1\\\2", _UNDERLINE.sub(_entity("="), text))


def _with_addresses_as_links(span: Span) -> list[Span]:
    """Turns each URL in the text into an explicit link, since Mattermost does not link a URL once it is escaped."""
    if span.who or span.code or span.url:
        return [span]
    parts = enumerate(_WEB_ADDRESS.split(span.text))
    return [replace(span, text=text, url=safe_url(text) if position % 2 else None) for position, text in parts]


def _emphasised(text: str, stars: str) -> str:
    """Wraps each line in `stars`, since Markdown emphasis cannot span lines, nor begin or end with a space."""
    return _LINE_CONTENT.sub(lambda line: stars + line[0] + stars, text)


def _inline(span: Span) -> str:
    if span.who:
        return f"@{span.who}"
    text = span.text.replace("\n", " ") if span.code or span.url else span.text
    if span.code:
        ticks = _backticks(text, 1)
        text = f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"
    else:
        text = _ACTIVE.sub(_escaped, disarm(text))
    return f"[{text}]({span.url})" if span.url else text


def _escaped(found: re.Match[str]) -> str:
    if found["harmless"]:
        return found[0]
    return f"\\{found[0]}" if found["backslash"] else _entity(found[0])


def _entity(character: str) -> str:
    return f"&#{ord(character)};"
