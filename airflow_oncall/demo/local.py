"""`airflow-oncall demo`: the simulator, the exporter and VictoriaMetrics, from one process."""

import logging
import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from airflow_oncall.demo import victoria
from airflow_oncall.demo.folder import own_folder
from airflow_oncall.demo.history import backfill
from airflow_oncall.demo.settings import chat_settings, source_settings, to_config, write_config
from airflow_oncall.demo.simulator.installation import TICK, Installation
from airflow_oncall.demo.simulator.warehouse import Warehouse, sqlite_url
from airflow_oncall.demo.world.scenario import Scenario, build_world
from airflow_oncall.demo.world.specs import DAY
from airflow_oncall.grafana.build import build_files
from airflow_oncall.logs import set_up_logging
from airflow_oncall.service import Service
from airflow_oncall.terminal import print_status
from airflow_oncall.web.server import bind
from exporter.errors import ConfigError

CONFIG_FILE = "airflow-oncall.yaml"
_BY_HAND = "adhoc_extract"


def run_demo(scenario: Scenario, fix_after: float, listen: str, store_listen: str, output: Path) -> None:
    """Goes on until it is interrupted."""
    # The demo talks only to itself, which a proxy could not reach.
    os.environ["no_proxy"] = "*"
    with_store = shutil.which(victoria.PROGRAM) is not None
    with ExitStack() as probes:
        listen = _free_address(probes, listen, "--listen")
        if with_store:
            store_listen = _free_address(probes, store_listen, "--victoria-metrics-listen")
    with ExitStack() as stack:
        folder = stack.enter_context(own_folder(output))
        opened = time.time()
        world = build_world(scenario, opened, fix_after)
        print(f"Simulating {len(world.dags)} DAGs and their history ({scenario}) ...", flush=True)
        (folder / "warehouse").mkdir()
        database_url = sqlite_url(folder / "warehouse")
        warehouse = stack.enter_context(closing(Warehouse(database_url, opened)))
        installation = Installation(world, warehouse, folder / "logs", opened - DAY)
        installation.wind_to(opened)
        simulator_url = stack.enter_context(installation.serving())

        store_url = None
        if with_store:
            targets = {victoria.EXPORTER_JOB: listen, victoria.STATSD_JOB: simulator_url.removeprefix("http://")}
            store = stack.enter_context(victoria.running_store(folder / victoria.PROGRAM, store_listen, targets))
            backfill(world, store, opened - DAY, opened)
            store_url = store.client.base_url

        settings = source_settings(world, folder, database_url, simulator_url, store_url) | chat_settings(world, folder)
        settings["public_url"] = f"http://{listen}"
        settings["grafana"] = {"datasource_url": f"http://{store_listen}"}
        write_config(settings, folder / CONFIG_FILE)
        config = to_config(settings)
        set_up_logging(config, logging.WARNING)
        build_files(config, folder / "grafana")

        installation.wind_to(time.time())
        service = Service(config, listen)
        service.monitor.refresh_all()
        print_status(service.monitor.snapshot())
        print(_where_to_look(service.url, store_url, folder), flush=True)
        stack.enter_context(service)
        _play(installation, service, scenario)


def _free_address(probes: ExitStack, listen: str, option: str) -> str:
    """Finds a busy port before anything is cleared or started, and turns port 0 into a real one."""
    try:
        host, port, *_ = probes.enter_context(bind(listen)).getsockname()
    except ConfigError as error:
        raise ConfigError(f"{error}; {option} takes another address") from None
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _play(installation: Installation, service: Service, scenario: Scenario) -> None:
    """A visitor does not wait for the hour to strike or for a DAG to fail, so the opening has one of each message."""
    for report in ("hourly", "freshness"):
        service.alerting.request_report(report)
    # By then the chat has pushed the addresses off the screen.
    cues: dict[int, Callable[[], None]] = {30: partial(print, f"Still running at {service.url}\n", flush=True)}
    if scenario is Scenario.BAD_NIGHT:
        cues[2] = partial(installation.simulation.trigger, _BY_HAND, error="KeyError: 'customer_id'")
        cues[90] = partial(installation.simulation.trigger, _BY_HAND)
    began = time.monotonic()
    while True:
        time.sleep(TICK)
        for second in sorted(cues):
            if second <= time.monotonic() - began:
                cues.pop(second)()
        installation.wind_to(time.time())


def _where_to_look(url: str, store_url: str | None, folder: Path) -> str:
    # `make demo` runs it from an environment that is not on PATH.
    command = "airflow-oncall" if sys.argv[0].endswith(".py") else shlex.quote(sys.argv[0])
    config = shlex.quote(str(folder / CONFIG_FILE))
    missing = f"not started, as {victoria.PROGRAM} is not on PATH: there is no history, and no durations from statsd"
    return f"""
Status page      {url}
Gauges           {url}/metrics
VictoriaMetrics  {f"{store_url}/vmui" if store_url else missing}
Grafana files    {folder / "grafana"}
Also try         {command} explain sales.eu.hourly --config {config}
                 and with the same --config: status, backtest, rota

The chat is shown below. Ctrl-C stops everything.
"""
