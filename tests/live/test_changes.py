"""What changed, and a lost worker, on a real Airflow and by both readers.

With RECORD_CHANGES=1 it also writes tests/recordings/changes/, which the quick tests replay.
"""

import json
import os
import time
from contextlib import ExitStack, closing

import pytest

from exporter.sources.airflow_api.records import ApiRecords
from tests.live.airflow_server import API_LOGIN, PATIENCE, Airflow
from tests.live.changing_airflow import ADMIN, ENVIRONMENTS, ChangingAirflow
from tests.live.two_logins import rows_of
from tests.recordings.record_api import dump, save
from tests.support import changes
from tests.support.changes import LOST, VALUE, monitor_of, needs, status, texts
from tests.support.cli import run_cli
from tests.support.recordings import grant_reader
from tests.support.servers import execute, wait_for

pytestmark = [pytest.mark.live, pytest.mark.timeout(1800)]


@pytest.mark.parametrize("release", ENVIRONMENTS)
def test_each_cause_is_named(release, postgres, tmp_path, monkeypatch):
    # Otherwise it takes one refresh for each DAG until all their hashes are known.
    monkeypatch.setattr(ApiRecords, "dags_per_refresh", 100)
    (tmp_path / "airflow").mkdir()
    airflow = ChangingAirflow(ENVIRONMENTS[release], tmp_path / "airflow", postgres.create_database())
    airflow.install()
    database_url = grant_reader(airflow.database_url)
    changes.grant_names(airflow.database_url)
    airflow.sql("GRANT SELECT (source_code) ON dag_code TO airflow_oncall")
    commits = [airflow.commit("1.1")] if airflow.has_git else []
    readers = {
        "database": {"database_url": database_url},
        "database with source": {"database_url": database_url, "read_source": True},
        "admin": {"api_url": airflow.url, "username": ADMIN[0], "password": ADMIN[1], "read_source": True},
        "viewer": {"api_url": airflow.url, "username": API_LOGIN[0], "password": API_LOGIN[1]},
    }
    with airflow.running(), ExitStack() as stack:
        monitors = {
            name: stack.enter_context(closing(monitor_of(tmp_path / name, timeout=60, refresh=60, **settings)))
            for name, settings in readers.items()
        }
        for monitor in monitors.values():
            status(monitor)
        break_the_dags(airflow, commits)
        lose_the_worker(airflow, [monitors["database"], monitors["admin"]])
        found = {name: settled(monitor) for name, monitor in monitors.items()}
        if os.environ.get("RECORD_CHANGES"):
            record(airflow, release, commits)

        # Without a hash of its own, Airflow 2's database shows only that the file was written.
        written = {} if airflow.has_git else {"edit": "The DAG's file was written, perhaps with the same code"}
        changes.assert_names_each_cause(found["database"], commits, **written)
        changes.assert_names_each_cause(found["database with source"], commits)
        changes.assert_names_each_cause(found["admin"], commits)
        viewer = found["viewer"]
        assert texts(viewer["edited"]) == texts(viewer["reads_variable"]) == []
        assert needs(viewer["edited"]) == ["airflow.read_source: true", "the right to read audit logs"]
        assert [viewer[dag_id]["cause"] for dag_id in LOST] == [None] * 4
        if commits:
            changes.assert_names_the_commit(viewer, *commits)

        shown = json.dumps(found)
        for name in ("database", "admin"):
            settings = {f"airflow__{key}": value for key, value in readers[name].items()}
            explained = run_cli("explain", "reads_variable", state_dir=tmp_path / name, **settings)
            assert "Variable row_limit was changed by admin" in explained.stdout
            shown += explained.stdout + explained.stderr + (tmp_path / name / "changes.json").read_text()
        assert VALUE not in shown


def break_the_dags(airflow, commits):
    """One after another, so that each change lies between the two runs of only its own DAG."""
    from_git = ["invoices", "refunds"] if commits else []
    airflow.admin.post("/variables", key="row_limit", value="100")
    assert airflow.run_to_the_end("good", "unchanged", "edited", "reads_variable", *from_git) == {"success"}

    (airflow.home / "trouble").touch()
    file = airflow.home / "dags/edited.py"
    file.write_text(file.read_text().replace('["amount"]', '["total"]'))
    if commits:
        commits.append(airflow.commit("1,1"))
        airflow.until("SELECT 1 FROM dag WHERE bundle_version = %s HAVING count(*) = 2", commits[-1])
    airflow.until("SELECT 1 FROM dag_code WHERE strpos(source_code, '[\"total\"]') > 0")
    assert airflow.run_to_the_end("bad", "unchanged", "edited", *from_git) == {"failed"}

    if commits:
        commits.append(airflow.commit("1.2"))
        airflow.until("SELECT 1 FROM dag WHERE bundle_version = %s HAVING count(*) = 2", commits[-1])
        airflow.admin.post("/dags/invoices/dagRuns/bad/clear", dry_run=False, run_on_latest_version=False)
        assert airflow.outcome("invoices", "bad") == "failed"

    airflow.admin.patch("/variables/row_limit", key="row_limit", value=VALUE)
    airflow.start_runs("bad", "marked")
    assert airflow.run_to_the_end("bad", "reads_variable") == {"failed"}
    airflow.until("SELECT 1 FROM task_instance WHERE dag_id = 'marked' AND state = 'running'")
    for_real = {} if airflow.has_git else {"dry_run": False}
    airflow.admin.patch("/dags/marked/dagRuns/bad/taskInstances/work", new_state="failed", **for_real)


def lose_the_worker(airflow, monitors):
    """However the four failures are spread over the refreshes, none may ever stand as a cause of its own."""
    airflow.start_runs("bad", *LOST)
    airflow.until("SELECT 1 FROM log WHERE event = 'heartbeat timeout'")

    def all_have_failed():
        seen = [status(monitor) for monitor in monitors]
        failures = [each[dag_id] for each in seen for dag_id in LOST if each.get(dag_id, {}).get("severity") == "page"]
        assert [each["subject"] for each in failures if each["cause"] is None] == []
        return len(failures) == len(LOST) * len(monitors)

    wait_for(all_have_failed, "the lost tasks to fail", PATIENCE)


def settled(monitor):
    def all_answered():
        problems = status(monitor)
        return (
            problems if all(each["changes"] for each in problems.values() if each["kind"].startswith("fail")) else None
        )

    return wait_for(all_answered, "each failure to be looked into", PATIENCE)


def record(airflow, release, commits):
    found = {"now": time.time(), "commits": commits, "event_logs": rows_of(airflow.admin.whole("/eventLogs"))}
    if commits:
        found["dag_versions"] = rows_of(airflow.admin.whole("/dags/invoices/dagVersions"))
    airflow.sql("DROP FUNCTION airflow_oncall_changed_name")
    sql = dump(airflow.database_url, "--exclude-table-data=ab_*", "--exclude-table-data=session")
    changes.grant_names(airflow.database_url)
    for name, text in (("metadata.sql.gz", sql), ("answers.json.gz", json.dumps(found))):
        save(airflow, release, name, text, ENVIRONMENTS[release], folder="changes")


def test_airflow_migrates_from_2_8_with_all_that_our_scripts_create(recordings, tmp_path):
    """That migration widens `log.event`, which a view on the table would prevent."""
    recording = recordings.load("2.11.2")
    # The triggers were encrypted with a key that the recording does not have.
    recording.execute("DROP OWNED BY airflow_oncall; UPDATE task_instance SET trigger_id = NULL; DELETE FROM trigger")
    airflow = Airflow("2.11", tmp_path, recording.admin_url)
    airflow.python("-m", "airflow", "db", "downgrade", "--yes", "--to-version", "2.8.0")
    grant_reader(airflow.database_url)
    changes.grant_names(airflow.database_url)
    airflow.sql("GRANT SELECT (source_code) ON dag_code TO airflow_oncall")
    width = "SELECT character_maximum_length FROM information_schema.columns"
    width += " WHERE table_name = 'log' AND column_name = 'event'"
    assert airflow.sql(width) == [(30,)]
    airflow.python("-m", "airflow", "db", "migrate")
    assert airflow.sql(width) == [(60,)]
    names = "SELECT airflow_oncall_changed_name(id) FROM log WHERE event = 'cli_pool_set'"
    assert execute(recording.url, names) == [("warehouse",)]
    with closing(monitor_of(tmp_path, lambda: recording.now, database_url=recording.url)) as monitor:
        assert status(monitor)["etl_payments"]["changes"] is not None
