"""A real Airflow with LocalExecutor, our hooks and the DAGs in dags/. It listens on loopback only."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import requests

from alerting import airflow_hooks
from tests.support.environments import environment
from tests.support.servers import execute, free_port, wait_for

HOOKS = Path(airflow_hooks.__file__).parent
API_LOGIN = ("viewer", "viewer-s3cret")
WAREHOUSE_PASSWORD = "plumjam"
PATIENCE = 240


@contextmanager
def _family(command, log, **options):
    """Airflow puts tasks in sessions of their own, so the whole family is ended one by one."""
    with log.open("ab") as output:
        process = psutil.Popen(command, stdout=output, stderr=subprocess.STDOUT, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.suspend()
            for member in (*process.children(recursive=True), process):
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()


class Airflow:
    def __init__(self, release, home, database_url):
        self.version = tuple(map(int, release.partition("-")[0].split(".")))
        self.home, self.database_url = home, database_url
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._bin = environment(f"airflow-{release}")
        self._environment = {
            **os.environ,
            **{f"AIRFLOW__{key.upper()}": str(value) for key, value in self._settings().items()},
            "AIRFLOW_HOME": str(home),
            "AIRFLOW_VAR_WAREHOUSE_PASSWORD": WAREHOUSE_PASSWORD,
            "PATH": f"{self._bin}{os.pathsep}{os.environ['PATH']}",
        }

    @property
    def has_api(self):
        """1.10 has none for logs; 2.3's is the same as 2.11's, and is left off to save time."""
        return self.version >= (2, 11)

    def _settings(self):
        section = "core" if self.version < (2, 3) else "database"
        settings = {
            f"{section}__sql_alchemy_conn": self.database_url.replace("postgresql:", "postgresql+psycopg2:"),
            "core__executor": "LocalExecutor",
            "core__parallelism": 2,
            "core__load_examples": False,
            "core__hostname_callable": "loopback:name" if self.version < (2, 0) else "loopback.name",
            "logging__worker_log_server_port": free_port(),
            "usage_data_collection__enabled": False,
        }
        if self.version >= (3, 0):
            return settings | {
                "api__base_url": self.url,
                "core__execution_api_server_url": f"{self.url}/execution/",
                "core__simple_auth_manager_users": f"{API_LOGIN[0]}:viewer",
                "core__simple_auth_manager_passwords_file": self.home / "passwords.json",
            }
        return settings | {
            "api__auth_backends": "airflow.api.auth.backend.basic_auth",
            "scheduler__min_file_process_interval": 5,
            "webserver__base_url": self.url,
        }

    def install(self):
        """Puts the hooks where docs/why.md says, and has Airflow create its tables."""
        shutil.copytree(Path(__file__).with_name("dags"), self.home / "dags")
        shutil.copy(HOOKS / "oncall_checks.py", self.home / "dags")
        for folder in ("config", "logs"):
            (self.home / folder).mkdir()
        for name in ("oncall_callback.py", "airflow_local_settings.py"):
            shutil.copy(HOOKS / name, self.home / "config")
        (self.home / "config/loopback.py").write_text("def name():\n    return '127.0.0.1'\n")
        (self.home / "passwords.json").write_text(json.dumps(dict([API_LOGIN])))
        self._cli(*{(1, 10): ["upgradedb"], (2, 3): ["db", "upgrade"]}.get(self.version, ["db", "migrate"]))
        if self.version == (2, 11):
            self._cli("sync-perm")
            user = ["-u", API_LOGIN[0], "-p", API_LOGIN[1], "-f", "A", "-l", "Viewer", "-e", "viewer@example.org"]
            self._cli("users", "create", "--role", "Viewer", *user)

    @contextmanager
    def running(self, **variables):
        commands = [["scheduler"] if self.version < (2, 0) else ["scheduler", "--skip-serve-logs"]]
        if self.version >= (3, 0):
            commands += [["dag-processor"]]
        with ExitStack() as stack:
            for command in commands:
                stack.enter_context(self._process(command, variables))
            if self.has_api:
                stack.enter_context(self.web_server(**variables))
            parsed = "SELECT 1 FROM dag WHERE dag_id IN ('killed', 'oncall_freshness') HAVING count(*) = 2"
            wait_for(lambda: self.sql(parsed), "the DAGs to be parsed", PATIENCE)
            yield self

    @contextmanager
    def web_server(self, **variables):
        listen = ["-H", "127.0.0.1", "--port", str(self._port), "--workers", "1"]
        with self._process(["api-server" if self.version >= (3, 0) else "webserver", *listen], variables):
            wait_for(lambda: requests.get(f"{self.url}/robots.txt", timeout=30) is not None, "the API", PATIENCE)
            yield

    def _process(self, command, variables):
        log = self.home / f"{command[0]}.log"
        return _family([self._bin / "airflow", *command], log, env=self._environment | variables)

    def _cli(self, *arguments):
        self._run(self._bin / "airflow", *arguments)

    def python(self, *arguments):
        self._run(self._bin / "python", *arguments)

    def _run(self, *command):
        done = subprocess.run(command, env=self._environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr

    def sql(self, query, *parameters):
        return execute(self.database_url, query, parameters)

    def trigger(self, dag_id, run_id):
        self._cli(*(["trigger_dag"] if self.version < (2, 0) else ["dags", "trigger"]), "-r", run_id, dag_id)

    def unpause(self, dag_id):
        self.sql("UPDATE dag SET is_paused = false WHERE dag_id = %s", dag_id)

    def outcome(self, dag_id, run_id="%"):
        """Waits for such a run to finish, and returns its state."""
        finished = "SELECT state FROM dag_run WHERE dag_id = %s AND run_id LIKE %s AND state IN ('success', 'failed')"
        return wait_for(lambda: self.sql(finished, dag_id, run_id), f"{dag_id} to finish", PATIENCE)[0][0]

    def failed_at(self, dag_id):
        ended = "SELECT min(end_date) FROM task_instance WHERE dag_id = %s AND state = 'failed'"
        if self.version < (2, 0):
            # 1.10 fails a killed task several times over, and moves its end date each time.
            ended = "SELECT min(end_date) FROM task_fail WHERE dag_id = %s"
        return self.sql(ended, dag_id)[0][0].timestamp()


class AirflowInParts(Airflow):
    """Each process can be killed and started again. Airflow 2 gets a DAG processor of its own."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._processes = {}

    def _settings(self):
        return super()._settings() | {
            "scheduler__standalone_dag_processor": True,
            "scheduler__min_file_process_interval": 30,
        }

    def install(self, dags):
        shutil.copytree(Path(__file__).parent / dags, self.home / "dags")
        (self.home / "config").mkdir()
        (self.home / "config/loopback.py").write_text("def name():\n    return '127.0.0.1'\n")
        self._cli("db", "migrate")

    def start(self, *names):
        options = {
            "scheduler": ["--skip-serve-logs"],
            "triggerer": ["--skip-serve-logs"],
            "api-server": ["-H", "127.0.0.1", "--port", str(self._port), "--workers", "1", "--apps", "execution"],
        }
        for name in names:
            command = [self._bin / "airflow", name, *options.get(name, ())]
            self._processes[name] = ExitStack()
            self._processes[name].enter_context(_family(command, self.home / f"{name}.log", env=self._environment))

    def kill(self, *names):
        """With no name, all."""
        for name in names or list(self._processes):
            self._processes.pop(name).close()

    def wait_for(self, query):
        return wait_for(lambda: self.sql(query), query, PATIENCE)
