"""Keeps groups of samples as text in Prometheus's format, so that only the metrics that change are formatted again."""

import zlib
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import chain
from math import isfinite

from prometheus_client.utils import floatToGoString

from exporter.metrics.metric import DIGITS, Column, Metric, Sample

LONGEST_LABEL = 4000
"""The longest label value, in bytes. VictoriaMetrics ignores a series with a label value of over 4 KiB."""

Samples = Iterable[Sample | Column]
_Series = Mapping[tuple[str, ...], float]


@cache
def header(metric: Metric) -> bytes:
    text = metric.help.replace("\\", r"\\").replace("\n", r"\n")
    return f"# HELP {metric} {text}\n# TYPE {metric} {metric.type}\n".encode()


@cache
def _line_format(metric: Metric) -> str:
    """Returns the format string for one line of the metric. Its arguments are the value, then the label values."""
    places = sorted((name, place) for place, name in enumerate(metric.labels, start=1))
    labels = ",".join(f'{name}="{{{place}}}"' for name, place in places)
    return metric.name + ("{{" + labels + "}}" if labels else "") + " {0}\n"


def _lines(metric: Metric, series: _Series, digits: int) -> bytes:
    """Formats one metric's series as `prometheus_client.generate_latest` would, in a fifth of the time."""
    values = list(chain.from_iterable(series))
    if 4 * max(map(len, values), default=0) > LONGEST_LABEL or _escaped(joined := "".join(values)) != joined:
        series = {
            tuple(map(_escaped, map(_shortened, metric.labels, labels))): value for labels, value in series.items()
        }
    write = _line_format(metric).format
    lines = [write(_number(round(value, digits)), *labels) for labels, value in series.items()]
    return "".join(lines).encode(errors="replace")


def _number(value: float) -> str:
    return repr(float(value)) if value < 1e6 else floatToGoString(value)


def _escaped(value: str) -> str:
    return value.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


def _shortened(name: str, value: str) -> str:
    """Shortens a label value that is too long, adding a checksum to keep it unique. A long URL becomes empty."""
    if len(encoded := value.encode(errors="replace")) <= LONGEST_LABEL:
        return value
    return "" if name == "url" else f"{value[:200]}… {zlib.crc32(encoded):08x}"


def count_series(samples: Samples) -> int:
    count = 0
    for each in samples:
        count += len(each.values) - each.values.count(None) if isinstance(each, Column) else each.value is not None
    return count


class Block:
    __slots__ = ("_hashes", "lines", "series", "size")

    def __init__(self, samples: Samples, previous: "Block | None" = None) -> None:
        # Keep each label set once, because Prometheus drops a duplicate.
        by_metric: dict[Metric, dict[tuple[str, ...], float]] = defaultdict(dict)
        digits = {}
        for each in samples:
            if isinstance(each, Column):
                digits[each.metric] = each.digits
                pairs = zip(each.labels, each.values, strict=True)
                if known := {labels: value for labels, value in pairs if value is not None and isfinite(value)}:
                    by_metric[each.metric] |= known
            elif each.value is not None and isfinite(each.value):
                by_metric[each.metric][each.labels] = each.value

        self.lines: dict[Metric, bytes] = {}
        self.series = sum(map(len, by_metric.values()))
        # Changes are detected by hash, because keeping the samples would double the memory.
        self._hashes = array("q")
        before = dict(zip(previous.lines, previous._hashes, strict=True)) if previous else {}
        for metric, series in by_metric.items():
            self._hashes.append(digest := hash((tuple(series), array("d", series.values()).tobytes())))
            if previous and before.get(metric) == digest:
                self.lines[metric] = previous.lines[metric]
            else:
                self.lines[metric] = _lines(metric, series, digits.get(metric, DIGITS))
        self.size = sum(map(len, self.lines.values()))
