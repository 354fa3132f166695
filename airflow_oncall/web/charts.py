"""Lays out the web UI's Gantt chart and chart of run durations. Sizes are percentages, so that they fit any screen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from airflow_oncall.durations.gantt import most_relevant
from airflow_oncall.durations.story import where_time_went
from airflow_oncall.durations.usual import UsualAndLimit, usual_and_limit
from exporter.checks.model import DagVerdict
from exporter.model.facts import DagFacts, Run
from exporter.standing import Tone
from exporter.stats.timing.dag_timing import DagTiming
from exporter.stats.timing.model import RunningRun, Step
from exporter.stats.timing.timeline import is_done
from exporter.thresholds import Thresholds

MOST_RUNS = 40
MOST_RUNS_ON_A_PHONE = 10
"""How many runs the chart of durations shows on a phone. With more, the columns would be too thin to tap."""
RUNS_LISTED = 10
_THINNEST = 0.01
_HEADROOM = 1.1
_TALLEST = 3
"""The chart's greatest height, as a multiple of the long-running limit, so that one hung run flattens no others."""


class GanttRow(NamedTuple):
    step: Step
    ready: float
    start: float
    width: float
    usual: float | None
    """Where the task's bar would end at the task's usual duration."""
    tone: Tone


class Gantt(NamedTuple):
    run: Run
    running: RunningRun | None
    seconds: float | None
    norm: UsualAndLimit
    span: float
    rows: Sequence[GanttRow]
    hidden: int
    story: str
    tasks_unread: bool


class Column(NamedTuple):
    run: Run
    seconds: float
    height: float
    tone: Tone
    on_a_phone: bool


class Durations(NamedTuple):
    columns: Sequence[Column]
    """One column for each run, oldest first."""
    norm: UsualAndLimit
    """The usual duration and long-running limit of the run that the Gantt chart shows."""
    top: float
    """The duration, in seconds, of a column at full height."""


class RunList(NamedTuple):
    """One page of the list of a DAG's runs: the page that holds the run shown in the Gantt chart."""

    runs: Sequence[Run]
    """The runs on this page, newest first."""
    previous: Run | None
    next: Run | None
    older_page: Run | None
    newer_page: Run | None


def gantt_of(
    verdict: DagVerdict, run: Run, archived: DagFacts | None, thresholds: Thresholds, now: float, every_task: bool
) -> Gantt:
    """Lays out the Gantt chart of `run`.

    The tasks of the DAG's newest runs come from `verdict`, the result of the latest check of the DAG. For an older run
    they come from `archived`, which the caller has read from Airflow.
    """
    facts = verdict.facts
    as_it_was = archived or replace(facts, runs=facts.runs[facts.runs.index(run) :])
    running = next((each for each in verdict.timing.running if each.run == run), None)
    steps = running.steps if running else DagTiming(as_it_was, thresholds).timing(now).steps
    seconds = running.elapsed if running else run.duration
    norm = usual_and_limit(run.run_id, facts, archived, thresholds)
    ends = (step.offset + (step.duration or 0) for step in steps if step.offset is not None)
    span = max(0.001, seconds or 0, *ends)
    shown = steps if every_task else most_relevant(steps)
    # If a failure cut the run short, do not say where its time went.
    ran_through = steps and not any(step.task.failed for step in steps)
    story = where_time_went(steps, seconds, norm.usual) if ran_through and seconds else ""
    rows, tasks_unread = [_row(step, span) for step in shown], archived is None and run.id not in facts.tasks
    return Gantt(run, running, seconds, norm, span, rows, len(steps) - len(shown), story, tasks_unread)


def runs_around(verdict: DagVerdict, run: Run) -> RunList:
    runs = verdict.facts.runs
    position = runs.index(run)
    first = position - position % RUNS_LISTED
    neighbours = (position + 1, position - 1, first + RUNS_LISTED, first - 1)
    return RunList(runs[first : first + RUNS_LISTED], *(runs[at] if 0 <= at < len(runs) else None for at in neighbours))


def _row(step: Step, span: float) -> GanttRow:
    offset = step.offset or 0
    # Leave out the mark for a very short usual duration, where it would hide the bar.
    usual_end = offset + step.usual if step.usual and step.usual > _THINNEST * span else None
    if step.task.state == "failed":
        tone = Tone.PAGE
    elif not is_done(step.task):
        tone = Tone.RUNNING
    else:
        tone = Tone.GOOD if step.task.state == "success" else Tone.INFO
    return GanttRow(
        step,
        ready=100 * max(offset - (step.wait or 0), 0) / span,
        start=100 * offset / span,
        width=100 * (step.duration or 0) / span,
        usual=100 * usual_end / span if usual_end is not None and usual_end <= span else None,
        tone=tone,
    )


def durations_of(verdict: DagVerdict, thresholds: Thresholds, gantt: Gantt) -> Durations:
    timing, norm = DagTiming(verdict.facts, thresholds), gantt.norm
    running = {each.run: each for each in verdict.timing.running}
    bad = {failure.run for failure in verdict.unfixed}
    lengths = {run: running[run].elapsed if run in running else run.duration for run in verdict.facts.runs}
    measured = {run: seconds for run, seconds in lengths.items() if seconds is not None}
    shown = _around(list(measured), gantt.run, MOST_RUNS)
    on_a_phone = _around(shown, gantt.run, MOST_RUNS_ON_A_PHONE)
    longest = max((measured[run] for run in shown), default=0)
    if norm.usual is not None:
        longest = min(max(longest, norm.limit), _TALLEST * norm.limit)
    top = max(longest * _HEADROOM, 0.001)

    def tone(run: Run) -> Tone:
        if run.state == "failed" or run in bad:
            return Tone.PAGE
        if run in running:
            return Tone.NOTICE if running[run].long else Tone.RUNNING
        is_over = measured[run] > norm.limit if run == gantt.run else timing.ran_long(run)
        return Tone.NOTICE if is_over else Tone.GOOD

    def column(run: Run) -> Column:
        return Column(run, measured[run], min(100 * measured[run] / top, 100), tone(run), run in on_a_phone)

    return Durations([column(run) for run in reversed(shown)], norm, top)


def _around(runs: list[Run], chosen: Run, most: int) -> list[Run]:
    """Returns the first `most` of `runs` or, if `chosen` is not among those, `most` runs centred on `chosen`."""
    position = runs.index(chosen) if chosen in runs else 0
    first = 0 if position < most else min(position - most // 2, len(runs) - most)
    return runs[first : first + most]
