from contextlib import closing, contextmanager
from datetime import datetime
from unittest.mock import patch

from alerting.routes import Routes
from exporter.monitor import Monitor
from exporter.sources import workers
from oncall_demo.settings import chat_settings, source_settings, to_config
from oncall_demo.simulator.installation import Installation
from oncall_demo.simulator.warehouse import Warehouse


def at(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


@contextmanager
def watching(world, start, folder):
    """Yields a function that winds the warehouse to a moment and returns the real exporter's evaluation there."""
    url = f"sqlite:///{folder}/airflow.db"
    with closing(Warehouse(url, start)) as warehouse:
        installation = Installation(world, warehouse, folder / "logs", start)
        with installation.serving() as flower_url:
            settings = source_settings(world, folder, url, flower_url, None) | chat_settings(world, folder)
            # The age of a reading is real time, and a busy machine must not make the workers unknown.
            settings["workers"]["refresh"] = "5m"
            # The looks are far apart, so by default each would read all the held history again.
            settings["airflow"]["reconcile"] = "7d"
            config = to_config(settings)
            with (
                patch.object(workers, "SECOND_READING_AFTER", 0),
                closing(Routes(config)) as routes,
                closing(
                    Monitor(config, lambda: installation.simulation.now, rota_faults=routes.rota_faults)
                ) as monitor,
            ):
                routes.refresh_rotas()

                def evaluation_at(moment):
                    installation.advance_to(moment)
                    monitor.refresh_all()
                    return monitor.evaluation()

                yield evaluation_at
