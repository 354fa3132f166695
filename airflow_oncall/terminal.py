"""What is wrong now, for a terminal."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from airflow_oncall.summary import summarize
from exporter.problems.kind import Severity
from exporter.snapshot import Snapshot

_SEVERITY_STYLES = {Severity.PAGE: "red", Severity.NOTICE: "yellow", Severity.INFO: "dim"}
_SOURCE_STYLES = {"up": "green", "down": "bold red", "not configured": "dim"}


def plain(text: str, style: str = "") -> Text:
    """Others' text, with no markup or escape sequence taking effect."""
    return Text("".join(character if character.isprintable() else " " for character in text), style)


def print_status(snapshot: Snapshot) -> None:
    summary, console = summarize(snapshot), Console(highlight=False)
    console.print(plain(summary.headline, "bold green" if summary.calm else "bold red"))
    if summary.known:
        columns = Column(no_wrap=True), Column(overflow="fold"), Column(overflow="fold"), Column(overflow="fold")
        table = Table(*columns, box=None, show_header=False, pad_edge=False)
        for problem in summary.known:
            table.add_row(
                plain(problem.kind.name, _SEVERITY_STYLES[problem.severity]),
                plain(problem.subject, f"bold link {problem.url}" if problem.url else "bold"),
                plain(problem.detail),
                plain(", ".join(problem.owners), "dim"),
            )
        console.print("", table)
    console.print()
    for source in summary.sources:
        line = f"{source.name:<10} {source.state}" + (f": {source.error}" if source.error else "")
        console.print(plain(line, _SOURCE_STYLES[source.state]), soft_wrap=True)
