"""Prints the figures of docs/causes.md."""

from math import inf
from statistics import median

import typer

from benchmarks.causes.slow_nights import DAGS, slow_night
from exporter.words import duration


def main(seed: int = 1, nights: int = 100) -> None:
    outcomes = [outcome for night in range(nights) for outcome in slow_night(seed * 10_000 + night)]
    foreseeable = [each for each in outcomes if each.foreseeable]
    warned = [each for each in outcomes if each.warned < inf]
    right = [each for each in warned if each.late]
    print(f"{nights} nights of {DAGS} DAGs: {sum(each.late for each in outcomes)} of {len(outcomes)} metrics were late")
    _share("Warned of 30 min ahead, where the delay had begun", [each.warned_in_time for each in foreseeable])
    _share("Warnings that were false", [not each.late for each in warned])
    _share("Warnings that named the slow DAG", [each.cause_named for each in warned])
    if right:
        print(f"Median notice: {duration(median(each.deadline - each.warned for each in right))}")


def _share(what: str, cases: list[bool]) -> None:
    print(f"{what}: {sum(cases)} of {len(cases)}" + (f" ({sum(cases) / len(cases):.1%})" if cases else ""))


if __name__ == "__main__":
    typer.run(main)
