import itertools
import os
import subprocess
from pathlib import Path

from tests.support.recordings import READER_PASSWORD
from tests.support.servers import Server, program

GRANTS = Path(__file__).parents[2] / "deploy/reader-role-mysql.sql"


class MariaDB(Server):
    """`root` needs no password. The time zone is not UTC, so that a client that relies on UTC shows up."""

    user = "nobody" if os.geteuid() == 0 else None

    def __init__(self, *flags):
        super().__init__()
        self._flags = flags
        self._numbers = itertools.count()

    def _options(self):
        return ["--no-defaults", f"--datadir={self.folder}/data", "--skip-name-resolve", "--innodb-log-file-size=8M"]

    def prepare(self):
        install = [program("mariadb-install-db", "mariadb-server"), *self._options(), "--skip-test-db"]
        install.append("--auth-root-authentication-method=normal")
        subprocess.run(install, cwd=self.folder, user=self.user, check=True, capture_output=True)

    def command(self):
        return [
            program("mariadbd", "mariadb-server"),
            *self._options(),
            "--bind-address=127.0.0.1",
            f"--port={self.port}",
            f"--socket={self.folder}/socket",
            "--character-set-server=utf8mb4",
            "--default-time-zone=+05:30",
            "--innodb-flush-log-at-trx-commit=0",
            *self._flags,
        ]

    def ready(self):
        return self._client("mariadb-admin", "ping").returncode == 0

    def url(self, database, login="root"):
        return f"mysql+pymysql://{login}@127.0.0.1:{self.port}/{database}"

    def execute(self, database, script):
        """Returns the rows as lines."""
        return self.output("mariadb", "--skip-column-names", database, script=script).splitlines()

    def output(self, name, *arguments, script=None):
        done = self._client(name, *arguments, script=script)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def create_database(self):
        name = f"db{next(self._numbers)}"
        self.execute("mysql", f"CREATE DATABASE {name}")
        return name

    def grant_reader(self, database):
        """Applies the documented least-privilege SQL, and returns that account's URL."""
        password = f"--init-command=SET @password = '{READER_PASSWORD}'"
        self.output("mariadb", password, database, script=GRANTS.read_text())
        return self.url(database, f"airflow_oncall:{READER_PASSWORD}")

    def _client(self, name, *arguments, script=None):
        login = ["--no-defaults", "--host=127.0.0.1", f"--port={self.port}", "--user=root"]
        command = [program(name, "mariadb-client"), *login, "--default-character-set=utf8mb4", *arguments]
        return subprocess.run(command, input=script, encoding="utf-8", capture_output=True, check=False)
