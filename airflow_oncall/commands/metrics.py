import sys

import typer

from airflow_oncall.commands.options import ConfigFile
from airflow_oncall.config import load_config
from airflow_oncall.logs import set_up_logging
from airflow_oncall.wiring import read_once
from exporter.metrics.exposition import Exposition


def metrics(config: ConfigFile = None) -> None:
    """Read Airflow and the other sources once, and print the Prometheus gauges. Exits with 1 if a source is down."""
    settings = load_config(config)
    set_up_logging(settings)
    evaluation = read_once(settings)
    exposition = Exposition(settings.series_budget, detail=settings.series_detail, public_url=settings.public_url)
    sys.stdout.buffer.write(exposition.render(evaluation))
    raise typer.Exit(0 if all(reading.up for reading in evaluation.readings) else 1)
