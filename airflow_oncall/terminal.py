"""Others' text, made safe for a terminal."""

from collections.abc import Iterable, Sequence

from rich.table import Column, Table
from rich.text import Text


def plain(text: str, style: str = "") -> Text:
    """No markup or escape sequence takes effect."""
    return Text("".join(character if character.isprintable() else " " for character in text), style)


def plain_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=None, pad_edge=False, show_header=any(headings))
    for row in rows:
        table.add_row(*map(plain, row))
    return table
