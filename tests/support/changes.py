"""Watches an Airflow with the real `Monitor`, and holds what it says to the scene of tests/live/test_changes.py."""

import gzip
import json
from pathlib import Path

from exporter.monitor import Monitor
from exporter.registry import SourceSettings
from tests.support.announcements import status_json
from tests.support.recordings import FOLDER
from tests.support.servers import psql

NAMES = Path(__file__).parents[2] / "deploy/reader-role-names.sql"
REPOSITORY = "https://git.example.org/data/billing"
VALUE = "plum-jam-4711"
"""Of a Variable."""
LOST = [f"lost_{number}" for number in range(4)]


def recorded_answers(release):
    return json.loads(gzip.decompress((FOLDER / "changes" / release / "answers.json.gz").read_bytes()))


def grant_names(admin_url):
    psql(admin_url, NAMES.read_text())


def monitor_of(state_dir, clock=None, read_only=False, **airflow):
    return Monitor(SourceSettings(airflow=airflow, state_dir=state_dir), clock, read_only=read_only)


def status(monitor):
    """Refreshes, and returns the problems of `status --json` by their subjects. Of several, the gravest is kept."""
    monitor.refresh_all()
    evaluation = monitor.evaluation()
    assert evaluation.airflow.error is None
    problems = status_json(evaluation)["problems"]
    return {
        each["subject"]: each
        for each in sorted(problems, key=lambda each: (each["severity"] == "page", each["kind"] == "failing"))
    }


def texts(problem):
    return [change["text"] for change in problem["changes"]["items"]]


def needs(problem):
    return [unknown["needs"] for unknown in problem["changes"]["unknown"]]


def assert_names_each_cause(problems, commits=(), edit="The DAG's code changed"):
    """For a reader that may read all. `commits` are the good one, the bad one and the fix."""
    assert (texts(problems["unchanged"]), needs(problems["unchanged"])) == ([], [])
    assert problems["unchanged"]["changes"]["last_good_run"] == "good"
    assert texts(problems["edited"]) == [edit]
    assert problems["edited"]["runbook_url"] == "https://wiki.example.org/edited"
    assert texts(problems["reads_variable"]) == ["Variable row_limit was changed by admin"]
    assert problems["marked"]["event"]["text"] == "work was marked as failed by admin"
    assert problems["edited"]["event"] is None

    worker = problems["127.0.0.1"]
    assert (worker["kind"], worker["severity"], worker["holds_up"]) == ("lost worker", "page", LOST)
    for dag_id in LOST:
        assert (problems[dag_id]["cause"], problems[dag_id]["event"]["host"]) == (worker["id"], "127.0.0.1")
    if commits:
        assert_names_the_commit(problems, *commits)


def assert_names_the_commit(problems, good, bad, fix):
    for dag_id, other in (("invoices", "refunds"), ("refunds", "invoices")):
        changes = problems[dag_id]["changes"]
        assert texts(problems[dag_id]) == [f"Commit {bad[:7]}, after {good[:7]}"]
        assert changes["items"][0]["url"] == f"{REPOSITORY}/compare/{good}...{bad}"
        assert changes["same_deploy"] == [other]
    assert problems["invoices"]["old_commit"] == {"ran": bad[:7], "latest": fix[:7]}
    assert problems["refunds"]["old_commit"] is None
