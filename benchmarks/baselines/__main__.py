"""Prints the tables of docs/long-running.md."""

from collections.abc import Iterable
from statistics import median, quantiles

import typer

from benchmarks.baselines.detection import HANG, OURS, RULES, Rates, hangs_caught, over_dags, over_runs, score_kind
from benchmarks.baselines.forecast import CASES, METHODS, forecast_errors
from benchmarks.baselines.warehouse import FEW_SECONDS, KINDS
from exporter.words import duration


def main(seed: int = 1, dags_per_kind: int = 60) -> None:
    _print_detection(seed, dags_per_kind)
    print()
    _print_forecast(seed, dags_per_kind * len(KINDS))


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


def _percent(rates: Rates) -> str:
    return f"{rates.caught:.1%} / {rates.flagged:.2%}"


def _print_head(title: str, columns: tuple[str, ...]) -> None:
    _print_row(title, columns)
    print("|---" * (len(columns) + 1) + "|")


def _print_row(title: str, cells: Iterable[str]) -> None:
    print("| " + " | ".join([title, *cells]) + " |", flush=True)


if __name__ == "__main__":
    typer.run(main)
