"""statsd timers, as samples that a real VictoriaMetrics or Prometheus holds when it starts."""

import gzip
import json
import subprocess
import time
from pathlib import Path

import requests

from exporter.sources.statsd.settings import StatsdSettings
from exporter.sources.statsd.source import SETTLING, StatsdSource
from tests.support.servers import Prometheus, VictoriaMetrics, program

PATH_PREFIX = "/select/0/prometheus"
END = int(time.time()) - 3600
"""Where the window of made-up samples ends."""


def recorded_cases():
    """Real statsd_exporters, restarted and starved in 34 ways while both engines scraped them."""
    packed = (Path(__file__).parents[1] / "recordings/statsd-cases.jsonl.gz").read_bytes()
    return [json.loads(line) for line in gzip.decompress(packed).splitlines()]


def series(name, points, **labels):
    return name, labels, list(points)


def timer(name, runs, scrapes, **labels):
    """`runs` maps times to seconds. As in statsd_exporter, the series exist only from the first run on."""
    so_far = {scrape: [seconds for moment, seconds in runs.items() if moment <= scrape] for scrape in scrapes}
    return [
        series(f"{name}_{part}", [(scrape, total(done)) for scrape, done in so_far.items() if done], **labels)
        for part, total in (("count", len), ("sum", sum))
    ]


def process(started, scrapes, **labels):
    return series("process_start_time_seconds", [(scrape, started) for scrape in scrapes], **labels)


def _lines(all_series, stamp):
    for name, labels, points in all_series:
        pairs = ",".join(f"{key}={json.dumps(value)}" for key, value in labels.items())
        yield from (f"{name}{{{pairs}}} {value} {stamp(moment)}\n" for moment, value in points)


class StockedVictoriaMetrics(VictoriaMetrics):
    def __init__(self, all_series):
        super().__init__(flags=[f"-http.pathPrefix={PATH_PREFIX}"])
        self.url += PATH_PREFIX
        self._text = "".join(_lines(all_series, lambda moment: round(moment * 1000)))

    def start(self):
        super().start()
        requests.post(f"{self.url}/api/v1/import/prometheus", data=self._text, timeout=60).raise_for_status()
        self.flush()


class StockedPrometheus(Prometheus):
    def __init__(self, all_series):
        super().__init__(flags=[f"--web.route-prefix={PATH_PREFIX}"])
        self.url += PATH_PREFIX
        # promtool cuts off at the millisecond, where it should round.
        self._text = "".join(_lines(all_series, lambda moment: f"{moment:.3f}1"))

    def prepare(self):
        super().prepare()
        (self.folder / "samples.txt").write_text(self._text + "# EOF\n")
        command = [
            program("promtool", "prometheus"),
            "tsdb",
            "create-blocks-from",
            "openmetrics",
            "samples.txt",
            "data",
        ]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)


STOCKED = {"victoriametrics": StockedVictoriaMetrics, "prometheus": StockedPrometheus}


def source(url, job, end=lambda: END, **settings):
    """Reads one job's timers, in a window that closes at `end()`."""
    settings = {"query_url": url, "window": "1h", "selector": f'job="{job}"'} | settings
    return StatsdSource(StatsdSettings(**settings), clock=lambda: end() + SETTLING)
