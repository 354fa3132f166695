"""The morning on which release 0.2.0 wrote `tests/recordings/state-0.2.0`. Minutes count from 10:00 UTC."""

import json

from exporter.model.edges import Sensor
from exporter.settings import HOUR, MINUTE
from tests.support.announcements import DUTY, bad, dag, good
from tests.support.facts import NOW, run, structure, task

BACKUP = "U0456"
STORM = [f"storm{number}" for number in range(8)]
FAILS_AT = {
    "history": 1,
    "escalated": 10,
    "taken": 11,
    "snoozed": 12,
    "ingest": 18,
    "report_daily": 20,
    "legacy": 20,
    "orders": 26,
    "load_a": 26,
    "load_b": 26,
    **dict.fromkeys(STORM, 32),
    "unsent": 38,
    "waiting": 39,
}
FIXED_AT = {"history": 3, "ingest": 21}
WAITS_FOR = {"mart": "ingest", "payments": "legacy", "sales": "orders"}
METRIC_IS_LATE_AT, STOPS_AT = 19, 39
SECTIONS = {"routes": [{"name": "reports", "match": {"dag": "report_*"}, "mention": "12:00-18:00"}]}
ROTA = json.dumps({"fallback": DUTY, "backup": BACKUP})


def at(minute):
    return NOW + 7 * HOUR + minute * MINUTE


def failed_run(dag_id):
    """Its id is fixed, as the state may hold it."""
    return bad(at(FAILS_AT[dag_id] - 1), run_fields={"id": 9000 + list(FAILS_AT).index(dag_id)})


def _waited(dag_id):
    upstream = failed_run(WAITS_FOR[dag_id])[0]
    tasks = [task("wait", "failed", upstream.due, upstream.due + 50), task("build", "upstream_failed")]
    return run("failed", upstream.due, 50, id=upstream.id + 100), tasks


def _rerun(failed, minute):
    started, ended = at(minute) - 30, at(minute) - 10
    tasks = [task(each.task_id, "success", started, ended, try_number=2) for each in failed[1]]
    return failed[0]._replace(state="success", started=started, ended=ended), tasks


def dags_at(minute, **fixed_at):
    """Each keyword names a DAG whose failed run was cleared, and gives the minute by which that run had succeeded."""
    fixed_at, dags = FIXED_AT | fixed_at, []
    for number, dag_id in enumerate((*FAILS_AT, *WAITS_FOR)):
        runs = [good(id=8000 + number)]
        fields = {"owners": ("team-b" if dag_id == "legacy" else "team-a",)}
        if dag_id in WAITS_FOR:
            fields["structure"] = structure({"wait": ["build"]}, sensors=(Sensor("wait", WAITS_FOR[dag_id]),))
        if minute >= FAILS_AT[WAITS_FOR.get(dag_id, dag_id)]:
            failed = _waited(dag_id) if dag_id in WAITS_FOR else failed_run(dag_id)
            runs.append(_rerun(failed, fixed_at[dag_id]) if minute >= fixed_at.get(dag_id, minute + 1) else failed)
        dags.append(dag(*runs, dag_id=dag_id, **fields))
    return dags
