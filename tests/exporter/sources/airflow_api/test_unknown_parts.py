"""What the checks make of a part that cannot be read: no false alarm, no recovery, and no silence."""

from contextlib import closing

import pytest

from airflow_oncall.summary import summarize
from exporter.evaluate import Judge, evaluate
from exporter.evaluation import Outcome, RunFailure
from exporter.feed import Reading
from exporter.metrics import catalog
from exporter.metrics.airflow import installation_samples
from exporter.monitor import Monitor
from exporter.problems import kinds
from exporter.problems.details import as_json
from exporter.problems.kind import Severity
from exporter.registry import SourceSettings
from exporter.settings import DAY, HOUR
from exporter.thresholds import VerdictSettings
from tests.support.mock_airflow_api import MockAirflowApi, iso
from tests.support.two_readers import LINKS, api_reader, filled, later, refresh


@pytest.fixture
def api():
    with MockAirflowApi("3.3") as server:
        yield server


def evaluated(facts, after=0):
    verdicts = Judge(VerdictSettings(), LINKS).judge(later(facts, after))
    return evaluate(Reading("airflow", verdicts, error=None, tried=True))


def about(evaluation, subject):
    return {problem.kind: problem for problem in evaluation.problems if problem.subject == subject}


def refuse(api, text):
    api.before = lambda path: ("", 403) if text in path else None


def test_a_dag_whose_runs_are_unknown_pages_after_a_grace_and_is_neither_stuck_nor_slow(api):
    api.keep_dags("sleeper", "rates", "berlin")
    reader = filled(api)
    seen_stuck = about(evaluated(reader.read(), after=2 * DAY), "sleeper")
    assert {kinds.STUCK, kinds.RUNNING_LONG} <= seen_stuck.keys()

    api.visible = {"rates", "berlin"}
    evaluation = evaluated(refresh(api, reader), after=2 * DAY)
    (unknown,) = about(evaluation, "sleeper").values()
    assert (unknown.kind, unknown.severity, unknown.grace) == (kinds.UNKNOWN, Severity.PAGE, 120)
    assert "our login no longer sees the DAG" in unknown.detail
    for kind, subject in ((kinds.STUCK, "sleeper"), (kinds.RUNNING_LONG, "sleeper"), (kinds.QUEUE, "default")):
        assert evaluation.ending_of(kind, subject) is None


def test_a_green_run_whose_tasks_cannot_be_read_is_no_recovery(api):
    api.keep_dags("etl", "rates", "berlin")
    reader = filled(api)
    (failed,) = reader.read().dags["etl"].runs
    failure = RunFailure(failed.run_id, failed.due, failed.ended)
    api.advance(HOUR)
    api.add_run("etl", api.now - 60, "success", {"ingest": "success", "validate": "success"})
    refuse(api, "/dags/etl/")
    assert evaluated(refresh(api, reader)).ending_of_run("etl", failure) is None
    refuse(api, "nothing")
    assert evaluated(refresh(api, reader)).ending_of_run("etl", failure).outcome is Outcome.RECOVERED


def test_after_a_restart_a_dag_that_the_login_has_lost_is_not_called_deleted(api):
    api.keep_dags("etl", "berlin")
    api.answers["/importErrors"]["body"]["import_errors"].clear()
    api.visible = {"berlin"}
    evaluation = evaluated(api_reader(api, fill_for=HOUR).read())
    assert evaluation.ending_of(kinds.FAILING, "etl").outcome is Outcome.UNWATCHED
    assert summarize(evaluation).headline.endswith("; cannot tell whether there are DAGs that our login does not see")


@pytest.mark.parametrize("status", [403, 500])
def test_unreadable_import_errors_are_not_zero(api, status):
    api.keep_dags("berlin")
    api.before = lambda path: ("", status) if path.endswith("/importErrors") else None
    evaluation = evaluated(api_reader(api, fill_for=HOUR).read())
    assert evaluation.ending_of(kinds.IMPORT_ERROR, "new.py") is None
    samples = list(installation_samples(evaluation.airflow.value))
    assert catalog.IMPORT_ERRORS not in {sample.metric for sample in samples}
    assert catalog.FACT_UNKNOWN.sample(1, "import_errors") in samples


def test_without_pools_no_pool_is_blamed_or_cleared(api):
    api.add_dag("other")
    api.keep_dags("poolless", "other")
    api.add_run("other", api.now, "running", {"ingest": "scheduled"})
    api.change(api.instances[-1], pool="absent", start_date=None, scheduled_when=iso(api.now))
    reader = filled(api)
    assert kinds.POOL in about(evaluated(reader.read(), after=HOUR), "absent")
    refuse(api, "/pools")
    evaluation = evaluated(refresh(api, reader), after=HOUR)
    assert (about(evaluation, "absent"), evaluation.ending_of(kinds.POOL, "absent")) == ({}, None)
    assert "pools cannot be read" in about(evaluation, "scheduler")[kinds.PARALLELISM].detail


def test_blindness_names_the_way_in(api, tmp_path):
    api.before = lambda _: ("", 503)
    database = {"database_url": f"sqlite:///{tmp_path}/absent/airflow.db"}
    for airflow, name in ((api.settings, "Airflow's REST API"), (database, "Airflow's database")):
        with closing(Monitor(SourceSettings(airflow=airflow))) as monitor:
            monitor.refresh_all()
            (blind,) = monitor.evaluation().problems
            assert as_json(blind.details)["source_name"] == name
