"""The service, but it refreshes only when a line of standard input gives the time. So hours can pass in minutes."""

import sys

import airflow_oncall.cli  # noqa: F401 (all that `serve` loads counts towards memory)
from airflow_oncall.config import load_config
from airflow_oncall.service import Service, calm_the_garbage_collector

if __name__ == "__main__":
    now = 0.0
    calm_the_garbage_collector()
    service = Service(load_config(), "127.0.0.1:0", clock=lambda: now)
    service.server.start()
    print(service.url, flush=True)
    for line in sys.stdin:
        now = float(line)
        service.monitor.refresh_all()
        service.on_refresh()
        print(service.monitor.snapshot().airflow.error or "", flush=True)
