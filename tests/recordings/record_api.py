"""Records a real REST API.

`python -m tests.recordings.record_api night 2.11 3.3` records a bad night, beside its database.
`python -m tests.recordings.record_api logins 2.7 2.11 3.0 3.2 3.3 3.4` records what two logins are shown.
"""

import gzip
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.live import api_night
from tests.live.airflow_server import API_LOGIN, Airflow
from tests.live.two_logins import ENVIRONMENTS, TEAM_LOGIN, Session, rows_of, serving_two_logins
from tests.support.environments import environment
from tests.support.recordings import FOLDER
from tests.support.servers import Postgres, program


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


def outlines(session):
    """The status, number of rows and count of some answers, to which a test holds the mock."""
    assets, queue = ("assets", "queuedEvents") if session.v2 else ("datasets", "queuedEvent")
    paths = [
        f"/dags?{'exclude_stale' if session.v2 else 'only_active'}=false",
        *(f"/dags/{dag_id}" for dag_id in ("etl", "billing", "amer", "absent")),
        *(f"/dags/{dag_id}/dagRuns" for dag_id in ("~", "etl", "billing", "amer")),
        *(f"/dags/{dag_id}/dagRuns/~/taskInstances?limit=100" for dag_id in ("~", "etl", "billing")),
        *(f"/dags/etl/dagRuns/{run_id}" for run_id in ("first", "absent", "reload%2F2026-12-31")),
        *(f"/dags/etl/dagRuns/{run_id}/taskInstances" for run_id in ("first", "absent", "reload%2F2026-12-31")),
        *(f"/importErrors?offset={offset}" for offset in range(4)),
        "/dags/billing/details",
        "/pools",
        f"/{assets}",
        f"/dags/revenue/{assets}/{queue}",
    ]
    found = {path: session.get(path) for path in paths}
    return {
        path: [each["status"], *([len(rows_of(each)), total] if total is not None else [])]
        for path, each in found.items()
        for total in [each["body"].get("total_entries")]
    }


def save(airflow, release, name, text, environment_name=None, folder="api"):
    venv = environment(f"airflow-{environment_name or release}").parent
    places = {airflow.home: "/opt/airflow", venv.resolve(): "/opt/venv", venv: "/opt/venv"}
    for here, there in (places | {airflow.url: "https://airflow.example.org"}).items():
        text = text.replace(str(here), there)
    target = FOLDER / folder / release
    target.mkdir(parents=True, exist_ok=True)
    (target / name).write_bytes(gzip.compress(text.encode(), mtime=0))


def dump(database_url, *options):
    command = [program("pg_dump", "postgresql"), "--no-owner", "--no-privileges", *options, database_url]
    # Older releases of psql do not know these commands.
    return re.sub(r"(?m)^\\(un)?restrict .*\n", "", subprocess.check_output(command, text=True))


def record_night(release, home, database_url):
    airflow = Airflow(release, home, database_url)
    with api_night.running(airflow):
        for moment in api_night.moments(airflow):
            now = time.time()
            save(airflow, release, f"{moment}.sql.gz", dump(database_url))
            found = answers(Session(airflow.url, airflow.version >= (3, 0)))
            save(airflow, release, f"{moment}.json.gz", json.dumps({"now": now, "answers": found}))


def save_logins(airflow, release):
    recording = {
        "now": time.time(),
        "answers": answers(airflow.session(API_LOGIN)),
        "outlines": {login[0]: outlines(airflow.session(login)) for login in (API_LOGIN, TEAM_LOGIN)},
    }
    save(airflow, release, "logins.json.gz", json.dumps(recording), ENVIRONMENTS[release])


def record_logins(release, home, database_url):
    with serving_two_logins(release, home, database_url) as airflow:
        save_logins(airflow, release)


if __name__ == "__main__":
    record = {"night": record_night, "logins": record_logins}[sys.argv[1]]
    for name in sys.argv[2:]:
        with Postgres() as postgres, tempfile.TemporaryDirectory() as folder:
            record(name, Path(folder), postgres.create_database())
