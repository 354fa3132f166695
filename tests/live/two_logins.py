"""A real web server with a broken DAG file and two logins: a Viewer, and one that sees only some DAGs.

No scheduler runs. Runs are triggered through the API, and their states are then set by SQL.
"""

import shutil
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import requests

from tests.live.airflow_server import API_LOGIN, Airflow

ENVIRONMENTS = {"2.7": "2.7", "2.11": "2.11", "3.0": "3.0", "3.2": "3.2", "3.3": "3.3-fab", "3.4": "3.4-fab"}
TEAM_LOGIN = ("team-a", API_LOGIN[1])
TEAM_DAGS = {"etl", "revenue", "wide", "amer", "apac", "emea"}
RUN_WITH_A_SLASH = "reload/2026-12-31"
_ADMIN_LOGIN = ("admin", API_LOGIN[1])
_RUNS = (
    ("etl", "first", "success", {"%": "success"}),
    ("etl", RUN_WITH_A_SLASH, "failed", {"ingest": "success", "validate": "failed"}),
    ("billing", "first", "failed", {"%": "failed"}),
    ("wide", "first", "running", {"%": "success", "part_118": "running", "part_119": "running"}),
)


class Session:
    """Asks a web server directly, with none of the product's code."""

    def __init__(self, url, v2, login=API_LOGIN):
        self.v2 = v2
        self._base = f"{url}/api/{'v2' if v2 else 'v1'}"
        self._session = requests.Session()
        if v2:
            body = dict(zip(("username", "password"), login, strict=True))
            token = requests.post(f"{url}/auth/token", json=body, timeout=120).json()["access_token"]
            self._session.headers["Authorization"] = f"Bearer {token}"
        else:
            self._session.auth = login

    def get(self, path, **query):
        answer = self._session.get(self._base + path, params=query, timeout=120)
        is_json = "json" in answer.headers.get("Content-Type", "")
        return {"status": answer.status_code, "body": answer.json() if is_json else {}}

    def post(self, path, **body):
        answer = self._session.post(self._base + path, json=body, timeout=120)
        assert answer.ok, answer.text

    def patch(self, path, **body):
        answer = self._session.patch(self._base + path, json=body, timeout=120)
        assert answer.ok, answer.text

    def whole(self, path, **query):
        """All pages as one. Nothing moves meanwhile."""
        first = self.get(path, limit=100, **query)
        rows = page = rows_of(first)
        while len(page) == 100:
            page = rows_of(self.get(path, limit=100, offset=len(rows), **query))
            rows += page
        return first


def rows_of(answer):
    return next((value for value in answer["body"].values() if isinstance(value, list)), [])


class AirflowWithLogins(Airflow):
    def _settings(self):
        settings = super()._settings() | {
            "scheduler__standalone_dag_processor": True,
            "scheduler__allowed_run_id_pattern": ".*",
            "core__dagbag_import_timeout": 120,
        }
        if self.version >= (3, 0):
            settings["core__auth_manager"] = "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"
        return settings

    def install(self):
        shutil.copytree(Path(__file__).with_name("login_dags"), self.home / "dags")
        (self.home / "config").mkdir()
        (self.home / "config/loopback.py").write_text("def name():\n    return '127.0.0.1'\n")
        self._cli("db", "migrate")
        name, password = _ADMIN_LOGIN
        user = ["-u", name, "-p", password, "-f", "An", "-l", "Admin", "-e", "admin@example.org"]
        self._cli("users", "create", "--role", "Admin", *user)
        self._cli("dags", "reserialize")
        with (self.home / "dags/regions.py").open("a") as file:
            file.write("import no_such_module\n")
        self._cli("dag-processor", "--num-runs", "1")
        self._cli("sync-perm", "--include-dags")

    def add_logins(self):
        """By SQL, which is much quicker than Airflow's commands. The team's role is Viewer's, on its own DAGs only."""
        self.sql("INSERT INTO ab_role (id, name) VALUES (100, 'team-a')")
        self.sql(
            """
            INSERT INTO ab_permission_view_role (id, permission_view_id, role_id)
            SELECT 10000 + granted.id, granted.id, 100
            FROM ab_permission_view granted
            JOIN ab_permission action ON action.id = granted.permission_id AND action.name = 'can_read'
            JOIN ab_view_menu resource ON resource.id = granted.view_menu_id
            WHERE resource.name = ANY(%s) OR resource.name != 'DAGs' AND granted.id IN (
                SELECT permission_view_id FROM ab_permission_view_role JOIN ab_role ON ab_role.id = role_id
                WHERE ab_role.name = 'Viewer')
            """,
            [f"DAG:{dag_id}" for dag_id in TEAM_DAGS],
        )
        for number, name, role in ((100, API_LOGIN[0], "Viewer"), (101, TEAM_LOGIN[0], "team-a")):
            self.sql(
                "INSERT INTO ab_user (id, username, email, first_name, last_name, password, active)"
                " SELECT %s, %s, %s, 'A', 'Reader', password, true FROM ab_user WHERE username = 'admin'",
                *(number, name, f"{name}@example.org"),
            )
            membership = (
                "INSERT INTO ab_user_role (id, user_id, role_id) SELECT %s, %s, id FROM ab_role WHERE name = %s"
            )
            self.sql(membership, number, number, role)

    def hide_from_the_team(self, dag_id):
        self.sql(
            "DELETE FROM ab_permission_view_role WHERE role_id = 100 AND permission_view_id IN"
            " (SELECT granted.id FROM ab_permission_view granted"
            "  JOIN ab_view_menu resource ON resource.id = view_menu_id WHERE resource.name = %s)",
            f"DAG:{dag_id}",
        )

    def add_runs(self):
        admin = self.session(_ADMIN_LOGIN)
        for number, (dag_id, run_id, state, tasks) in enumerate(_RUNS):
            date = datetime.now(UTC) - timedelta(minutes=10 - number)
            admin.post(f"/dags/{dag_id}/dagRuns", dag_run_id=run_id, logical_date=date.isoformat())
            self.set_state(dag_id, run_id, state)
            for task_id, task_state in tasks.items():
                self.set_state(dag_id, run_id, task_state, task_id)

    def set_state(self, dag_id, run_id, state, task_id=None):
        """Of a run, or of its tasks that match `task_id`."""
        table, tasks = ("task_instance", f"AND task_id LIKE '{task_id}'") if task_id else ("dag_run", "")
        self.sql(
            f"UPDATE {table} SET state = %s, updated_at = now(), start_date = now() - interval '1 minute',"
            f" end_date = CASE WHEN %s != 'running' THEN now() END"
            f" WHERE dag_id = %s AND run_id = %s {tasks.replace('%', '%%')}",
            *(state, state, dag_id, run_id),
        )

    def session(self, login):
        return Session(self.url, self.version >= (3, 0), login)


@contextmanager
def serving_two_logins(release, home, database_url):
    airflow = AirflowWithLogins(ENVIRONMENTS[release], home, database_url)
    airflow.install()
    airflow.add_logins()
    with airflow.web_server():
        airflow.add_runs()
        yield airflow
