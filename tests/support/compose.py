"""The compose stack without Docker: each service's own command, environment and files, on native programs."""

import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import yaml

from tests.support.cli import Forked
from tests.support.servers import Postgres, execute, free_port, program, wait_for

ROOT = Path(__file__).parents[2]


def compose_services(folder, dotenv=None):
    """As `docker-compose config` resolves them in a fresh clone, with that `.env` or none."""
    shutil.copy(ROOT / "docker-compose.yaml", folder)
    if dotenv is not None:
        (folder / ".env").write_text(dotenv)
    command = [program("docker-compose", "docker-compose"), "config"]
    done = subprocess.run(command, cwd=folder, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    # It prints a compose file, in which a literal $ is doubled.
    return yaml.safe_load(done.stdout.replace("$$", "$"))["services"]


class SocketPostgres(Postgres):
    """As the image sets it up from the service's environment."""

    def __init__(self, environment):
        super().__init__()
        self._environment = environment

    def prepare(self):
        super().prepare()
        self.settings["unix_socket_directories"] = self.folder
        method = self._environment["POSTGRES_HOST_AUTH_METHOD"]
        (self.folder / "data/pg_hba.conf").write_text(f"local all all trust\nhost all all all {method}\n")

    def start(self):
        super().start()
        execute(self.url(), f"CREATE DATABASE {self._environment['POSTGRES_DB']}")


class NativeStack(ExitStack):
    """Volumes are folders in `folder`, and outlive the stack. A UDP socket of ours takes statsd_exporter's place."""

    def __init__(self, folder, dotenv=None):
        super().__init__()
        self.folder = folder
        self.services = compose_services(folder, dotenv)
        self.statsd = self.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        self.statsd.bind(("127.0.0.1", 0))
        refusing = self.enter_context(socket.socket())
        refusing.bind(("127.0.0.1", 0))
        self.ports = {port: free_port() for port in ("8428", "9112", "5555")}
        self.ports |= {"9125": self.statsd.getsockname()[1], "9102": refusing.getsockname()[1]}
        self.paths = {
            "/var/lib/oncall": folder / "oncall",
            "/var/lib/grafana-files": folder / "grafana-files",
            "/var/lib/which-airflow": folder / "which-airflow",
            "/storage": folder / "storage",
            "/etc/oncall": folder / "deploy",
        }
        for path in (*self.paths.values(), folder / "deploy/local"):
            path.mkdir(exist_ok=True)
        (folder / "deploy/scrape.yml").write_text(self.native((ROOT / "deploy/scrape.yml").read_text()))

    def native(self, text):
        text = re.sub(rf"(?:{'|'.join(self.services)}|0\.0\.0\.0|(?<==)):(?=\d)", "127.0.0.1:", text)
        text = re.sub(rf"(?<=[:=])({'|'.join(self.ports)})\b", lambda port: str(self.ports[port[1]]), text)
        text = re.sub("|".join(self.paths), lambda path: str(self.paths[path[0]]), text)
        return text.replace("host=statsd-exporter", "host=127.0.0.1")

    def start_postgres(self):
        postgres = self.enter_context(SocketPostgres(self.services["postgres"]["environment"]))
        self.paths["/run/postgresql"] = f"{postgres.folder}&port={postgres.port}"
        self.ports["5432"] = postgres.port
        assert self.is_healthy("postgres")
        return postgres

    def start_victoriametrics(self):
        self.paths["/victoria-metrics-prod"] = program("victoria-metrics", "victoria-metrics")
        self.run("choose")
        self.start("victoriametrics")
        return self.native("http://victoriametrics:8428")

    def run(self, name):
        """A service that ends by itself. Returns what it printed."""
        assert self._launch(name).wait(400) == 0, self.log(name)
        return self.log(name)

    def start(self, name):
        process = self._launch(name)
        port = self.ports[re.search(r"127\.0\.0\.1:(\d+)", self.services[name]["healthcheck"]["test"][-1])[1]]

        def is_up():
            # The health check starts a program, so it is not run until the service listens.
            socket.create_connection(("127.0.0.1", port)).close()
            return self.is_healthy(name)

        wait_for(lambda: process.poll() is not None or is_up(), f"{name} to be healthy", timeout=180)
        assert process.poll() is None, self.log(name)
        return process

    def is_healthy(self, name):
        _, *command = self.services[name]["healthcheck"]["test"]
        return subprocess.run(self._command(command), capture_output=True).returncode == 0

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _command(self, words):
        ours = {"python": [sys.executable], "airflow-oncall": [sys.executable, "-m", "airflow_oncall"]}
        packages = {"pg_isready": "postgresql"}
        first = ours.get(words[0]) or [program(words[0], packages.get(words[0], words[0]))]
        return [*first, *map(self.native, words[1:])]

    def _launch(self, name):
        service = self.services[name]
        images_own = yaml.safe_load(re.search(r"^ENTRYPOINT (.*)", (ROOT / "Dockerfile").read_text(), re.M)[1])
        command = self._command([*service.get("entrypoint", images_own), *service["command"]])
        environment = {key: self.native(value) for key, value in service["environment"].items()}
        with (self.folder / f"{name}.log").open("w") as log:
            if command[:2] == [sys.executable, "-m"]:
                process = Forked(command[3:], self.folder, (log.name, log.name), environment, module=command[2])
            else:
                process = subprocess.Popen(
                    command, env=os.environ | environment, cwd=self.folder, stdout=log, stderr=log
                )
        self.callback(process.wait, 60)
        self.callback(process.terminate)
        return process
