from contextlib import closing
from fnmatch import fnmatchcase
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import track

from airflow_oncall.commands.options import ConfigFile
from airflow_oncall.config import load_config
from airflow_oncall.durations.backtest import backtest_dag, print_backtest
from exporter.errors import ConfigError
from exporter.settings import DAY
from exporter.sources.airflow_access import open_archive


def backtest(
    config: ConfigFile = None,
    days: Annotated[int, typer.Option(min=1, max=3650, help="How many days of past runs to check.")] = 30,
    pattern: Annotated[str, typer.Option("--dag", metavar="PATTERN", help="Only these DAGs, as in 'sales_*'.")] = "*",
    every_run: Annotated[bool, typer.Option("--all", help="List every flagged run, not only the newest.")] = False,
) -> None:
    """Show which past runs your current settings would have flagged as running long."""
    settings = load_config(config)
    with closing(open_archive(settings.require_airflow())) as archive:
        since = archive.now() - days * DAY
        dags = [dag for dag_id, dag in archive.dags().items() if fnmatchcase(dag_id.lower(), pattern.lower())]
        if not dags:
            raise ConfigError(f"no DAG matches {pattern!r}")
        errors = Console(stderr=True)
        outcomes = [
            backtest_dag(archive, dag, since, settings.verdicts.for_dag(dag))
            for dag in track(dags, "Replaying", console=errors, transient=True, disable=not errors.is_terminal)
        ]
    print_backtest(outcomes, days, settings.timezone, every_run)
