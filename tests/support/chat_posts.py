"""A chat message as its reader sees it, on any service."""

from dataclasses import dataclass, field
from html.parser import HTMLParser
from typing import NamedTuple

EVERYONE = "everyone"
EYES = "👀"
EMOJI_NAMES = {EYES: "eyes", "👍": "+1"}


@dataclass
class View:
    raw_text: str = ""
    styled: list = field(default_factory=list)
    """Pairs of a style (bold, italic, code, pre, or a tag that we never send) and its text."""
    links: list = field(default_factory=list)

    def add(self, text, styles=()):
        self.raw_text += text
        self.styled += [(style, _visible(text)) for style in styles]


@dataclass
class Post:
    id: str
    root: str | None
    view: View
    alerted: set
    channel: str
    edits: int = 0

    @property
    def text(self):
        return _visible(self.view.raw_text).strip()

    @property
    def links(self):
        return self.view.links

    def in_style(self, style):
        return "".join(text for name, text in self.view.styled if name == style).strip("\n")

    def edit(self, view):
        self.view = view
        self.edits += 1


@dataclass
class Said:
    """A message of somebody else's."""

    id: str
    root: str | None
    channel: str
    by: str
    text: str
    at: float
    edited: bool = False


class Reaction(NamedTuple):
    message_id: str
    by: str
    emoji: str
    at: float


def _visible(text):
    return text.replace("\u200b", "").replace("\u00a0", " ")


class _HtmlReader(HTMLParser):
    def __init__(self):
        super().__init__()
        self.view = View()
        self._styles = []

    def handle_starttag(self, tag, attrs):
        if tag == "br" or (tag == "pre" and not self.view.raw_text.endswith("\n")):
            self.view.add("\n")
        if tag == "a":
            self.view.links.append(dict(attrs)["href"])
        elif tag not in ("br", "p"):
            self._styles.append({"b": "bold", "strong": "bold", "i": "italic", "em": "italic"}.get(tag, tag))
            self.view.styled.append((self._styles[-1], ""))

    def handle_endtag(self, tag):
        if tag not in ("a", "br", "p"):
            self._styles.pop()
        if tag == "pre" and not self.view.raw_text.endswith("\n"):
            self.view.add("\n")

    def handle_data(self, data):
        self.view.add(data, ["pre"] if "pre" in self._styles else self._styles)


def read_html(html):
    reader = _HtmlReader()
    reader.feed(html.replace("</pre>\n", "</pre>"))
    reader.close()
    return reader.view
