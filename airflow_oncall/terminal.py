"""Makes text that others wrote, such as ids and error messages, safe to print in a terminal."""

from collections.abc import Iterable, Sequence

from rich.table import Column, Table
from rich.text import Text


def plain(text: str, style: str = "") -> Text:
    """Returns `text` in a form in which neither Rich markup nor escape sequences take effect."""
    return Text("".join(character if character.isprintable() else " " for character in text), style)


def plain_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    columns = (Column(heading, overflow="fold") for heading in headings)
    table = Table(*columns, box=None, pad_edge=False, show_header=any(headings))
    for row in rows:
        table.add_row(*map(plain, row))
    return table
