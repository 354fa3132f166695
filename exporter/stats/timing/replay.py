"""Replays a DAG's past runs for backtests, giving each run only the history that existed when it started."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from exporter.model.facts import Dag, DagFacts, Run
from exporter.model.retention import retained
from exporter.stats.timing.dag_timing import DagTiming
from exporter.thresholds import Thresholds


class Replayed(NamedTuple):
    run: Run
    earlier: tuple[Run, ...]
    """The finished runs that the service would have had in memory when `run` started, newest first."""
    dag_timing: DagTiming


def replay(dag: Dag, history: Iterable[Run], wanted: Iterable[Run], thresholds: Thresholds) -> Iterator[Replayed]:
    """Yields each of the finished runs in `wanted`, by start time, with the history that existed at its start."""
    to_come = sorted(((run.ended, run.id, run) for run in history if run.finished and run.ended), reverse=True)
    held: tuple[Run, ...] = ()
    dag_timing = None
    for started, _, run in sorted((run.started, run.id, run) for run in wanted if run.started):
        ended = []
        while to_come and to_come[-1][0] < started:
            ended.append(to_come.pop()[2])
        held = retained([*ended, *held], started)
        dag_timing = DagTiming(DagFacts(dag, held, {}), thresholds, dag_timing)
        yield Replayed(run, held, dag_timing)
