"""Runs planted faults under a real Airflow, and stores their logs.

`python -m tests.recordings.failures.record [FAULT...]` records the named faults again, or all of them.
"""

import json
import lzma
import re
import sys
import tempfile
import threading
import time
from pathlib import Path

from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

from tests.live.airflow_server import AirflowInParts
from tests.recordings.failures.dags.planted import FAULTS
from tests.support.environments import environment
from tests.support.servers import Postgres, Server, execute, free_port, wait_for
from tests.support.task_logs import FAILURES, recorded_failures

HERE = Path(__file__).parent
PASSWORD = "plumjam"
SHOP = f"""
CREATE ROLE etl LOGIN PASSWORD '{PASSWORD}';
CREATE ROLE crowded LOGIN PASSWORD '{PASSWORD}' CONNECTION LIMIT 0;
CREATE TABLE orders (id int PRIMARY KEY, amount int NOT NULL);
CREATE TABLE refunds (order_id int REFERENCES orders);
CREATE TABLE salaries (amount int);
GRANT ALL ON orders, refunds TO etl;
GRANT ALL ON DATABASE shop TO etl;
"""
ROUNDS = {
    "first": {"N": "7", "TABLE": "payments", "COLUMN": "amount_eur", "FILE": "orders.csv"},
    "second": {"N": "214", "TABLE": "invoices", "COLUMN": "currency", "FILE": "day_2026-01-06.csv"},
    "good": {"N": "31", "TABLE": "stock", "COLUMN": "id", "FILE": "stock.csv"},
}


@Request.application
def web_app(request):
    """Answers /status/CODE/… with that code, and /slow/… late."""
    _, kind, code, *_ = request.path.split("/")
    if kind == "slow":
        time.sleep(10)
    return Response("<html>Down for maintenance</html>", int(code) if kind == "status" else 200)


class SshServer(Server):
    def command(self):
        return [environment("data-tools") / "python", HERE / "ssh_server.py", str(self.port)]


def run_faults(names, home, postgres, ports):
    execute(postgres.url(), "CREATE DATABASE shop")
    execute(postgres.url("shop"), SHOP)
    airflow = AirflowInParts("2.11", home, postgres.create_database())
    airflow.install(HERE / "dags")
    shared = ports | {"PGPASSWORD": PASSWORD, "DO_NOT_TRACK": "1", "HOME": str(home), "LANG": "C.UTF-8"}
    shared["PATH"] = f"{environment('data-tools')}:/usr/bin:/bin"
    rounds = {name: values | shared | {"CLOSED": str(free_port())} for name, values in ROUNDS.items()}
    (home / "dags/plan.json").write_text(json.dumps({"faults": names, "rounds": rounds}))
    try:
        airflow.start("dag-processor", "scheduler")
        airflow.wait_for("SELECT 1 FROM dag JOIN serialized_dag USING (dag_id)")
        airflow.trigger("failures", "recorded")
        wait_for(lambda: time.sleep(3) or airflow.sql("SELECT 1 FROM dag_run WHERE state = 'failed'"), "the run", 3600)
        time.sleep(5)
    finally:
        airflow.kill()


def log_of(home, task_id):
    """Without the paths of the machine that recorded it."""
    text = (home / f"logs/dag_id=failures/run_id=recorded/task_id={task_id}/attempt=1.log").read_bytes().decode()
    for name, stand_in in (("airflow-2.11", "/opt/airflow/venv"), ("data-tools", "/opt/tools")):
        text = re.sub(rf"/[\w./-]*\.envs/{re.escape(name)}", stand_in, text)
    return text.replace(str(home), "/opt/airflow").replace(sys.base_prefix, "/usr/local")


def main(names):
    records = {each["fault"]: each for each in recorded_failures()} if FAILURES.exists() else {}
    web = make_server("127.0.0.1", 0, web_app, threaded=True)
    threading.Thread(target=web.serve_forever, daemon=True).start()
    with Postgres() as postgres, SshServer() as ssh, tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        run_faults(names, home, postgres, {"PG": str(postgres.port), "HTTP": str(web.port), "SSH": str(ssh.port)})
        for fault in (each for each in FAULTS if each.name in names):
            logs = [log_of(home, f"{fault.name}-{name}") for name in ("first", "second")]
            good = log_of(home, f"{fault.name}-good") if fault.good_command else ""
            records[fault.name] = {"fault": fault.name, "label": fault.label, "logs": logs, "good": good}
    with lzma.open(FAILURES, "wt") as file:
        file.writelines(json.dumps(records[fault.name]) + "\n" for fault in FAULTS)


if __name__ == "__main__":
    main(sys.argv[1:] or [fault.name for fault in FAULTS])
