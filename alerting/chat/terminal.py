"""A chat client that prints to standard output, for the demo and for trying out templates."""

import math
import time
from collections.abc import Collection, Sequence
from dataclasses import replace

from rich.console import Console
from rich.style import Style
from rich.text import Text

from alerting.chat.client import Pace, Unreachable
from alerting.chat.markup import Message, Span, on_own_lines

_TITLE_LENGTH = 70
_REMEMBERED = 500

Line = tuple[Span, ...]


class Terminal:
    """Prints chat messages to standard output.

    A terminal has no threads, so a message's first line serves as its id, and replies and edits quote that line.
    """

    destination = pace_shared_by = "terminal"
    pace = Pace(burst=1, per_minute=math.inf)

    def __init__(self) -> None:
        self._shown: dict[str, list[Line]] = {}

    def post(self, message: Message, nonce: str, root_id: str | None = None) -> str:
        lines = _lines(message)
        _show(f"↳ reply to “{root_id}”" if root_id else "new message", lines, indent=6 if root_id else 2)
        title = "".join(span.text for span in message).partition("\n")[0]
        title = title if len(title) <= _TITLE_LENGTH else title[:_TITLE_LENGTH] + "…"
        self._remember(title, lines)
        return title

    def edit(self, message: Message, nonce: str, message_id: str) -> None:
        """Prints the lines that the edit adds or changes, or the whole message if there are none."""
        lines, before = _lines(message), self._shown.get(message_id, [])
        _show(f"✎ edit of “{message_id}”", [line for line in lines if line not in before] or lines, indent=2)
        self._remember(message_id, lines)

    def check(self) -> str:
        return "messages are printed on standard output"

    def unreachable(self, handles: Collection[str]) -> Unreachable:
        return Unreachable([])

    def _remember(self, message_id: str, lines: list[Line]) -> None:
        self._shown[message_id] = lines
        if len(self._shown) > _REMEMBERED:
            del self._shown[next(iter(self._shown))]


def _lines(message: Message) -> list[Line]:
    lines: list[Line] = [()]
    for span in on_own_lines(message):
        for number, text in enumerate(span.text.split("\n")):
            if number:
                lines.append(())
            if text:
                lines[-1] += (replace(span, text=text),)
    return lines


def _show(heading: str, lines: Sequence[Line], indent: int) -> None:
    """Prints a message without wrapping, so that a URL or a command can be copied.

    If the output is not a terminal, links become numbered footnotes.
    """
    console = Console(soft_wrap=True)
    linked = (span.url for line in lines for span in line if span.url and span.url != span.text)
    notes = {} if console.is_terminal else {url: f"[{n}]" for n, url in enumerate(dict.fromkeys(linked), 1)}
    body = [Text.assemble(*(_styled(span, notes.get(span.url or "")) for span in line)) for line in lines]
    body += [Text(f"{note} {url}") for url, note in notes.items()]
    # One write, so that log lines from other threads do not land inside the message.
    with console:
        console.print(Text(f"chat {time.strftime('%H:%M:%S')}  {heading}", style="dim"))
        for line in body:
            console.print(Text(" " * indent) + line)
        console.print()


def _styled(span: Span, note: str | None) -> Text:
    if span.who:
        return Text("@" + span.text.removeprefix("@"), "bold yellow")
    colour = "cyan" if span.code or span.pre else None
    style = Style(bold=span.bold, italic=span.italic, color=colour, underline=bool(span.url), link=span.url)
    return Text(f"{span.text} {note}" if note else span.text, style)
