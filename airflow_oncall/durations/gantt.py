"""Draws a run's tasks as a Gantt chart in text, which can be read without colour."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from airflow_oncall.durations.story import fine_duration
from airflow_oncall.terminal import plain
from exporter.model.facts import NO_STATE
from exporter.stats.timing.model import Step
from exporter.stats.timing.timeline import is_done

MOST_ROWS = 40
_HEADINGS = ("waited", "worked", "vs usual")
_LEAST_WIDTH = 12


def most_relevant(steps: Sequence[Step]) -> list[Step]:
    """Picks at most `MOST_ROWS` tasks for the Gantt chart, and returns them in their original order.

    Failed and running tasks are picked first, then those on the critical path, then those that waited or overran their
    usual time the most.
    """

    def weight(step: Step) -> tuple[bool, bool, float]:
        seconds = (step.duration if step.excess is None else step.excess) or 0
        under_way_or_failed = step.duration is not None and step.task.state != "success"
        return under_way_or_failed, step.critical, seconds + (step.wait or 0)

    chosen = {step.task.task_id for step in sorted(steps, key=weight, reverse=True)[:MOST_ROWS]}
    return [step for step in steps if step.task.task_id in chosen]


def print_gantt(console: Console, steps: Sequence[Step], span: float) -> None:
    """Prints the chart, one row per task. `span` is the run's length in seconds."""
    span = max(span, *((step.offset or 0) + (step.duration or 0) for step in steps if step.offset is not None), 0.001)
    columns = [column for column in zip(_HEADINGS, *map(_figures, steps), strict=True) if any(column[1:])]
    room = console.width - sum(max(map(len, column)) + 2 for column in columns) - 2
    longest_name = max(_name(step, console.width).cell_len for step in steps)
    name_width = min(max(longest_name, len("  task")), max(room * 3 // 5, _LEAST_WIDTH))
    bar_width = max(room - name_width, _LEAST_WIDTH)
    waiting, working = (".", "#") if console.options.ascii_only else ("·", "█")

    table = Table(
        Column("  task", width=name_width, overflow="fold"),
        Column("0" + fine_duration(span).rjust(bar_width - 1), width=bar_width, no_wrap=True, overflow="crop"),
        *(Column(column[0], justify="right", no_wrap=True) for column in columns),
        box=None,
        pad_edge=False,
    )
    for row, step in enumerate(steps, 1):
        bar = _bar(step, bar_width, span, waiting, working)
        table.add_row(_name(step, name_width), bar, *(column[row] for column in columns))
    console.print(table)
    console.print(
        f"* critical path   {waiting * 2} waiting   {working * 2} working   > unfinished   xx failed", style="dim"
    )


def _name(step: Step, width: int) -> Text:
    """Returns a task's label in the chart. A long id loses its middle, since ids mostly differ at their ends."""
    task, name = step.task, step.task.task_id
    note = f" [{task.instances}]" if task.instances > 1 else f" (try {task.retries + 1})" if task.retries else ""
    room = max(width - len(note) - 2, 8)
    if len(name) > room:
        name = f"{name[: room // 3]}..{name[room // 3 + 2 - room :]}"
    return plain(f"{'*' if step.critical else ' '} {name}{note}", "bold" if step.critical else "")


def _figures(step: Step) -> tuple[str, str, str]:
    spent = step.wait, step.duration
    if step.only_waits and step.duration is not None:
        spent = (step.wait or 0) + step.duration, None
    wait, work = ("" if seconds is None else fine_duration(seconds) for seconds in spent)
    excess = "" if step.excess is None else ("-" if step.excess < 0 else "+") + fine_duration(abs(step.excess))
    return wait, work, excess


def _bar(step: Step, width: int, span: float, waiting: str, working: str) -> Text:
    state = step.task.state
    if step.offset is None:
        never_ran = "not started" if state == NO_STATE else state
        return plain(never_ran if step.duration is None else "before the clear", "dim")
    start = min(round(step.offset / span * width), width - 1)
    ready = min(round((step.offset - (step.wait or 0)) / span * width), start)
    end = max(round((step.offset + (step.duration or 0)) / span * width), start + 1)
    block, colour = waiting if step.only_waits else working, "yellow" if step.critical else "green"
    if state == "failed":
        block, colour = "x", "red"
    work = block * (end - start - 1) + (block if is_done(step.task) else ">")
    return Text.assemble(" " * ready, waiting * (start - max(0, ready)), (work, colour))
