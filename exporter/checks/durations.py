"""Reports runs that are running long or will end after the next is due, and DAGs that are getting slower."""

from collections.abc import Iterator
from math import ceil, floor

from exporter.checks.model import AirflowVerdicts, DagVerdict
from exporter.problems import kinds
from exporter.problems.details import LongRun
from exporter.problems.problem import Problem
from exporter.settings import MINUTE
from exporter.stats.timing.model import FinishRange, RunningRun, Timing
from exporter.words import count, duration

_FINISH_STEP = 10 * MINUTE
"""A long run's expected finish is rounded outwards to this step, so that the problem's details seldom change."""


def duration_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    dag, timing, links = verdict.dag, verdict.timing, airflow.links
    long_runs = []
    for running in timing.running:
        if running.long:
            run, span = running.run, running.finish_range
            details = LongRun(
                run.run_id,
                run.started,
                running.usual,
                running.limit,
                running.current_task,
                finish_earliest=floor(span.earliest / _FINISH_STEP) * _FINISH_STEP if span else None,
                finish_latest=ceil(span.latest / _FINISH_STEP) * _FINISH_STEP if span else None,
            )
            long_runs.append(
                Problem(
                    kinds.RUNNING_LONG,
                    dag.dag_id,
                    _progress(running, airflow.now),
                    links.run(run),
                    dag,
                    run_id=run.run_id,
                    task=running.current_task or "",
                    details=details,
                )
            )
    yield from long_runs
    if timing.about_to_overrun:
        detail = "a run is expected to end after the next is due"
        cause = long_runs[0].id if long_runs else None
        yield Problem(kinds.ABOUT_TO_OVERRUN, dag.dag_id, detail, links.dag(dag.dag_id), dag, cause=cause)
    if timing.getting_slower:
        yield Problem(kinds.GETTING_SLOWER, dag.dag_id, _rise(timing), links.dag(dag.dag_id), dag)


def time_left(expected: FinishRange, now: float) -> str:
    least, most = expected.earliest - now, duration(expected.latest - now)
    span = f"{duration(least)} to {most}" if least >= 1 and duration(least) != most else f"up to {most}"
    if not expected.runs:
        return f"perhaps {span} more, but no recent run lasted as long"
    return f"likely {span} more ({count(expected.runs, 'recent run')} lasted as long)"


def _progress(running: RunningRun, now: float) -> str:
    usual = "no baseline" if running.usual is None else f"usually {duration(running.usual)}"
    progress = f"{duration(running.elapsed)} so far, {usual}"
    if running.finish_range:
        return f"{progress}; {time_left(running.finish_range, now)}"
    if running.waits_in and running.expected_finish is None:
        return f"{progress}; it waits in {running.waits_in[0]}, with no end in sight"
    return progress


def _rise(timing: Timing) -> str:
    if step := timing.step_up:
        return (
            f"it stepped up from {duration(step.before)} to {duration(step.after)},"
            f" and has stayed there for {count(step.runs, 'run')}"
        )
    return f"its recent runs take {timing.stats.trend:.1f} times as long as its earlier ones"
