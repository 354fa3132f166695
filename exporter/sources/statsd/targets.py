"""Groups the timers by statsd_exporter process. Each process has its own counters, and restarts on its own."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping

from exporter.sources.promql import Series
from exporter.sources.statsd.names import Names, Timer
from exporter.sources.statsd.pairing import Tally

PROCESS_START = "process_start_time_seconds"
Labels = frozenset[tuple[str, str]]
Samples = Mapping[tuple[Timer, str], Series]
"""One process's series, by timer and by suffix (`sum` or `count`)."""


class Target:
    """The timers of one statsd_exporter process, which is identified by the labels of its series."""

    def __init__(self, labels: Labels) -> None:
        self._labels = labels
        self._first_seen = math.inf
        self.tallies: dict[Timer, Tally] = {}

    def add(self, samples: Samples, process_starts: Iterable[Series], since: float) -> None:
        first_scrapes = {next(_numbers(series), (math.inf,))[0] for series in samples.values()}
        starts: dict[float, float] = {}
        for series in process_starts:
            # This process's start time has no label that its timers lack, and was scraped at the same moments.
            fits = series.labels.items() - self._labels == {("__name__", PROCESS_START)}
            if fits and not first_scrapes.isdisjoint(by_scrape := dict(_numbers(series))):
                starts |= by_scrape
        self._first_seen = min(self._first_seen, *starts, *first_scrapes)
        for (timer, part), counts in samples.items():
            if part == "count" and (sums := samples.get((timer, "sum"))):
                if timer not in self.tallies:
                    self.tallies[timer] = Tally()
                self.tallies[timer].add(counts, sums, starts, self._first_seen, since)


def _numbers(series: Series) -> Iterator[tuple[float, float]]:
    return (sample for sample in zip(series.times, series.values, strict=True) if math.isfinite(sample[1]))


def by_target(found: Iterable[Series], names: Names) -> dict[Labels, Samples]:
    targets: dict[Labels, dict[tuple[Timer, str], Series]] = {}
    for series in found:
        name, _, part = series.labels["__name__"].rpartition("_")
        if timer := names.timer(name, series.labels):
            labels = frozenset(label for label in series.labels.items() if label[0] not in names.identifying_labels)
            targets.setdefault(labels, {})[timer, part] = series
    return dict(targets)


def process_start_selector(targets: Iterable[Labels]) -> str:
    labels = [dict(target) for target in targets]

    def any_of(label: str) -> str:
        values = sorted({re.escape(target.get(label, "")) for target in labels})
        return f"{label}=~{json.dumps('|'.join(values), ensure_ascii=False)}"

    return f"{PROCESS_START}{{{any_of('job')},{any_of('instance')}}}"
