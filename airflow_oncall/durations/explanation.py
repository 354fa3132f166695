"""Prints one run's duration against its usual duration, task by task, for `explain`."""

from datetime import datetime, tzinfo

from rich.console import Console

from airflow_oncall.durations.gantt import most_relevant, print_gantt
from airflow_oncall.durations.story import fine_duration, where_time_went
from airflow_oncall.durations.usual import usual_and_limit
from airflow_oncall.terminal import plain
from exporter.checks.durations import time_left
from exporter.checks.model import DagVerdict
from exporter.model.facts import DagFacts
from exporter.stats.timing.dag_timing import DagTiming
from exporter.stats.timing.model import RunningRun
from exporter.thresholds import Thresholds
from exporter.words import count

_WAITS_NAMED = 3


def print_explanation(
    facts: DagFacts,
    thresholds: Thresholds,
    now: float,
    zone: tzinfo,
    every_task: bool,
    verdict: DagVerdict | None = None,
) -> None:
    """Prints the duration of one DAG run, its usual duration, and a Gantt chart of its tasks.

    `facts` has the DAG's history up to the run to print, which is `facts.runs[0]`. `verdict` is the result of the
    latest check of the DAG. If it is given, its usual duration and expected finish are preferred, because the
    dashboards show those.
    """
    console, run, timing = Console(highlight=False), facts.runs[0], DagTiming(facts, thresholds).timing(now)
    usual, limit = usual_and_limit(run.run_id, verdict.facts if verdict else None, facts, thresholds)
    # Prefer the verdict's expected finish, which includes the time spent waiting for other DAGs.
    across_dags = verdict.timing.running if verdict else ()
    running = next((each for each in (*across_dags, *timing.running) if each.run == run), None)
    seconds = running.elapsed if running else run.duration

    console.print(plain(f"{run.dag_id}  {run.run_id}  {run.state}", "bold"), soft_wrap=True)
    if seconds is None:
        console.print("Airflow has no start or end for this run." if run.finished else "It has not started.")
        return
    started = f"Started {_clock(run.started or now - seconds, zone)}"
    console.print(f"{started} and {'has run for' if running else 'took'} {fine_duration(seconds)}.")
    baseline = (
        f"Usual is {fine_duration(usual)}"
        if usual is not None
        else f"No usual time until {thresholds.baseline_min_runs} runs have succeeded"
    )
    side, style = ("over", "red") if seconds > limit else ("within", "")
    console.print(f"{baseline}; it is {side} its limit of {fine_duration(limit)}.", style=style)
    if running and (outlook := _outlook(running, now, zone)):
        console.print(plain(outlook))

    if steps := timing.steps:
        shown = steps if every_task else most_relevant(steps)
        console.print()
        print_gantt(console, shown, seconds)
        if hidden := len(steps) - len(shown):
            console.print(f"{count(hidden, 'more task')} not shown; --all shows every one.", style="dim")
        if facts.structure is None:
            console.print(
                "Airflow stores no task dependencies for this DAG, so waits and the critical path are unknown."
            )
    console.print()
    console.print(plain(where_time_went(timing.steps, seconds, usual), "bold"))


def _outlook(running: RunningRun, now: float, zone: tzinfo) -> str:
    if running.stopped:
        return "No finish can be expected while the run is stopped."
    if running.expected_finish is None:
        waits = ", ".join(running.waits_in[:_WAITS_NAMED])
        return waits and f"No finish can be expected while it waits in {waits}."
    if expected := running.finish_range:
        between = f"between {_clock(expected.earliest, zone)} and {_clock(expected.latest, zone)}"
        return f"Expected to finish {between}: {time_left(expected, now)}."
    left = running.expected_finish - now
    if left < 1:
        return "At usual durations it would have finished by now."
    return f"Expected to finish at {_clock(now + left, zone)}, in {fine_duration(left)}."


def _clock(moment: float, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(moment, zone):%Y-%m-%d %H:%M:%S %Z}"
