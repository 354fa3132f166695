"""Runs `airflow-oncall demo`: starts the simulated Airflow, the service and, if it is installed, VictoriaMetrics."""

import logging
import os
import shutil
import time
from contextlib import ExitStack, closing
from pathlib import Path

from airflow_oncall.grafana.build import build_files
from airflow_oncall.logs import set_up_logging
from airflow_oncall.reasons import find_reasons
from airflow_oncall.service import Service
from airflow_oncall.status_view import print_status
from airflow_oncall.web.server import address_of, bind
from airflow_oncall.wiring import read_overview
from exporter.errors import ConfigError
from oncall_demo import earlier, show, victoria, visitor
from oncall_demo.folder import own_folder
from oncall_demo.history import backfill
from oncall_demo.past_incidents import add_past_weeks
from oncall_demo.settings import CONFIG_FILE, chat_settings, source_settings, to_config, write_config
from oncall_demo.simulator.installation import Installation
from oncall_demo.simulator.warehouse import Warehouse, sqlite_url
from oncall_demo.world import orders
from oncall_demo.world.build import build_world
from oncall_demo.world.scenario import Scenario
from oncall_demo.world.specs import DAY, MINUTE

ROOTS_SHOWN = 2
"""How many of the bad-night scenario's two dozen root causes are printed, so that the output fits on one screen."""


def run_demo(scenario: Scenario, fix_after: float, listen: str, store_listen: str, output: Path) -> None:
    """Runs the demo until it is interrupted."""
    # The demo talks only to its own servers, which a proxy could not reach.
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
        simulator_url = stack.enter_context(installation.serving(clears=True))

        store_url = None
        if with_store:
            targets = {victoria.EXPORTER_JOB: listen, victoria.STATSD_JOB: simulator_url.removeprefix("http://")}
            store = stack.enter_context(victoria.running_store(folder / victoria.PROGRAM, store_listen, targets))
            backfill(world, store, opened - DAY, opened)
            store_url = store.client.base_url

        settings = source_settings(world, folder, database_url, simulator_url, store_url) | chat_settings(world, folder)
        settings["actions"] = {"api_url": simulator_url}
        settings["public_url"] = f"http://{listen}"
        settings["grafana"] = {"datasource_url": f"http://{store_listen}"}
        write_config(settings, folder / CONFIG_FILE)
        config = to_config(settings)
        set_up_logging(config, logging.WARNING)
        build_files(config, folder / "grafana")

        clock = earlier.RewoundClock()
        signed_in = visitor.is_loopback(f"//{listen}")
        service = Service(config, listen, clock, visitor.sign_in if signed_in else None)
        if scenario is Scenario.BAD_NIGHT:
            add_past_weeks(world, config, opened - earlier.MINUTES_AGO[0] * MINUTE)
            earlier.replay(installation, service.monitor, clock, config, opened)
        else:
            installation.advance_to(time.time())
            service.monitor.refresh_all()

        evaluation = service.monitor.evaluation()
        service.alerting.routes.refresh_rotas(save=False)
        overview = read_overview(config, service.alerting.routes)
        answers, roots = overview.of(evaluation, time.time()), [each for each in evaluation.problems if not each.cause]
        reasons = find_reasons(config, evaluation.airflow.value, roots, overview.records.ledger)
        most_roots = ROOTS_SHOWN if scenario is Scenario.BAD_NIGHT else None
        print_status(evaluation, answers=answers, most_roots=most_roots, reasons=reasons)
        print(show.where_to_look(scenario, service.url, store_url, folder))
        print(show.what_follows(scenario, opened + fix_after - time.time(), signed_in), flush=True)
        if scenario is Scenario.BAD_NIGHT:
            earlier.show_thread(service.alerting, orders.ROOT)
        # Catch up with the clock, or a slow start would look like a silent scheduler.
        installation.advance_to(time.time())
        stack.enter_context(service)
        show.play(installation, service, scenario)


def _free_address(probes: ExitStack, listen: str, option: str) -> str:
    """Checks that the HOST:PORT in `listen` is free, and returns it with a real port in place of port 0.

    The port stays bound until `probes` is closed. If it is busy, the error names the command-line `option`.
    """
    try:
        return address_of(probes.enter_context(bind(listen)))
    except ConfigError as error:
        raise ConfigError(f"{error}; {option} takes another address") from None
