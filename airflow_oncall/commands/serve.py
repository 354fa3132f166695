import logging
import signal
import threading
from typing import Annotated

import typer

from airflow_oncall.commands.options import DEFAULT_LISTEN, ConfigFile
from airflow_oncall.config import load_config
from airflow_oncall.logs import set_up_logging

log = logging.getLogger(__name__)


def serve(
    config: ConfigFile = None,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The address of /metrics and the web UI.")
    ] = DEFAULT_LISTEN,
) -> None:
    """Run the service: it watches Airflow, sends pages and chat messages, and serves /metrics and the web UI."""
    # Imported here, so that the other commands do not load the web server.
    from airflow_oncall.memory import tune_memory
    from airflow_oncall.service import Service

    settings = load_config(config)
    set_up_logging(settings)
    tune_memory()
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    with Service(settings, listen) as service:
        log.info("listening on %s", service.url)
        stop.wait()
