"""Measures how long /metrics and the health probe take while the web UI is busy: `python -m benchmarks.viewers`."""

import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from threading import Event

import requests

DAGS, FAILING, VIEWERS, SECONDS = 5000, 100, 20, 20
PAGES = ("/", "/dags/", "/dags/etl_1", "/problems/failing:etl_1")
TIMED = ("/metrics", "/-/healthy")


def _seconds(address: str) -> float:
    began = time.monotonic()
    requests.get(address, timeout=120).raise_for_status()
    return time.monotonic() - began


def _clients(url: str, viewers: int) -> dict[str, list[float]]:
    """Times /metrics and the health probe while `viewers` threads load pages, and returns the seconds of each request.

    Run it in its own process, so that it does not compete with the server's threads for the GIL.
    """
    waits: dict[str, list[float]] = {name: [] for name in (*TIMED, "pages")}
    over = Event()

    def view() -> None:
        for page in cycle(PAGES):
            if over.is_set():
                return
            waits["pages"].append(_seconds(url + page))

    with ThreadPoolExecutor(VIEWERS) as people:
        viewing = [people.submit(view) for _ in range(viewers)]
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            for path in TIMED:
                waits[path].append(_seconds(url + path))
            time.sleep(0.5)
        over.set()
    for each in viewing:
        each.result()
    return waits


def main() -> None:
    # Imported here, so that the clients' process does not load the product.
    from exporter.evaluate import evaluate
    from exporter.metrics.exposition import Exposition
    from tests.support.announcements import Channel, bad, dag, good
    from tests.support.chat_mocks import MockSlack
    from tests.support.pages import Site

    with tempfile.TemporaryDirectory() as folder, MockSlack() as chat, closing(Channel(Path(folder), chat)) as channel:
        channel.restart(chat=False)
        channel.show(*(dag(good(), *[bad()] * (number < FAILING), dag_id=f"etl_{number}") for number in range(DAGS)))
        evaluation = evaluate(**channel.readings)
        gauges = Exposition(100_000).render(evaluation, *channel.service.gauges(evaluation))
        print(f"{DAGS} DAGs, {FAILING} failing; /metrics has {len(gauges) / 1e6:.1f} MB")
        site = Site(channel, scrape=lambda: gauges, evaluation=lambda: evaluation)
        with closing(site), ProcessPoolExecutor(1, get_context("spawn")) as process:
            for viewers in (0, VIEWERS):
                for name, waits in process.submit(_clients, site.url, viewers).result().items():
                    if waits:
                        print(f"{viewers} viewers, {name}: median {median(waits):.2f} s, longest {max(waits):.2f} s")


if __name__ == "__main__":
    main()
