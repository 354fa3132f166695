"""Records a real REST API beside its database: `python -m tests.recordings.record_api 2.11 3.3`."""

import gzip
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import requests

from tests.live import api_night
from tests.live.airflow_server import API_LOGIN, Airflow
from tests.support.environments import environment
from tests.support.recordings import FOLDER
from tests.support.servers import Postgres, program


class Viewer:
    def __init__(self, airflow):
        self.v2 = airflow.version >= (3, 0)
        self._base = f"{airflow.url}/api/{'v2' if self.v2 else 'v1'}"
        self._session = requests.Session()
        if self.v2:
            login = dict(zip(("username", "password"), API_LOGIN, strict=True))
            token = requests.post(f"{airflow.url}/auth/token", json=login, timeout=120).json()["access_token"]
            self._session.headers["Authorization"] = f"Bearer {token}"
        else:
            self._session.auth = API_LOGIN

    def get(self, path, **query):
        answer = self._session.get(self._base + path, params=query, timeout=120)
        return {"status": answer.status_code, "body": answer.json()}

    def whole(self, path, **query):
        """All pages as one. Nothing moves meanwhile."""
        first = self.get(path, limit=100, **query)
        body = first["body"]
        rows = next(value for value in body.values() if isinstance(value, list))
        while len(rows) < body["total_entries"]:
            page = self.get(path, limit=100, offset=len(rows), **query)["body"]
            rows += next(value for value in page.values() if isinstance(value, list))
        return first


def answers(viewer):
    assets = "assets" if viewer.v2 else "datasets"
    found = {path: viewer.get(path) for path in ("/version", "/monitor/health" if viewer.v2 else "/health")}
    found["/variables/rota"] = viewer.get("/variables/rota")
    found["/dags"] = viewer.whole("/dags", **{"exclude_stale" if viewer.v2 else "only_active": "false"})
    for path in ("/pools", "/importErrors", f"/{assets}", "/dags/~/dagRuns"):
        found[path] = viewer.whole(path)
    instances = "/dags/~/dagRuns/~/taskInstances"
    found[instances] = viewer.whole(instances, order_by="id") if viewer.v2 else viewer.get(instances, limit=10_000)
    for dag in found["/dags"]["body"]["dags"]:
        for part in ("details", "tasks", f"{assets}/{'queuedEvents' if viewer.v2 else 'queuedEvent'}"):
            path = f"/dags/{dag['dag_id']}/{part}"
            found[path] = viewer.get(path)
    return found


def save_moment(airflow, release, moment):
    target = FOLDER / "api" / release
    target.mkdir(parents=True, exist_ok=True)
    venv = environment(f"airflow-{release}").parent
    places = {airflow.home: "/opt/airflow", venv.resolve(): "/opt/venv", venv: "/opt/venv"}

    def save(name, text):
        for here, there in (places | {airflow.url: "https://airflow.example.org"}).items():
            text = text.replace(str(here), there)
        (target / name).write_bytes(gzip.compress(text.encode(), mtime=0))

    now = time.time()
    dump = [program("pg_dump", "postgresql"), "--no-owner", "--no-privileges", airflow.database_url]
    # Older releases of psql do not know these commands.
    save(f"{moment}.sql.gz", re.sub(r"(?m)^\\(un)?restrict .*\n", "", subprocess.check_output(dump, text=True)))
    save(f"{moment}.json.gz", json.dumps({"now": now, "answers": answers(Viewer(airflow))}))


def record(release, airflow):
    with api_night.running(airflow):
        for moment in api_night.moments(airflow):
            save_moment(airflow, release, moment)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with Postgres() as postgres, tempfile.TemporaryDirectory() as home:
            record(name, Airflow(name, Path(home), postgres.create_database()))
