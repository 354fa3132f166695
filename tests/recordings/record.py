"""Runs the DAGs in dags/ on a real Airflow 3.4, and records it: `python -m tests.recordings.record`."""

import gzip
import json
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from tests.live.airflow_server import PATIENCE, Airflow
from tests.support.environments import environment
from tests.support.recordings import FOLDER
from tests.support.servers import Postgres, program, wait_for

RELEASE = "3.4.1"
FINISHING = ("retry_then_ok", "mapped_files", "looped")


def play(airflow):
    def between_tries(dag_id):
        return airflow.sql("SELECT 1 FROM task_instance WHERE dag_id = %s AND state = 'up_for_retry'", dag_id)

    wait_for(lambda: between_tries("draining"), "the first scheduled run", PATIENCE)
    airflow.python(FOLDER / "inside_airflow_3_4.py", "start", "retry_waiting", *FINISHING)
    for dag_id in FINISHING:
        airflow.outcome(dag_id)
    wait_for(lambda: between_tries("retry_waiting"), "a failed try", PATIENCE)


def record(airflow):
    airflow.install()
    shutil.copytree(FOLDER / "dags", airflow.home / "dags", dirs_exist_ok=True)
    with airflow.running():
        play(airflow)
    now = time.time()
    airflow.python(FOLDER / "inside_airflow_3_4.py", "describe", airflow.home / "expected.json")
    dump = [program("pg_dump", "postgresql"), "--no-owner", "--no-privileges", airflow.database_url]

    def portable(text):
        places = {airflow.home: "/opt/airflow", environment("airflow-3.4").parent.resolve(): "/opt/venv"}
        for here, there in (places | {environment("airflow-3.4").parent: "/opt/venv"}).items():
            text = text.replace(str(here), there)
        # Older releases of psql do not know these commands.
        return re.sub(r"(?m)^\\(un)?restrict .*\n", "", text.replace(airflow.url, "https://airflow.example.org"))

    target = FOLDER / RELEASE
    target.mkdir(exist_ok=True)
    script = portable(subprocess.check_output(dump, text=True))
    (target / "metadata.sql.gz").write_bytes(gzip.compress(script.encode(), mtime=0))
    expected = json.loads(portable((airflow.home / "expected.json").read_text()))
    logs = sorted(str(path.relative_to(airflow.home / "logs")) for path in airflow.home.glob("logs/dag_id=*/**/*.log"))
    (target / "expected.json").write_text(json.dumps({"now_epoch": now, **expected, "logs": logs}, indent=1) + "\n")


if __name__ == "__main__":
    with Postgres() as postgres, tempfile.TemporaryDirectory() as home:
        record(Airflow("3.4", Path(home), postgres.create_database()))
