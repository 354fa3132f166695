"""Defines the `airflow-oncall demo` command. An entry point in pyproject.toml adds it to the program."""

from pathlib import Path
from typing import Annotated

import typer

from airflow_oncall.commands.options import DEFAULT_LISTEN
from oncall_demo.world.scenario import LATEST_FIX, Scenario
from oncall_demo.world.specs import MINUTE

app = typer.Typer(add_completion=False)


@app.command()
def demo(
    scenario: Annotated[Scenario, typer.Option(case_sensitive=False, help="Which faults to simulate.")] = (
        Scenario.BAD_NIGHT
    ),
    fix_after: Annotated[
        int,
        typer.Option(
            metavar="MINUTES", min=0, max=LATEST_FIX // MINUTE, help="When bad-night's main failure is fixed."
        ),
    ] = 5,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The address of /metrics and the web UI.")
    ] = DEFAULT_LISTEN,
    victoria_metrics_listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The address of VictoriaMetrics, which starts if it is on PATH.")
    ] = "127.0.0.1:8428",
    output: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the demo's files.")] = Path("demo-output"),
) -> None:
    """Try the service on a simulated Airflow with 190 DAGs. Your own config is not read."""
    # Imported here, so that `--help` loads neither the simulator nor its POSIX-only modules.
    from oncall_demo.local import run_demo
    from oncall_demo.signals import until_stopped

    with until_stopped():
        run_demo(scenario, fix_after * MINUTE, listen, victoria_metrics_listen, output)
