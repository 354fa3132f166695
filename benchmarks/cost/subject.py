"""Runs the service for the cost benchmark on a simulated clock, so that hours can pass in minutes.

Each line of standard input gives a time, and makes the service refresh once at that time.
"""

import os
import sys

import airflow_oncall.cli  # noqa: F401 (all that `serve` loads counts towards memory)
from airflow_oncall.config import load_config
from airflow_oncall.memory import tune_memory
from airflow_oncall.service import Service
from alerting.service import IDLE_STEP, AlertingService

STEPS_A_REFRESH = 3

if __name__ == "__main__":
    now = 0.0
    # The terminal chat prints its messages.
    answers, sys.stdout = sys.stdout, open(os.devnull, "w")  # noqa: SIM115
    tune_memory()
    config = load_config()
    service = Service(config, "127.0.0.1:0", clock=lambda: now)
    monitor, routes = service.monitor, service.alerting.routes
    alerting = service.alerting = AlertingService(
        config,
        routes,
        secrets=(),
        evaluation=monitor.evaluation,
        prompt_refresh=monitor.airflow.refresh_soon,
        clock=lambda: now,
    )
    service.server.start()
    print(service.url, file=answers, flush=True)
    for line in sys.stdin:
        now = float(line)
        monitor.refresh_all()
        for step in range(STEPS_A_REFRESH):
            alerting.step()
            if step == 0:
                service.prepare_gauges()
            for sender in alerting.senders.values():
                sender.deliver_if_woken()
            now += IDLE_STEP
        print(monitor.evaluation().airflow.error or "", file=answers, flush=True)
