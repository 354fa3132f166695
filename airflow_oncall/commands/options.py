"""Command-line options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_LISTEN = "127.0.0.1:9112"

ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", "-c", metavar="FILE", help="Config file. Default: airflow-oncall.yaml, if there is one."),
]
