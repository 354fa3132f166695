"""The real `serve` command as a process."""

import subprocess
from contextlib import contextmanager

import requests
import yaml

from tests.support.cli import COMMAND, Forked
from tests.support.gauges import Gauges
from tests.support.servers import free_port, wait_for


class Serving:
    def __init__(self, process, port, log_path):
        self.process, self.port, self._log_path = process, port, log_path
        self.url = f"http://127.0.0.1:{port}"

    @property
    def log(self):
        return self._log_path.read_text()

    def gauges(self):
        answer = requests.get(f"{self.url}/metrics", timeout=20)
        answer.raise_for_status()
        return Gauges(answer.content)

    def wait_for(self, condition, what):
        """Returns the first scrape that meets the condition."""
        return wait_for(lambda: condition(gauges := self.gauges()) and gauges, what)

    def wait_until_sighted(self):
        return self.wait_for(lambda gauges: all(gauges.by("source_up", "source").values()), "all sources to be up")

    def wait_until_blind(self):
        return self.wait_for(lambda gauges: "dag_failing" not in gauges.samples, "Airflow's series to be withdrawn")


@contextmanager
def serving(folder, config, new_interpreter=False):
    """Forked services all hash text alike. A `new_interpreter` has its own hash seed, as real replicas do."""
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    port, log_path = free_port(), folder / "serve.log"
    arguments = ["serve", "--config", "config.yaml", "--listen", f"127.0.0.1:{port}"]
    with log_path.open("wb") as log:
        if new_interpreter:
            process = subprocess.Popen([*COMMAND, *arguments], cwd=folder, stdout=log, stderr=log)
        else:
            process = Forked(arguments, folder, (log_path, log_path))
    service = Serving(process, port, log_path)
    try:
        wait_for(lambda: process.poll() is not None or requests.get(f"{service.url}/-/healthy", timeout=5), "serve")
        assert process.poll() is None, service.log
        yield service
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()
