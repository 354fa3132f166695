"""A simulated Airflow, with its database, task logs, statsd_exporter and Flower."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flask import Flask, abort

from airflow_oncall.web.server import WebServer
from oncall_demo.simulator.rest_api import rest_api
from oncall_demo.simulator.rows import run_id
from oncall_demo.simulator.statsd import Summaries
from oncall_demo.simulator.task_logs import write_task_logs
from oncall_demo.simulator.warehouse import Warehouse
from oncall_demo.world.simulation import Simulation, Timer
from oncall_demo.world.world import World

TICK = 2
"""How many seconds pass between two steps of the simulation, while it runs in real time."""


class Installation:
    def __init__(self, world: World, warehouse: Warehouse, log_folder: Path, start: float) -> None:
        """Sets up a simulated Airflow whose clock, and whose statsd timers, begin at the Unix time `start`."""
        self.simulation = Simulation(world, start)
        self._summaries = Summaries(start)
        self._warehouse = warehouse
        self._log_folder = log_folder
        self._lock = threading.RLock()
        log_folder.mkdir(parents=True, exist_ok=True)

    def advance_to(self, now: float) -> list[Timer]:
        """Advances the simulation to `now`, and writes its database and task logs.

        Returns the statsd timers that Airflow would have sent since the previous call.
        """
        with self._lock:
            progress = self.simulation.advance(now)
            write_task_logs(self._log_folder, progress)
            self._warehouse.write(self.simulation.world, progress)
            self._summaries.add(progress.timers)
        return progress.timers

    def _clear(self, dag_id: str, cleared_id: str) -> bool:
        with self._lock:
            failed = (run for run in self.simulation.failed.values() if run.dag.dag_id == dag_id)
            run = next((run for run in failed if run_id(run) == cleared_id), None)
            if run is None or not self.simulation.clear(run):
                return False
            # As in Airflow, the clear is in the database by the time that it is answered.
            self.advance_to(self.simulation.now)
        return True

    def _flower(self) -> dict[str, bool]:
        world, now = self.simulation.world, self.simulation.now
        return world.workers(now) if now < world.flower_lost else abort(503)

    @contextmanager
    def serving(self, listen: str = "127.0.0.1:0", *, clears: bool = False) -> Iterator[str]:
        """Runs an HTTP server that imitates Flower and statsd_exporter, and yields its URL.

        With `clears`, the server also imitates the part of Airflow's REST API that clears tasks.
        """
        app, simulation = Flask(__name__), self.simulation
        app.add_url_rule("/api/workers", "flower", self._flower)
        text = {"Content-Type": "text/plain"}
        app.add_url_rule("/metrics", "statsd", lambda: (self._summaries.exposition(simulation.now), text))
        if clears:
            app.register_blueprint(rest_api(simulation.world, self._warehouse, self._clear))
        server = WebServer(app, listen)
        server.start()
        try:
            yield server.url
        finally:
            server.stop()
