import logging
from collections import Counter
from collections.abc import Iterator
from typing import Annotated

import typer
from rich.console import Console

from airflow_oncall.commands.options import ConfigFile
from airflow_oncall.config import Config, load_config
from airflow_oncall.doctor.actions import check_actions
from airflow_oncall.doctor.database import check_database
from airflow_oncall.doctor.findings import Finding, Level
from airflow_oncall.doctor.notifications import check_chat, check_grafana, check_rota
from airflow_oncall.doctor.offline import check_offline
from airflow_oncall.doctor.receivers import check_receivers, send_test_page
from airflow_oncall.doctor.rest_api import check_rest_api
from airflow_oncall.doctor.routes import check_routes
from airflow_oncall.doctor.sources import check_sources
from airflow_oncall.doctor.tracebacks import check_tracebacks
from airflow_oncall.logs import set_up_logging
from airflow_oncall.terminal import plain
from airflow_oncall.wiring import read_once
from exporter.errors import ConfigError
from exporter.words import count

_STYLES = {Level.OK: "green", Level.OFF: "dim", Level.WARN: "yellow", Level.FAIL: "bold red"}


def examine(config: Config) -> Iterator[Finding]:
    """Runs every check of `doctor` against the configured servers, and yields the findings."""
    settings = config.require_airflow()
    access = list(check_rest_api(settings) if settings.by_api else check_database(settings))
    yield from access
    # If Airflow cannot be reached, the checks of `airflow` and `statsd` would only repeat that failure.
    skipped = ("airflow", "statsd") if access[-1].level is Level.FAIL else ()
    evaluation = read_once(config)
    yield from (finding for finding in check_sources(config, evaluation) if finding.subject not in skipped)
    airflow = evaluation.airflow.value
    any_dag = (
        next((dag_id for dag_id, each in airflow.dags.items() if not each.dag.import_error), None) if airflow else None
    )
    yield from check_tracebacks(config.tracebacks, airflow.links.release if airflow else None, settings, any_dag)
    yield from check_actions(config, any_dag)
    yield from check_routes(config, evaluation)
    yield from check_rota(config)
    yield from check_chat(config)
    yield from check_receivers(config)
    yield from check_grafana(config)


def doctor(
    config: ConfigFile = None,
    test_page: Annotated[
        bool,
        typer.Option("--test-page", help="Skip the checks. Send each receiver a test page, then resolve it."),
    ] = False,
    offline: Annotated[
        bool, typer.Option("--offline", help="Check only the config and the files that it names. Connect to nothing.")
    ] = False,
) -> None:
    """Check the set-up and say how to fix each fault. Exits with 1 if there is one."""
    if offline and test_page:
        raise ConfigError("--test-page cannot be sent with --offline; give only one of them")
    checks = check_offline if offline else send_test_page if test_page else examine
    settings = load_config(config)
    set_up_logging(settings, logging.CRITICAL)
    console, levels = Console(highlight=False, soft_wrap=True), Counter[Level]()
    for level, subject, text, remedy in checks(settings):
        levels[level] += 1
        console.print(plain(f"{level:<4}", _STYLES[level]), plain(f"{subject:<12}", "bold"), plain(text))
        if remedy:
            console.print(plain(f"{'':<18}To fix: {remedy}"))
    console.print(f"\n{count(levels[Level.FAIL], 'fault')}, {count(levels[Level.WARN], 'warning')}")
    raise typer.Exit(1 if levels[Level.FAIL] else 0)
