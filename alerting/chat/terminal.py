"""A chat for the demo, and for trying out templates: standard output."""

import math
import time
from collections.abc import Collection

from rich.console import Console
from rich.padding import Padding
from rich.style import Style
from rich.text import Text

from alerting.chat.client import Pace, Unreachable
from alerting.chat.markup import Message, Span, on_own_lines, text_of

_TITLE_LENGTH = 70


class Terminal:
    """A message's id is its first line, which replies and edits quote since they cannot stand under it."""

    destination = pace_shared_by = "terminal"
    pace = Pace(burst=1, per_minute=math.inf)

    def post(self, message: Message, nonce: str, root_id: str | None = None) -> str:
        _show(f"↳ reply to “{root_id}”" if root_id else "new message", message, indent=6 if root_id else 2)
        title = "".join(span.text for span in message).partition("\n")[0]
        return title if len(title) <= _TITLE_LENGTH else title[:_TITLE_LENGTH] + "…"

    def edit(self, message: Message, nonce: str, message_id: str) -> None:
        _show(f"✎ edit of “{message_id}”", message, indent=2)

    def check(self) -> str:
        return "messages are printed on standard output"

    def unreachable(self, handles: Collection[str]) -> Unreachable:
        return Unreachable([])


def _show(heading: str, message: Message, indent: int) -> None:
    console = Console()
    body = Text.assemble(*(_styled(span, console.is_terminal) for span in on_own_lines(message)))
    # One write, so that log lines from other threads do not land inside the message.
    with console:
        console.print(Text(f"chat {time.strftime('%H:%M:%S')}  {heading}", style="dim"))
        console.print(Padding(body, (0, 0, 1, indent), expand=False))


def _styled(span: Span, links_open: bool) -> Text:
    if span.who:
        return Text("@" + span.text.removeprefix("@"), "bold yellow")
    colour = "cyan" if span.code or span.pre else None
    style = Style(bold=span.bold, italic=span.italic, color=colour, underline=bool(span.url), link=span.url)
    return Text(span.text if links_open or span.pre or not span.url else text_of([span]), style)
