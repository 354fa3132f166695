"""Finds the past runs that the current thresholds would have flagged as running long, and prints them as tables."""

from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import NamedTuple

from rich.console import Console
from rich.table import Column, Table

from airflow_oncall.terminal import plain
from exporter.model.facts import Dag, Run
from exporter.sources.airflow_access import Archive
from exporter.stats.timing.finished import could_be_long
from exporter.stats.timing.replay import replay
from exporter.thresholds import Thresholds
from exporter.words import count, duration

NEWEST_SHOWN = 20


class Flag(NamedTuple):
    run: Run
    usual: float | None
    limit: float


class DagBacktest(NamedTuple):
    dag_id: str
    runs: int
    flags: list[Flag]


def backtest_dag(archive: Archive, dag: Dag, since: float, thresholds: Thresholds) -> DagBacktest:
    runs = [run for run in archive.runs(dag.dag_id, since) if run.duration is not None]
    flags = []
    if suspects := [run for run in runs if could_be_long(run, thresholds)]:
        history = {run.id: run for run in (*archive.up_to(dag.dag_id, runs[-1].run_id).runs, *runs)}
        for run, _, dag_timing in replay(dag, history.values(), suspects, thresholds):
            if dag_timing.ran_long(run):
                baseline = dag_timing.baseline(run)
                flags.append(Flag(run, baseline.usual if baseline else None, dag_timing.limit(run)))
    return DagBacktest(dag.dag_id, len(runs), flags)


def print_backtest(outcomes: Sequence[DagBacktest], days: int, zone: tzinfo, every_run: bool) -> None:
    console = Console(highlight=False)
    flags = sorted((flag for each in outcomes for flag in each.flags), key=lambda flag: -(flag.run.started or 0))
    runs = sum(each.runs for each in outcomes)
    if not runs:
        console.print(f"No run finished in the last {count(days, 'day')}; --days looks further back.")
        return
    if flags:
        shown = flags if every_run else flags[:NEWEST_SHOWN]
        console.print(_flag_table(shown, zone))
        if hidden := len(flags) - len(shown):
            console.print(f"{count(hidden, 'older run')} not shown; --all shows every one.", style="dim")
        console.print("", _dag_table(outcomes), "")
    dags = count(sum(each.runs > 0 for each in outcomes), "DAG")
    console.print(
        f"{len(flags)} of {count(runs, 'run')} ({len(flags) / runs:.1%}) of {dags} in {count(days, 'day')}"
        " would have been flagged as running long.",
        style="bold",
    )


def _table(texts: Sequence[str], figures: Sequence[str]) -> Table:
    return Table(
        *(Column(heading, overflow="fold") for heading in texts),
        *(Column(heading, justify="right", no_wrap=True) for heading in figures),
        box=None,
        pad_edge=False,
    )


def _flag_table(flags: Sequence[Flag], zone: tzinfo) -> Table:
    table = _table(["DAG", "state"], [f"started ({zone})", "took", "usual", "limit"])
    for run, usual, limit in flags:
        started = f"{datetime.fromtimestamp(run.started or run.due, zone):%Y-%m-%d %H:%M}"
        figures = duration(run.duration or 0), "unknown" if usual is None else duration(usual), duration(limit)
        table.add_row(plain(run.dag_id), run.state, started, *figures)
    return table


def _dag_table(outcomes: Sequence[DagBacktest]) -> Table:
    table = _table(["DAG"], ["runs", "flagged", "share"])
    for dag_id, runs, flags in sorted(outcomes, key=lambda each: (-len(each.flags), each.dag_id)):
        if flags:
            table.add_row(plain(dag_id), str(runs), str(len(flags)), f"{len(flags) / runs:.1%}")
    return table
