"""Samples that change together, kept as text so that only what changed is written again."""

import math
import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from exporter.metrics.metric import Metric, Sample

LONGEST_LABEL = 4000
"""In bytes. VictoriaMetrics ignores a series with a label value of over 4 KiB."""

_Series = Mapping[tuple[str, ...], float]


class _Family(Collector):
    def __init__(self, metric: Metric, series: _Series, documentation: str = "") -> None:
        family = CounterMetricFamily if metric.type == "counter" else GaugeMetricFamily
        self._family = family(metric.name, documentation, labels=metric.labels)
        for labels, value in series.items():
            self._family.add_metric(labels, value)

    def collect(self) -> Iterable[CounterMetricFamily | GaugeMetricFamily]:
        return [self._family]


def header(metric: Metric) -> bytes:
    return generate_latest(_Family(metric, {}, metric.help))


def _lines(metric: Metric, series: _Series) -> bytes:
    _help, _type, lines = generate_latest(_Family(metric, series)).split(b"\n", 2)
    return lines


def _shortened(name: str, value: str) -> str:
    """The checksum keeps two long values apart."""
    if len(encoded := value.encode(errors="replace")) <= LONGEST_LABEL:
        return value
    return "" if name == "url" else f"{value[:200]}… {zlib.crc32(encoded):08x}"


def _by_metric(samples: Iterable[Sample]) -> Mapping[Metric, _Series]:
    """A label set that came twice would make Prometheus drop the second, so it is kept once."""
    grouped: dict[Metric, dict[tuple[str, ...], float]] = defaultdict(dict)
    for metric, labels, value in samples:
        if value is not None and math.isfinite(value):
            may_be_too_long = 4 * sum(map(len, labels)) > LONGEST_LABEL
            key = tuple(map(_shortened, metric.labels, labels)) if may_be_too_long else labels
            # Microseconds are all that Airflow records; more digits are the noise of subtracting floats.
            grouped[metric][key] = round(value, 6)
    return grouped


def count_series(samples: Iterable[Sample]) -> int:
    return sum(map(len, _by_metric(samples).values()))


class Block:
    def __init__(self, samples: Iterable[Sample], previous: "Block | None" = None) -> None:
        self.lines: dict[Metric, bytes] = {}
        self.series = 0
        # Hashes, because holding on to the samples would double the memory.
        self._hashes: dict[Metric, int] = {}
        for metric, series in _by_metric(samples).items():
            self._hashes[metric] = hash((tuple(series), array("d", series.values()).tobytes()))
            if previous and previous._hashes.get(metric) == self._hashes[metric]:
                self.lines[metric] = previous.lines[metric]
            else:
                self.lines[metric] = _lines(metric, series)
            self.series += len(series)
        self.size = sum(map(len, self.lines.values()))
