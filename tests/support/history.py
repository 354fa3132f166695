"""VictoriaMetrics and Prometheus, both holding the same past scrapes."""

import subprocess
from collections import defaultdict
from contextlib import contextmanager

import requests

from tests.support.servers import Prometheus, VictoriaMetrics, program, wait_for

ENGINES = ("VictoriaMetrics", "Prometheus")


def series_text(name, labels):
    escaped = {
        key: value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") for key, value in labels.items()
    }
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in sorted(escaped.items())) + "}"


class _BackfilledPrometheus(Prometheus):
    def __init__(self, lines):
        super().__init__()
        self._lines = lines

    def prepare(self):
        super().prepare()
        (self.folder / "past.txt").write_text("".join(self._lines) + "# EOF\n", encoding="utf-8")
        command = ["tsdb", "create-blocks-from", "--max-block-duration=1000h", "openmetrics", "past.txt", "data"]
        subprocess.run([program("promtool", "prometheus"), *command], cwd=self.folder, check=True, capture_output=True)


@contextmanager
def stores_holding(points):
    """`points` are (name, labels, value, whole Unix seconds). Yields each engine by its name."""
    by_series = defaultdict(dict)
    for name, labels, value, seconds in points:
        by_series[series_text(name, labels)][seconds] = value
    rows = [(series, at, value) for series, past in sorted(by_series.items()) for at, value in sorted(past.items())]
    with (
        VictoriaMetrics() as victoria,
        _BackfilledPrometheus([f"{series} {value} {at}\n" for series, at, value in rows]) as prometheus,
    ):
        text = "".join(f"{series} {value} {at * 1000}\n" for series, at, value in rows)
        requests.post(f"{victoria.url}/api/v1/import/prometheus", data=text.encode(), timeout=60).raise_for_status()
        newest = max(at for _, at, _ in rows)

        def all_is_searchable():
            victoria.flush()
            found = victoria.query('sum(count_over_time({__name__!=""}[30d]) keep_metric_names)', time=newest)
            return found and int(found[0]["value"][1]) == len(rows)

        wait_for(all_is_searchable, "the import")
        yield dict(zip(ENGINES, (victoria, prometheus), strict=True))
