"""Measures the detection of slow runs and the forecast finish times, and prints the tables for the docs."""

from collections.abc import Iterable
from pathlib import Path
from statistics import fmean, median, quantiles
from typing import Annotated

import typer

from benchmarks.baselines.detection import HANG, OURS, RULES, Rates, hangs_caught, over_dags, over_runs, score_kind
from benchmarks.baselines.forecast import CASES, METHODS, forecast_errors, ranges_held
from benchmarks.baselines.histories import HistoryError, read_histories
from benchmarks.baselines.real import LONG_JOB, MOMENTS, Judged, is_long_job, judge_history, over_limit, slower_notices
from benchmarks.baselines.warehouse import FEW_SECONDS, KINDS
from exporter.thresholds import Thresholds
from exporter.words import duration


def main(
    histories: Annotated[
        Path | None, typer.Argument(help="A .csv or .csv.gz of job, start, seconds, state. Without it, a simulation.")
    ] = None,
    seed: int = 1,
    dags_per_kind: int = 60,
) -> None:
    if histories:
        _print_real(histories)
        return
    _print_detection(seed, dags_per_kind)
    print()
    _print_forecast(seed, dags_per_kind * len(KINDS))


def _print_real(path: Path) -> None:
    try:
        histories = read_histories(path)
    except HistoryError as error:
        raise SystemExit(str(error)) from error
    jobs = {job: judged for job, runs in sorted(histories.items()) if (judged := judge_history(runs, Thresholds()))}
    if not jobs:
        raise SystemExit(f"no job in {path} has enough successes for a baseline")
    long_jobs = [judged for job, judged in jobs.items() if is_long_job(histories[job])]
    short_jobs = [judged for job, judged in jobs.items() if not is_long_job(histories[job])]
    groups = {job: [judged] for job, judged in jobs.items()}
    groups |= {f"**jobs of {duration(LONG_JOB)} or more**": long_jobs, "**shorter jobs**": short_jobs}
    _print_head("Job", ("runs", "flagged", "2× caught", "3× caught", "getting slower"))
    for title, group in groups.items():
        if runs := [each for judged in group for each in judged]:
            shares = f"{over_limit(runs):.2%}", f"{over_limit(runs, 2):.1%}", f"{over_limit(runs, 3):.1%}"
            _print_row(title, (str(len(runs)), *shares, str(sum(map(slower_notices, group)))))
    print()
    _print_ranges([each for judged in long_jobs for each in judged])


def _print_ranges(runs: list[Judged]) -> None:
    _print_head("Range of the finish, for the longer jobs", ("runs", "held", "median width"))
    for moment in MOMENTS:
        if outlooks := [each.outlooks[moment] for each in runs if moment in each.outlooks]:
            held, width = fmean(each.held for each in outlooks), median(each.width for each in outlooks)
            _print_row(moment, (str(len(outlooks)), f"{held:.0%}", f"{width:.0%}"))


def _print_detection(seed: int, dags: int) -> None:
    _print_head("Slow runs caught / ordinary runs flagged", RULES)
    scores = {}
    for kind in KINDS:
        scores[kind] = score_kind(kind, seed, dags)
        _print_row(kind.name, (_percent(over_runs(scores[kind][rule])) for rule in RULES))
    for title, kinds in (("without few seconds", set(KINDS) - {FEW_SECONDS}), ("all kinds", set(KINDS))):
        for unit, pool in (("runs", over_runs), ("DAGs", over_dags)):
            pooled = ([score for kind in kinds for score in scores[kind][rule]] for rule in RULES)
            _print_row(f"**{title}, over {unit}**", (_percent(pool(each)) for each in pooled))
    caught = hangs_caught(scores[FEW_SECONDS][OURS])
    print(f"\nA DAG of a few seconds that hangs for {duration(HANG)}: {caught:.1%} caught")


def _print_forecast(seed: int, dags: int) -> None:
    _print_head("Error at halfway: median / 90th percentile", METHODS)
    errors = forecast_errors(seed, dags)
    for case in CASES:
        columns = (errors[case, method] for method in METHODS)
        _print_row(case, (f"{median(each):.1%} / {quantiles(each, n=10)[-1]:.1%}" for each in columns))
    held = ", ".join(f"{case} {fmean(each):.0%} of {len(each)}" for case, each in ranges_held(seed, dags).items())
    print(f"\nThe range held, at the limit: {held}")


def _percent(rates: Rates) -> str:
    return f"{rates.caught:.1%} / {rates.flagged:.2%}"


def _print_head(title: str, columns: tuple[str, ...]) -> None:
    _print_row(title, columns)
    print("|---" * (len(columns) + 1) + "|")


def _print_row(title: str, cells: Iterable[str]) -> None:
    print("| " + " | ".join([title, *cells]) + " |", flush=True)


if __name__ == "__main__":
    typer.run(main)
