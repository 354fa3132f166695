"""Parses the markup of chat messages, a tiny subset of HTML, into spans of styled text.

It has `<b>`, `<i>`, `<code>`, `<pre>`, `<a href="">`, `<mention who="HANDLE">`, entities and plain line breaks. Because
it is HTML, a template's autoescaping keeps users' text from being read as markup.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from html.parser import HTMLParser
from itertools import groupby
from urllib.parse import quote

from exporter.printable import printable

_TAGS = ("b", "i", "code", "pre", "a", "mention")
_WEB_ADDRESS = re.compile(r"https?://[^\s/?#]", re.IGNORECASE)


@dataclass(frozen=True)
class Span:
    """A stretch of a chat message's text in one style, such as bold or a link.

    A code block (`pre`) or a mention (`who`, the person's handle) is never combined with another style.
    """

    text: str
    bold: bool = False
    italic: bool = False
    code: bool = False
    pre: bool = False
    url: str | None = None
    who: str | None = None


Message = Sequence[Span]


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.spans: list[Span] = []
        self._open: dict[str, dict[str, str | None]] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in _TAGS:
            self._open[tag] = dict(attrs)
        else:
            self.handle_data(self.get_starttag_text() or "")

    def handle_endtag(self, tag: str) -> None:
        if tag in _TAGS:
            self._open.pop(tag, None)
        else:
            self.handle_data(f"</{tag}>")

    def handle_data(self, data: str) -> None:
        text, tags = printable(data), self._open
        if "pre" in tags:
            self.spans.append(Span(text, pre=True))
        elif who := tags.get("mention", {}).get("who"):
            self.spans.append(Span(text, who=printable(who).strip()))
        else:
            url = safe_url(tags.get("a", {}).get("href") or "")
            self.spans.append(Span(text, "b" in tags, "i" in tags, "code" in tags, url=url))


def safe_url(href: str) -> str | None:
    """Returns the URL with every character encoded that could end a link in a chat's markup.

    Returns None unless it is an http or https URL.
    """
    href = printable(href).strip()
    return quote(href, safe="%/:?#=&+,;") if _WEB_ADDRESS.match(href) else None


def parse(markup: str) -> list[Span]:
    parser = _Parser()
    parser.feed(markup.strip())
    parser.close()
    spans = []
    for style, run in groupby(parser.spans, lambda span: replace(span, text="")):
        text = "".join(span.text for span in run)
        spans.append(replace(style, text=text.strip("\n") if style.pre else text))
    return [span for span in spans if span.text]


def blocks(message: Message) -> list[list[Span]]:
    """Splits a message into paragraphs and `pre` blocks. The caller adds the line breaks between them."""
    found = []
    for _, run in groupby(message, lambda span: span.pre):
        spans = list(run)
        spans[0] = replace(spans[0], text=spans[0].text.lstrip("\n"))
        spans[-1] = replace(spans[-1], text=spans[-1].text.rstrip("\n"))
        found.append([span for span in spans if span.text])
    return [block for block in found if block]


def on_own_lines(message: Message) -> list[Span]:
    """Returns the message with exactly one line break between each `pre` block and the text around it."""
    return [span for block in blocks(message) for span in (Span("\n"), *block)][1:]


def text_of(message: Message) -> str:
    """Returns the message as plain text, with each link's URL in brackets after the link's text."""
    return "".join(
        f"{span.text} ({span.url})" if span.url and span.url != span.text else span.text
        for span in on_own_lines(message)
    )


def plain_text(markup: str) -> str:
    return text_of(parse(markup))


def without_mentions(message: Message) -> list[Span]:
    return [replace(span, who=None) for span in message]


def disarm(text: str) -> str:
    """Puts a zero-width space after each @, so that services which find mentions in plain text notify nobody."""
    return text.replace("@", "@\u200b")
