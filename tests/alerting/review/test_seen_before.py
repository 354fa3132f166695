"""An error that comes back, and one that a retry keeps hiding."""

import json
import time
from dataclasses import replace
from functools import partial

import pytest
from sqlalchemy import event
from sqlalchemy.engine import Engine

from alerting.incidents.commands import acknowledge
from alerting.incidents.incident import EndedBy
from alerting.incidents.notes import add_note
from alerting.reports.reporter import Report
from alerting.review.flaky import stored_flaky_tasks
from alerting.store.records import editing
from alerting.store.store import StateStore
from exporter.model.records import ChangeKind
from exporter.settings import DAY, HOUR
from tests.airflow_oncall.commands.test_answering import StandInMonitor, cli, rows
from tests.support.announcements import TRACEBACK, Channel, bad, callback, dag, fixed, good
from tests.support.chat_mocks import MockSlack
from tests.support.facts import NOW, run, task
from tests.support.task_logs import task_log

GOOD = good()


class Weeks(Channel):
    """`runs` are those of `etl`, and `logs` is Airflow's folder of task logs."""

    def __init__(self, folder, chat, **sections):
        super().__init__(folder, chat)
        self.logs, self.runs = folder / "logs", [GOOD]
        self.logs.mkdir()
        self.sections = sections | {"tracebacks": {"log_dir": str(self.logs)}}
        self.restart()
        self.show(dag(GOOD))

    def fail(self, after=DAY, error=TRACEBACK):
        self.now += after
        self.runs.append(bad(self.now - 60))
        if error:
            self.service.receive_callback(callback(self.runs[-1], traceback=error))
        self.show(dag(*self.runs))

    def mend(self, rerun=fixed):
        self.runs[-1] = rerun(self.runs[-1])
        self.show(dag(*self.runs), after=600)

    def take(self, by, remark="", note=""):
        with self.service.store.transaction() as state, editing(state) as records:
            acknowledge(records.ledger, records.ledger.by_key().values(), by, remark=remark)
            if note:
                add_note(records.ledger, records.ledger.by_key().values(), by, note, ())

    def write_log(self, of_run, message, try_number=1):
        path = self.logs / f"dag_id=etl/run_id={of_run.run_id}/task_id=validate/attempt={try_number}.log"
        path.parent.mkdir(parents=True)
        path.write_text(task_log([], message))

    def step_until(self, condition):
        """Logs are read by other threads."""
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)
            self.service.step()

    @property
    def incident(self):
        return list(self.service.overview.records.ledger.incidents.values())[-1]


@pytest.fixture
def weeks(request, tmp_path, monkeypatch):
    with MockSlack() as chat:
        on_postgresql = getattr(request, "param", None) == "postgresql"
        state = {"state_url": request.getfixturevalue("postgres").create_database()} if on_postgresql else {}
        weeks = Weeks(tmp_path, chat, **state)
        (tmp_path / "airflow-oncall.yaml").write_text(json.dumps(weeks.sections))
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("COLUMNS", "160")
        monkeypatch.setattr("airflow_oncall.wiring.StateStore", partial(StateStore, clock=lambda: weeks.now))
        monkeypatch.setattr("airflow_oncall.wiring.Monitor", partial(StandInMonitor, weeks))
        yield weeks
        weeks.close()


def status():
    return json.loads(cli("status", "--json"))["problems"][0]


@pytest.mark.parametrize("weeks", ["sqlite", "postgresql"], indirect=True)
def test_an_error_comes_back_with_how_often_who_took_it_their_notes_and_how_it_ended(weeks):
    weeks.fail()
    assert ("A one-off so far." in weeks.roots[0].text, "Seen before" in weeks.replies[0].text) == (True, False)
    assert weeks.gauges("dag_error_seen_before") == {("etl",): 0}
    weeks.take("duty-a", remark="asking the vendor")
    weeks.mend()
    weeks.fail(error=TRACEBACK.replace("17", "4"))
    weeks.take("duty-b", note="set a <b>default</b> currency")
    weeks.mend()
    weeks.restart()
    weeks.fail(after=40 * DAY, error=TRACEBACK.replace("17", "981"))

    assert "This error has been seen 2 times before." in weeks.roots[-1].text
    assert "one-off" not in weeks.roots[-1].text + cli("status")
    assert weeks.replies[-1].text.splitlines()[-5:-2] == [
        "Seen before 2 times, last on 6 Nov 03:10 UTC. duty-b took it. A clear ended it.",
        "📝 duty-b, 6 Nov 03:10 UTC: set a <b>default</b> currency",
        "📝 duty-a, 5 Nov 03:00 UTC: asking the vendor",
    ]
    assert weeks.gauges("dag_error_seen_before") == {("etl",): 2}
    seen = status()["seen_before"]
    assert (seen["times"], seen["taken_by"], seen["ended_by"], len(seen["notes"])) == (2, "duty-b", "clear", 2)
    assert "Seen before 2 times, last on 6 Nov 03:10 UTC. duty-b took it. A clear ended it." in rows(cli("status"))


@pytest.mark.parametrize("error", ["KeyError: 'currency'", None], ids=["another error", "an unknown error"])
def test_a_dag_that_failed_lately_is_no_one_off_whatever_its_error(weeks, error):
    weeks.fail()
    weeks.mend()
    weeks.fail(after=1500, error=error and TRACEBACK.rpartition("\n")[0] + "\n" + error)
    assert "This DAG also failed on 5 Nov 03:00 UTC." in weeks.roots[-1].text
    assert "before" not in weeks.roots[-1].text + weeks.replies[-1].text


def test_a_failed_run_from_before_we_watched_counts_too(weeks):
    weeks.runs.append(bad(NOW - 20 * DAY))
    weeks.fail()
    assert "This DAG also failed on 15 Oct" in weeks.roots[-1].text


def test_more_runs_of_one_incident_are_one_occasion(weeks):
    for _ in range(3):
        weeks.fail(after=HOUR)
    assert weeks.gauges("dag_error_seen_before") == {("etl",): 0}


@pytest.mark.parametrize(
    ("mended_by", "deployed_after", "ended_by"),
    [
        ("clear", 20, EndedBy.DEPLOY_AND_CLEAR),
        ("mark", None, EndedBy.MARK),
        ("next run", -HOUR, EndedBy.LATER_RUN),
        ("next run", 20, EndedBy.DEPLOY),
    ],
)
def test_what_ended_it(weeks, monkeypatch, mended_by, deployed_after, ended_by):
    weeks.fail()
    changes = {("etl", ChangeKind.CODE): weeks.now + deployed_after} if deployed_after else {}
    plain = weeks.service._evaluation
    monkeypatch.setattr(weeks.service, "_evaluation", lambda: replace(plain(), last_changes=changes))
    if mended_by == "next run":
        weeks.runs.append(good(weeks.now + 500))
        weeks.show(dag(*weeks.runs), after=600)
    else:
        passed = [task("validate", "success", weeks.now, weeks.now + 500, try_number=1 + (mended_by == "clear"))]
        weeks.mend(lambda failed: (failed[0]._replace(state="success", ended=weeks.now + 500), passed))
    weeks.fail()
    assert weeks.incident.seen_before.ended_by is ended_by


def test_an_error_that_is_known_only_after_its_recovery_keeps_its_ending(weeks):
    weeks.fail(error=None)
    failed = weeks.runs[-1]
    weeks.mend()
    weeks.service.receive_callback(callback(failed))
    weeks.settle()
    weeks.fail()
    assert weeks.incident.seen_before.ended_by is EndedBy.CLEAR


def test_a_step_with_no_news_asks_nothing_about_errors(weeks):
    weeks.fail()
    weeks.settle()
    statements = []

    def record(connection, cursor, statement, *_):
        statements.append(statement)

    event.listen(Engine, "before_cursor_execute", record)
    weeks.settle()
    event.remove(Engine, "before_cursor_execute", record)
    assert statements
    assert not [each for each in statements if "errors" in each or each.startswith(("INSERT", "UPDATE"))]


def test_with_no_chat_the_reason_is_found_even_for_a_failure_from_before_the_start(weeks):
    weeks.restart(chat=False)
    weeks.fail(error=None)
    weeks.now += 5 * HOUR
    weeks.restart(chat=False)
    weeks.write_log(weeks.runs[-1][0], "the vendor sent no file")
    weeks.service.step()
    weeks.step_until(lambda: weeks.incident.error)
    assert weeks.incident.error.endswith("the vendor sent no file")


def test_status_reads_the_log_itself_when_no_service_has_ever_run(weeks):
    failed = bad()
    weeks.load(dag(GOOD, failed))
    (weeks.folder / "airflow-oncall.yaml").write_text(json.dumps(weeks.sections | {"state_dir": "nowhere"}))
    assert (status()["reason"], status()["fingerprint"]) == (None, None)
    weeks.write_log(failed[0], "login failed, password=hunter2secret")
    problem = status()
    assert ("login failed" in problem["reason"], problem["excerpt"][-1]) == (True, problem["reason"])
    assert (problem["seen_before"], "hunter2secret" in json.dumps(problem)) == (None, False)
    assert not (weeks.folder / "nowhere").exists()


def test_a_flaky_task_is_in_the_review_with_its_error_and_that_error_is_seen_before(weeks):
    for due in (NOW - 3000, NOW - 2000, NOW - 1000):
        weeks.runs.append((run("success", due, 400), [task("validate", "success", due + 300, due + 400)]))
        weeks.runs[-1][1][0] = weeks.runs[-1][1][0]._replace(retries=1, try_number=2)
        weeks.write_log(weeks.runs[-1][0], f"connection {due:.0f} was reset")
    weeks.show(dag(*weeks.runs), after=60)

    def retries_on_record():
        with weeks.service.store.reading() as state:
            assert len(stored_flaky_tasks(state, 0)) == 1
            return state.session.connection().exec_driver_sql("SELECT count(*) FROM errors").scalar()

    weeks.step_until(lambda: retries_on_record() == 3)
    error = f"airflow.exceptions.AirflowException: connection {NOW - 1000:.0f} was reset"
    assert f"etl validate 3 of 4 15 min {error}" in rows(cli("incidents"))
    [weekly] = weeks.service.preview_report(Report.WEEKLY)
    assert f"needed a retry in 3 of its last 4 runs, which cost 15 min: <i>{error}" in weekly
    assert weeks.roots == []

    weeks.fail(error=TRACEBACK.rpartition("\n")[0] + "\n" + error)
    assert "Seen before 3 times, last on 4 Nov 02:48 UTC. A retry ended it." in weeks.replies[-1].text


def test_a_route_gives_the_runbook_unless_the_dag_has_its_own(weeks):
    route = {"match": {"owner": "shop"}, "runbook": "https://wiki.example.org/shop"}
    weeks.restart(routes=[route], runbook="https://wiki.example.org/all")
    weeks.show(
        dag(GOOD, bad(), dag_id="a", owners=("shop",), runbook_url="https://wiki.example.org/own"),
        dag(GOOD, bad(), dag_id="b", owners=("shop",)),
        dag(GOOD, bad(), dag_id="c"),
    )
    with weeks.service.store.reading() as state:
        texts = [state.message(key).text for key in weeks.service.overview.records.threads]
    assert sorted(text.split("wiki.example.org/")[1].partition('"')[0] for text in texts) == ["all", "own", "shop"]


def test_explain_gives_the_reason_of_the_failing_run_or_of_the_one_that_is_named(weeks, monkeypatch):
    weeks.fail()
    older = weeks.runs[-1][0].run_id
    weeks.fail(error=TRACEBACK.replace("ValueError", "TypeError"))
    monkeypatch.setattr("airflow_oncall.commands.explain._print_run", lambda *_: older)
    newest, named = rows(cli("explain", "etl")), rows(cli("explain", "etl", older))
    assert newest[newest.index("Why etl failed") + 1] == "TypeError: row 17 has no currency"
    assert named[named.index("Why etl failed") + 1 :][:4] == [TRACEBACK.splitlines()[-1], *rows(TRACEBACK)]
