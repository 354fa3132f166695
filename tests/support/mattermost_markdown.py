"""How Mattermost draws Markdown: its phone apps follow CommonMark, and its web app has a fork of `marked`."""

import html
import re

from markdown_it import MarkdownIt

from tests.support.chat_posts import read_html

_ESCAPABLE = "`*{}[]()#+-.!_>|~"
_ADDRESS = re.compile(r"([A-Za-z][A-Za-z\d.+-]*:(/|[^\W_]|%)|www\d{0,3}\.|[^\W_]+\.[^\W\d_]{2,4}/)[^\s()<>]*")
_PLAIN = re.compile(r".+?(?=[\n\\<!\[\]`*~&_$]|\b[a-z][a-z0-9.+-]{1,31}:|\bwww\d{0,3}\.|\Z)", re.DOTALL)
_MATHS = re.compile(r"\$[^$\n]+\$(?!\w)")


def _take(state, silent, length, text):
    state.pending += "" if silent else text
    state.pos += length
    return True


def _backslash(state, silent):
    rest = state.src[state.pos : state.posMax]
    if not rest.startswith("\\"):
        return False
    if rest[1:2] and (rest[1] in _ESCAPABLE or re.match(r"\\(?!\w)", rest[1:], re.ASCII)):
        return _take(state, silent, 2, rest[1])
    return _take(state, silent, 1, "\\")


def _text(state, silent):
    """Within what it takes for an address, a backslash is a character like any other."""
    if not (silent or state.linkLevel) and (found := _ADDRESS.match(state.src, state.pos, state.posMax)):
        address = found[0].rstrip("?!.,:;*_~'\"")
        return _take(state, silent, len(address), re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), address))
    if found := _MATHS.match(state.src, state.pos, state.posMax):
        return _take(state, silent, len(found[0]), "(a formula)")
    if state.src[state.pos] in "\n\\<![]`*~&_":
        return False
    plain = _PLAIN.match(state.src, state.pos, state.posMax)[0]
    return _take(state, silent, len(plain), plain)


COMMONMARK = MarkdownIt("commonmark").enable(["strikethrough", "table"])
_WEB = MarkdownIt("commonmark").enable(["strikethrough", "table"])
_WEB.inline.ruler.at("escape", _backslash)
_WEB.inline.ruler.at("text", _text)


def on_a_phone(markdown):
    return read_html(COMMONMARK.render(markdown))


def on_the_web(markdown):
    return read_html(_WEB.render(markdown.replace("\u00a0", " ").replace("\u2424", "\n")))
