"""What is wrong now, for a terminal."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from airflow_oncall.summary import summarize
from exporter.snapshot import Snapshot

_SOURCE_STYLES = {"up": "green", "down": "bold red", "not configured": "dim"}


def plain(text: str, style: str = "") -> Text:
    """Others' text, with no markup or escape sequence taking effect."""
    return Text("".join(character if character.isprintable() else " " for character in text), style)


def print_status(snapshot: Snapshot) -> None:
    summary, console = summarize(snapshot), Console(highlight=False)
    console.print(plain(summary.headline, "bold red" if summary.blind or summary.problems else "bold green"))
    if summary.problems:
        columns = Column(no_wrap=True), Column(overflow="fold"), Column(overflow="fold"), Column(overflow="fold")
        table = Table(*columns, box=None, show_header=False, pad_edge=False)
        for problem in summary.problems:
            table.add_row(
                plain(problem.kind, "red" if problem.urgent else "yellow"),
                plain(problem.subject, f"bold link {problem.url}" if problem.url else "bold"),
                plain(problem.detail),
                plain(problem.owners, "dim"),
            )
        console.print("", table)
    console.print()
    for source in summary.sources:
        line = f"{source.name:<10} {source.state}" + (f": {source.error}" if source.error else "")
        console.print(plain(line, _SOURCE_STYLES[source.state]), soft_wrap=True)
