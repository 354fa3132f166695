"""Turns the durations of DAGs and tasks into Prometheus samples."""

from collections.abc import Iterator, Sequence

from exporter.checks.model import DagVerdict
from exporter.metrics import catalog
from exporter.metrics.metric import Column, Sample
from exporter.model.facts import DagFacts
from exporter.model.links import Links
from exporter.model.packed_tasks import ids_of
from exporter.stats.timing.model import DurationStats, Step, Timing

_DIGITS = 3
"""Durations are rounded to milliseconds, because the difference of two Unix times has floating-point noise."""


def duration_samples(facts: DagFacts, stats: DurationStats) -> Iterator[Sample]:
    """Yields the samples about the durations of a DAG's finished runs."""
    dag_id = facts.dag.dag_id
    yield catalog.DAG_HAS_BASELINE.sample(stats.upcoming is not None, dag_id)
    yield catalog.DAG_HAS_EDGES.sample(facts.structure is not None, dag_id)
    yield catalog.DAG_LAST_DURATION.sample(_rounded(stats.last_duration), dag_id)
    yield catalog.DAG_LAST_USUAL_DURATION.sample(_rounded(stats.last_usual), dag_id)
    yield catalog.DAG_TREND_RATIO.sample(_rounded(stats.trend), dag_id)
    yield catalog.DAG_SPREAD_RATIO.sample(_rounded(stats.spread), dag_id)
    yield catalog.DAG_SCHEDULE_INTERVAL.sample(stats.interval, dag_id)
    for runs_ago, run in enumerate(facts.runs[: catalog.RUNS_DEEP]):
        yield catalog.DAG_RUN_DURATION.sample(_rounded(run.duration), dag_id, str(runs_ago))


def timing_samples(verdict: DagVerdict, links: Links) -> Iterator[Sample]:
    """Yields the samples about whether a DAG is slow, and about its current or next run."""
    dag_id, timing, stats = verdict.dag.dag_id, verdict.timing, verdict.timing.stats
    yield catalog.DAG_LONG_RUNNING.sample(timing.running_long, dag_id)
    yield catalog.DAG_GETTING_SLOWER.sample(timing.getting_slower, dag_id)
    yield catalog.DAG_ABOUT_TO_OVERRUN.sample(timing.about_to_overrun, dag_id)
    yield catalog.DAG_LONG_RUNS.sample(timing.long_runs, dag_id)
    if timing.running:
        yield from _running_samples(dag_id, timing, links)
    elif stats.upcoming:
        yield catalog.DAG_USUAL_DURATION.sample(_rounded(stats.upcoming.usual), dag_id)
        yield catalog.DAG_DURATION_LIMIT.sample(_rounded(stats.upcoming.limit), dag_id)


def timing_task_samples(facts: DagFacts, steps: Sequence[Step]) -> Iterator[Column]:
    dag_id = facts.dag.dag_id
    task_ids = [step.task.task_id for step in steps]
    # The dashboard's grid of task states also has rows for tasks that only older runs had.
    shown = set[str]().union(*(ids_of(facts.tasks.get(run.id, ())) for run in facts.runs[: catalog.RUNS_DEEP]))
    labels = [(dag_id, task_id) for task_id in task_ids]
    rows = labels + [(dag_id, task_id) for task_id in sorted(shown.difference(task_ids))]
    yield Column(catalog.TASK_POSITION, rows, list(range(len(rows))))
    yield Column(catalog.TASK_LAST_START_OFFSET, labels, [step.offset for step in steps], _DIGITS)
    yield Column(catalog.TASK_LAST_DURATION, labels, [step.duration for step in steps], _DIGITS)
    yield Column(catalog.TASK_LAST_WAIT, labels, [step.wait for step in steps], _DIGITS)
    yield Column(catalog.TASK_USUAL_DURATION, labels, [step.usual for step in steps], _DIGITS)
    yield Column(catalog.TASK_CRITICAL, labels, [step.critical or None for step in steps])


def _running_samples(dag_id: str, timing: Timing, links: Links) -> Iterator[Sample]:
    oldest = timing.running[0]
    run = oldest.run
    yield catalog.DAG_RUN_ELAPSED.sample(_rounded(oldest.elapsed), dag_id)
    yield catalog.DAG_CURRENT_RUN_INFO.sample(1, dag_id, run.run_id, oldest.current_task or "", links.run(run))
    yield catalog.DAG_EXPECTED_FINISH.sample(oldest.expected_finish, dag_id)
    if oldest.finish_range:
        yield catalog.DAG_FINISH_EARLIEST.sample(oldest.finish_range.earliest, dag_id)
        yield catalog.DAG_FINISH_LATEST.sample(oldest.finish_range.latest, dag_id)
    yield catalog.DAG_USUAL_DURATION.sample(_rounded(oldest.usual), dag_id)
    yield catalog.DAG_DURATION_LIMIT.sample(_rounded(oldest.limit), dag_id)
    worst: dict[str, float] = {}
    for step in (step for running in timing.running for step in running.steps if step.task.state == "running"):
        if step.excess is not None and step.excess > worst.get(step.task.task_id, 0):
            worst[step.task.task_id] = step.excess
    for task_id, excess in worst.items():
        yield catalog.TASK_OVER_USUAL.sample(_rounded(excess), dag_id, task_id)


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, _DIGITS)
