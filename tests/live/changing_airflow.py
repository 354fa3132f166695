"""A real Airflow in which a test edits DAGs, commits to a git bundle, changes a Variable and freezes tasks."""

import json
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.live.airflow_server import API_LOGIN, PATIENCE
from tests.live.two_logins import AirflowWithLogins
from tests.support.changes import REPOSITORY
from tests.support.servers import wait_for

ADMIN = ("admin", API_LOGIN[1])
ENVIRONMENTS = {"2.11": "2.11", "3.3": "3.3-git"}
_DAGS = Path(__file__).with_name("changing_dags")
_HEARTBEAT_TIMEOUT = 45


class ChangingAirflow(AirflowWithLogins):
    @property
    def has_git(self):
        return self.version >= (3, 0)

    def _settings(self):
        settings = super()._settings() | {"core__parallelism": 6}
        if not self.has_git:
            return settings | {
                "scheduler__scheduler_zombie_task_threshold": _HEARTBEAT_TIMEOUT,
                "scheduler__min_file_process_interval": 10,
                "core__min_serialized_dag_update_interval": 1,
            }
        git = {"repo_url": str(self.home / "repository"), "tracking_ref": "main", "refresh_interval": 5}
        git["view_url_template"] = f"{REPOSITORY}/tree/{{version}}"
        bundles = [
            {"name": "dags-folder", "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle", "kwargs": {}},
            {"name": "billing", "classpath": "airflow.providers.git.bundles.git.GitDagBundle", "kwargs": git},
        ]
        return settings | {
            "scheduler__task_instance_heartbeat_timeout": _HEARTBEAT_TIMEOUT,
            "dag_processor__dag_bundle_config_list": json.dumps(bundles),
            "dag_processor__dag_bundle_storage_path": self.home / "bundles",
            "dag_processor__min_file_process_interval": 10,
            "core__min_serialized_dag_update_interval": 1,
        }

    def install(self):
        shutil.copytree(_DAGS / "folder", self.home / "dags")
        (self.home / "config").mkdir()
        (self.home / "config/loopback.py").write_text("def name():\n    return '127.0.0.1'\n")
        if self.has_git:
            shutil.copytree(_DAGS / "repository", self.home / "repository")
            self._git("init", "--initial-branch=main")
        self._cli("db", "migrate")
        user = ["-u", ADMIN[0], "-p", ADMIN[1], "-f", "An", "-l", "Admin", "-e", "admin@example.org"]
        self._cli("users", "create", "--role", "Admin", *user)

    @contextmanager
    def running(self):
        with ExitStack() as stack:
            for command in (["scheduler", "--skip-serve-logs"], ["dag-processor"]):
                stack.enter_context(self._process(command, {}))
            stack.enter_context(self.web_server())
            self.until("SELECT 1 FROM serialized_dag HAVING count(DISTINCT dag_id) = %s", 10 if self.has_git else 8)
            # The web server makes the Viewer role as it starts.
            self.add_logins()
            self.admin = self.session(ADMIN)
            yield self

    def commit(self, rate):
        """Returns the new commit."""
        (self.home / "repository/rate.txt").write_text(rate)
        self._git("add", ".")
        self._git("-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "-m", "Set the rate")
        return self._git("rev-parse", "HEAD").strip()

    def start_runs(self, run_id, *dag_ids):
        for dag_id in dag_ids:
            self.admin.post(
                f"/dags/{dag_id}/dagRuns", dag_run_id=run_id, **{"logical_date": None} if self.has_git else {}
            )

    def run_to_the_end(self, run_id, *dag_ids):
        """Returns the set of their states."""
        self.start_runs(run_id, *dag_ids)
        return {self.outcome(dag_id, run_id) for dag_id in dag_ids}

    def until(self, query, *parameters):
        wait_for(lambda: self.sql(query, *parameters), query, PATIENCE)

    def _git(self, *arguments):
        return subprocess.check_output(["git", "-C", self.home / "repository", *arguments], text=True)
