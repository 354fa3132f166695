"""Measures how early and how reliably late metrics get an "at risk" warning, and prints the table for the docs."""

from math import inf

import typer

from benchmarks.causes.slow_nights import slow_night
from exporter.settings import HOUR
from exporter.words import duration

MEDIAN_DELAYS = (HOUR, 2 * HOUR, 4 * HOUR)


def main(seed: int = 1, nights: int = 300) -> None:
    print("| Median delay | Late metrics warned of 30 min ahead | False warnings | Warnings that name the slow DAG |")
    print("|---|---|---|---|")
    for delay in MEDIAN_DELAYS:
        outcomes = [outcome for night in range(nights) for outcome in slow_night(seed * 10_000 + night, delay)]
        warned = [each for each in outcomes if each.warned < inf]
        in_time = _share([each.warned_in_time for each in outcomes if each.foreseeable])
        false, named = _share([not each.late for each in warned]), _share([each.cause_named for each in warned])
        print(f"| {duration(delay)} | {in_time} | {false} | {named} |", flush=True)


def _share(cases: list[bool]) -> str:
    return f"{sum(cases) / len(cases):.1%} of {len(cases)}" if cases else "no case"


if __name__ == "__main__":
    typer.run(main)
