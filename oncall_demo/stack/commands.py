"""The commands that the Docker Compose stack runs to set up and simulate Airflow: `python -m oncall_demo.stack`."""

import os
import secrets
import socket
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer
from sqlalchemy import make_url

from airflow_oncall.config import ENV_PREFIX
from exporter.errors import ConfigError, OncallError
from exporter.settings import tidy_key
from exporter.yaml_text import read_yaml
from oncall_demo.history import SAMPLE_STEP, backfill
from oncall_demo.past_incidents import add_past_weeks
from oncall_demo.settings import Settings, chat_settings, source_settings, to_config, write_config
from oncall_demo.signals import until_stopped
from oncall_demo.simulator.installation import TICK, Installation
from oncall_demo.simulator.statsd import datagram
from oncall_demo.simulator.warehouse import READER_ROLE, Warehouse
from oncall_demo.victoria import Store
from oncall_demo.world.build import build_world
from oncall_demo.world.scenario import Scenario
from oncall_demo.world.specs import DAY
from oncall_demo.world.world import World

DATABASE_URL_VARIABLE = f"{ENV_PREFIX}AIRFLOW__DATABASE_URL"
WAYS_TO_AIRFLOW = ("database_url", "database_url_file", "api_url", "mwaa")
REAL = "-real"
"""What `choose` writes to its file for a real Airflow.

It is also added to the name of VictoriaMetrics's data folder.
"""
PUBLISHED_AT = "http://localhost:9112"

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


OwnConfig = Annotated[Path, typer.Option(help="The user's config, which need not exist. The simulation ignores it.")]
Choice = Annotated[Path, typer.Option(help="The file in which `choose` records whether Airflow is real.")]


@app.command()
def choose(own_config: OwnConfig, choice: Choice) -> None:
    """Decide whether the stack watches your Airflow or a simulated one, and write the answer to the choice file.

    It watches yours if the environment or your config names one.
    """
    is_real = bool(os.environ.get(DATABASE_URL_VARIABLE)) or _names_an_airflow(_own_settings(own_config))
    choice.write_text(REAL if is_real else "")
    print("Watching your Airflow." if is_real else "No Airflow is configured, so the stack shows a simulation.")


@app.command()
def prepare(
    config: Annotated[Path, typer.Option(help="The exporter's config, to write.")],
    own_config: OwnConfig,
    choice: Choice,
    password_file: Annotated[Path, typer.Option(help="Gets a random password for Grafana's admin, once.")],
    warehouse_url: Annotated[str, typer.Option()],
    flower_url: Annotated[str, typer.Option()],
    store_url: Annotated[str, typer.Option()],
    scrape_config: Annotated[Path, typer.Option()],
) -> None:
    """Write the exporter's config. For a simulated Airflow, also fill its database and VictoriaMetrics with history."""
    if not password_file.exists():
        password_file.write_text(secrets.token_urlsafe(24))
    if choice.read_text() == REAL:
        write_config(_own_settings(own_config) | {"state_dir": str(config.parent / "real")}, config)
        return
    jobs = read_yaml(scrape_config)["scrape_configs"]
    store = Store.at(store_url, {job["job_name"]: job["static_configs"][0]["targets"][0] for job in jobs})
    folder = _simulation_folder(config)
    world = _catch_up(warehouse_url, store, folder)
    reader_url = str(make_url(warehouse_url).set(username=READER_ROLE))
    settings = source_settings(world, folder, reader_url, flower_url, store_url) | chat_settings(world, folder)
    write_config(settings | {"public_url": PUBLISHED_AT}, config)
    if not Path(settings["state_dir"]).exists():
        add_past_weeks(world, to_config(settings), time.time())


@app.command()
def simulate(
    config: Annotated[Path, typer.Option(help="As for `prepare`.")],
    choice: Choice,
    warehouse_url: Annotated[str, typer.Option()],
    flower_listen: Annotated[str, typer.Option()],
    statsd_host: Annotated[str, typer.Option()],
    statsd_port: Annotated[int, typer.Option()],
) -> None:
    """Run the simulated Airflow in real time, and send its timers to statsd. With a real Airflow, exit at once."""
    if choice.read_text() == REAL:
        print("A real Airflow is configured, so nothing is simulated.")
        return
    with until_stopped(), closing(Warehouse(warehouse_url, time.time())) as warehouse:
        world = build_world(Scenario.BAD_NIGHT, warehouse.opened)
        installation = Installation(world, warehouse, _simulation_folder(config) / "logs", time.time())
        with installation.serving(flower_listen), socket.socket(type=socket.SOCK_DGRAM) as statsd:
            while True:
                for timer in installation.advance_to(time.time()):
                    # As in Airflow, a timer that cannot be sent is lost.
                    with suppress(OSError):
                        statsd.sendto(datagram(timer), (statsd_host, statsd_port))
                time.sleep(TICK)


def _simulation_folder(config: Path) -> Path:
    return config.parent / "simulated"


def _own_settings(path: Path) -> Settings:
    settings = (read_yaml(path) if path.exists() else None) or {}
    if not isinstance(settings, dict):
        raise ConfigError(f"{path}: must hold keys with values")
    return settings


def _names_an_airflow(settings: Settings) -> bool:
    section = next((value for key, value in settings.items() if tidy_key(key) == "airflow"), None)
    return isinstance(section, dict) and any(tidy_key(key) in WAYS_TO_AIRFLOW and section[key] for key in section)


def _catch_up(warehouse_url: str, store: Store, folder: Path) -> World:
    """Simulates the time during which the Compose stack was stopped, up to a day, and returns the simulated Airflow."""
    now = time.time()
    with closing(Warehouse(warehouse_url, now)) as warehouse:
        world = build_world(Scenario.BAD_NIGHT, warehouse.opened)
        since = max(warehouse.wound_to or 0, now - DAY)
        if now - since > SAMPLE_STEP:
            backfill(world, store, since, now)
            Installation(world, warehouse, folder / "logs", now).advance_to(time.time())
    return world


def main() -> None:
    try:
        app()
    except OncallError as error:
        sys.exit(f"airflow-oncall: {error}")
