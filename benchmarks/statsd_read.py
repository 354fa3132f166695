"""Measures the time and memory to read a day of statsd timers: `python -m benchmarks.statsd_read`.

It needs `victoria-metrics` on PATH.
"""

import json
import math
import multiprocessing
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator

import psutil
import requests
from requests.adapters import HTTPAdapter, Retry

from exporter.sources.statsd.settings import StatsdSettings
from exporter.sources.statsd.source import StatsdSource

TASKS = 2300
SCRAPE_INTERVAL = 30
POLLS = 200
HOURS = 24 + 5
TARGET = {"job": "statsd", "instance": "airflow-statsd.airflow.svc:9102", "namespace": "airflow"}


def true_seconds(task: int) -> float:
    return 10.123 + task


def stored_series(start: int) -> Iterator[bytes]:
    """Yields timer series to import into VictoriaMetrics, for tasks that each run once an hour."""
    scrapes = range(start, start + HOURS * 3600, SCRAPE_INTERVAL)
    timestamps = json.dumps([scrape * 1000 for scrape in scrapes])

    def line(name: str, values: list[float], **labels: str) -> bytes:
        metric = json.dumps({"__name__": name} | TARGET | labels)
        return f'{{"metric":{metric},"values":{values},"timestamps":{timestamps}}}\n'.encode()

    yield line("process_start_time_seconds", [start - 86400] * len(scrapes))
    for task in range(TASKS):
        counts: list[float] = [24 + (scrape + 60 * task - start) // 3600 for scrape in scrapes]
        ids = {"dag_id": f"warehouse_dag_{task // 12}", "task_id": f"task_{task}"}
        yield line("airflow_task_duration_count", counts, **ids)
        yield line("airflow_task_duration_sum", [round(count * true_seconds(task), 3) for count in counts], **ids)


def measure(url: str, now: float) -> None:
    """Reads the timers, and prints the time and memory used. Run it in its own process, so that nothing else counts."""
    process = psutil.Process()
    print(f"memory before reading: {process.memory_info().rss / 1e6:.0f} MB")
    source = StatsdSource(StatsdSettings(query_url=url), lambda: now)
    began, cpu = time.monotonic(), time.process_time()
    totals = source.read().totals
    print(f"first read: {time.monotonic() - began:.0f} s, of which {time.process_time() - cpu:.0f} s of CPU")
    exact = sum(
        total.runs == 24 and math.isclose(total.seconds / 24, true_seconds(int(timer.ids.rpartition("_")[2])))
        for timer, total in totals.items()
    )
    print(f"exact counts and means: {exact} of {TASKS}")
    cpu = time.process_time()
    for poll in range(1, POLLS + 1):
        now += 60
        source.read()
        if poll in (1, POLLS // 2, POLLS):
            print(f"memory after poll {poll}: {process.memory_info().rss / 1e6:.0f} MB")
    print(f"CPU a poll: {(time.process_time() - cpu) / POLLS:.2f} s")


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    start = int(time.time()) - HOURS * 3600
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"-httpListenAddr={address}", f"-storageDataPath={folder}", "-loggerLevel=ERROR"]
        with subprocess.Popen(["victoria-metrics", *flags]) as engine:
            try:
                patient = requests.Session()
                patient.mount("http://", HTTPAdapter(max_retries=Retry(10, backoff_factor=0.1)))
                patient.get(f"http://{address}/health").raise_for_status()
                requests.post(f"http://{address}/api/v1/import", data=stored_series(start)).raise_for_status()
                requests.get(f"http://{address}/internal/force_flush").raise_for_status()
                arguments = f"http://{address}", start + 25 * 3600 + 15
                reader = multiprocessing.get_context("spawn").Process(target=measure, args=arguments)
                reader.start()
                watched, peak = psutil.Process(reader.pid), 0
                while reader.is_alive():
                    peak = max(peak, watched.memory_info().rss)
                    time.sleep(0.02)
                print(f"peak memory: {peak / 1e6:.0f} MB")
            finally:
                engine.terminate()


if __name__ == "__main__":
    main()
