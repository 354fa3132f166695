"""The geometry of a DAG's charts, in per cent, so that they fit any screen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from airflow_oncall.durations.gantt import most_telling
from airflow_oncall.durations.story import where_time_went
from exporter.checks.model import DagVerdict
from exporter.model.facts import Run
from exporter.standing import Tone
from exporter.stats.timing.dag_timing import DagTiming
from exporter.stats.timing.model import Baseline, RunningRun, Step
from exporter.stats.timing.timeline import is_done
from exporter.thresholds import Thresholds

MOST_RUNS = 40
_THINNEST = 0.01
_HEADROOM = 1.1
_TALLEST = 3
"""In limits. One run that hung for days must not flatten the others."""


class GanttRow(NamedTuple):
    step: Step
    ready: float
    start: float
    width: float
    usual: float | None
    """Where it would end at its usual duration."""
    tone: Tone


class Gantt(NamedTuple):
    run: Run
    running: RunningRun | None
    seconds: float | None
    baseline: Baseline | None
    span: float
    rows: Sequence[GanttRow]
    hidden: int
    story: str


class Column(NamedTuple):
    run: Run
    seconds: float
    height: float
    tone: Tone


class Durations(NamedTuple):
    columns: Sequence[Column]
    """Oldest first."""
    baseline: Baseline | None
    top: float
    """The seconds at full height."""


def gantt_of(verdict: DagVerdict, run: Run, thresholds: Thresholds, now: float, every_task: bool = False) -> Gantt:
    facts = verdict.facts
    as_it_was = DagTiming(replace(facts, runs=facts.runs[facts.runs.index(run) :]), thresholds)
    running = next((each for each in verdict.timing.running if each.run == run), None)
    steps = running.steps if running else as_it_was.timing(now).steps
    seconds, baseline = running.elapsed if running else run.duration, as_it_was.baseline(run)
    ends = (step.offset + (step.duration or 0) for step in steps if step.offset is not None)
    span = max(0.001, seconds or 0, *ends)
    shown = steps if every_task else most_telling(steps)
    # Of a run that a failure cut short, the bottleneck is beside the point.
    told = steps and not any(step.task.failed for step in steps)
    story = where_time_went(steps, seconds, baseline.usual if baseline else None) if told and seconds else ""
    rows = [_row(step, span) for step in shown]
    return Gantt(run, running, seconds, baseline, span, rows, len(steps) - len(shown), story)


def _row(step: Step, span: float) -> GanttRow:
    offset = step.offset or 0
    # The mark would cover a very short bar.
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


def durations_of(verdict: DagVerdict, thresholds: Thresholds) -> Durations:
    timing, baseline = DagTiming(verdict.facts, thresholds), verdict.timing.habits.upcoming
    running = {each.run: each for each in verdict.timing.running}
    bad = {failure.run for failure in verdict.unfixed}
    lengths = ((run, running[run].elapsed if run in running else run.duration) for run in verdict.facts.runs)
    measured = [(run, seconds) for run, seconds in lengths if seconds is not None][:MOST_RUNS]
    longest = max((seconds for _, seconds in measured), default=0)
    if baseline:
        longest = min(max(longest, baseline.limit), _TALLEST * baseline.limit)
    top = max(longest * _HEADROOM, 0.001)

    def tone(run: Run) -> Tone:
        if run.state == "failed" or run in bad:
            return Tone.PAGE
        if run in running:
            return Tone.NOTICE if running[run].long else Tone.RUNNING
        return Tone.NOTICE if timing.ran_long(run) else Tone.GOOD

    columns = [Column(run, seconds, min(100 * seconds / top, 100), tone(run)) for run, seconds in reversed(measured)]
    return Durations(columns, baseline, top)
