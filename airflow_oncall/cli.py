"""Defines the `airflow-oncall` program, and registers each of its commands."""

import io
import sys
from importlib.metadata import entry_points
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from airflow_oncall import __version__
from airflow_oncall.commands import (
    ack,
    backtest,
    clear,
    doctor,
    explain,
    explain_log,
    grafana,
    incidents,
    metrics,
    report,
    rota,
    serve,
    silence,
    status,
)
from exporter.errors import ConfigError, OncallError

ADDED_COMMANDS = "airflow_oncall.commands"
"""The group of entry points through which another package, such as the demo, adds a command."""


class _Commands(TyperGroup):
    """The program's commands, including those that other packages add through entry points.

    An added command is imported only when it is run or its help is shown.
    """

    def list_commands(self, ctx: Any) -> list[str]:
        return [*sorted(entry_points(group=ADDED_COMMANDS).names), *super().list_commands(ctx)]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if built_in := super().get_command(ctx, cmd_name):
            return built_in
        added = entry_points(group=ADDED_COMMANDS, name=cmd_name)
        return next((typer.main.get_command(each.load()) for each in added), None)


app = typer.Typer(
    cls=_Commands,
    help="What failed, what is stuck, what is slow and what is late in Apache Airflow.",
    epilog="To start, set AIRFLOW_ONCALL_AIRFLOW__DATABASE_URL and run `status`; or try `demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    doctor.doctor,
    serve.serve,
    status.status,
    ack.ack,
    ack.unack,
    ack.note,
    ack.dismiss,
    clear.clear,
    incidents.incidents,
    metrics.metrics,
    explain.explain,
    explain_log.explain_log,
    backtest.backtest,
    rota.rota,
    report.report,
):
    app.command()(command)

app.add_typer(silence.app, name="silence")

grafana_app = typer.Typer(
    help="Build the Grafana dashboards and alert rules, or push them to Grafana.", no_args_is_help=True
)
grafana_app.command()(grafana.build)
grafana_app.command()(grafana.push)
grafana_app.command()(grafana.retire)
app.add_typer(grafana_app, name="grafana")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"airflow-oncall {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="airflow-oncall")
    except OncallError as error:
        print(f"airflow-oncall: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, ConfigError) else 1)
