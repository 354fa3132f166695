"""Starts VictoriaMetrics for the demo, and imports past samples into it."""

import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from exporter.errors import SourceError
from exporter.metrics.catalog import DEFAULT_JOB
from exporter.sources.http import HttpAccess, HttpClient

PROGRAM = "victoria-metrics"
EXPORTER_JOB, STATSD_JOB = DEFAULT_JOB, "statsd"
START_TIMEOUT = 60


class Store(NamedTuple):
    client: HttpClient
    targets: Mapping[str, str]
    """HOST:PORT of each scrape job. Past samples get the same labels, so that live samples continue their series."""

    @classmethod
    def at(cls, url: str, targets: Mapping[str, str]) -> "Store":
        return cls(HttpClient(url, HttpAccess(timeout=120)), targets)

    def add_scrape(self, job: str, exposition: bytes, moment: float) -> None:
        labels = [f"job={job}", f"instance={self.targets[job]}"]
        query = {"timestamp": round(moment * 1000), "extra_label": labels}
        self.call("POST", "/api/v1/import/prometheus", params=query, data=exposition)

    def make_searchable(self) -> None:
        self.call("GET", "/internal/force_flush")
        self.call("GET", "/internal/resetRollupResultCache")

    def call(self, method: str, path: str, **options: Any) -> None:
        response = self.client.request(method, path, **options)
        if not response.ok:
            raise SourceError(f"VictoriaMetrics answered {response.status_code} to {path}")


@contextmanager
def running_store(folder: Path, listen: str, targets: Mapping[str, str]) -> Iterator[Store]:
    folder.mkdir()
    jobs = [{"job_name": job, "static_configs": [{"targets": [target]}]} for job, target in targets.items()]
    (folder / "scrape.yml").write_text(yaml.safe_dump({"global": {"scrape_interval": "10s"}, "scrape_configs": jobs}))
    command = [
        PROGRAM,
        f"-httpListenAddr={listen}",
        "-storageDataPath=data",
        "-promscrape.config=scrape.yml",
        "-search.latencyOffset=3s",
        "-search.minStalenessInterval=5m",  # The history has a sample every five minutes.
    ]
    log = folder / "server.log"
    with log.open("wb") as output, subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as process:
        try:
            store = Store.at(f"http://{listen}", targets)
            if not _comes_up(store, process):
                raise SourceError(f"{PROGRAM} did not start; see {log}")
            yield store
        finally:
            # Its data is not kept, so there is no need to wait for it to be saved.
            process.kill()


def _comes_up(store: Store, process: "subprocess.Popen[bytes]") -> bool:
    deadline = time.monotonic() + START_TIMEOUT
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(SourceError):
            store.call("GET", "/health")
            return True
        time.sleep(0.1)
    return False
