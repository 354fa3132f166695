"""An untested Airflow, and a DAG whose rows make no sense, are shown as such."""

from contextlib import closing

import pytest

from exporter.checks import judge as judge_module
from exporter.evaluation import Ending, Outcome
from exporter.problems import kinds
from tests.support.airflow_rows import AirflowRows
from tests.support.cli import run_cli
from tests.support.facts import airflow_facts, dag_facts, judge, run
from tests.support.gauges import evaluation_of, gauges_of, read_facts

NEXT_RELEASES = {
    "UPDATE alembic_version SET version_num = '0123456789ab'": "the unknown revision 0123456789ab",
    "ALTER TABLE task_instance ADD shadow boolean": "the unknown column task_instance.shadow",
    "ALTER TABLE dag DROP is_draining": "no column dag.is_draining",
    "UPDATE dag_run SET state = 'cancelled' WHERE dag_id = 'looped'": "the unknown run state 'cancelled'",
    "UPDATE task_instance SET state = 'crashed' WHERE dag_id = 'looped'": "the unknown task state 'crashed'",
}


def details(facts, kind):
    problems = evaluation_of(judge(facts)).problems
    return {problem.subject: problem.detail for problem in problems if problem.kind is kind}


def test_no_recorded_release_is_untested(recording):
    assert gauges_of(read_facts(recording.url, recording.now)).value("schema_untested") == 0


@pytest.mark.parametrize(("change", "sign"), NEXT_RELEASES.items())
def test_a_newer_release_is_untested_and_still_judged(recordings, change, sign):
    recording = recordings.load("3.4.1")
    recording.execute(change)
    facts = read_facts(recording.url, recording.now)
    assert details(facts, kinds.UNTESTED)["airflow"].endswith(f"it has {sign}")
    gauges = gauges_of(facts)
    assert gauges.value("schema_untested") == gauges.value("dag_failing", dag_id="mapped_files") == 1


def test_doctor_and_status_say_so_even_to_the_role_of_an_earlier_release(recordings):
    recording = recordings.load("3.4.1")
    recording.execute("REVOKE ALL ON alembic_version FROM airflow_oncall; ALTER TABLE dag_run ADD shadow boolean")
    doctor, status = (
        run_cli(*each, airflow__database_url=recording.url) for each in (["doctor"], ["status", "--json"])
    )
    assert "warn schema       this release is untested" in doctor.stdout
    assert "SELECT on alembic_version" in doctor.stdout
    assert "the unknown column dag_run.shadow" in status.stdout


@pytest.mark.parametrize("date", ["0001-01-01 00:00+00", "9999-12-31 23:59+00"])
def test_a_run_at_an_end_of_the_calendar_makes_only_its_dag_unknown(recording, date):
    before = gauges_of(read_facts(recording.url, recording.now)).by("dag_failing", "dag_id")
    with closing(AirflowRows(recording.admin_url)) as rows:
        times = dict.fromkeys(("execution_date", "logical_date", "run_after", "data_interval_end"), date)
        for dag_id in ("etl_orders", "etl_payments"):
            ran = {"start_date": recording.now - 90, "end_date": recording.now - 60}
            rows.add_run(dag_id, recording.now - 99, "success", run_id="odd", **times, **ran)
            rows.update("dag", "dag_id = %s", dag_id, next_dagrun_create_after=date, is_paused=False)
    facts = read_facts(recording.url, recording.now)

    after = gauges_of(facts).by("dag_failing", "dag_id")
    # A success in the far future masks the failure; one in the far past does not.
    unknown = {"etl_orders", "etl_payments"} if date.startswith("9") else {"etl_orders"}
    assert after == {dag_id: value for dag_id, value in before.items() if dag_id not in unknown}
    assert details(facts, kinds.UNKNOWN) == dict.fromkeys(
        ("etl_orders", "etl_payments"), "run odd has an impossible date; delete that run"
    )
    evaluation = evaluation_of(judge(facts))
    severities = {problem.severity for problem in evaluation.problems if problem.kind is kinds.UNKNOWN}
    assert severities == {"page" if date.startswith("9") else "info"}
    assert evaluation.ending_of(kinds.FAILING, "etl_payments") is None
    assert evaluation.ending_of(kinds.FAILING, "daily_report") == Ending(Outcome.RECOVERED)


@pytest.fixture
def _odd_dags_overflow(monkeypatch):
    summarize = judge_module.summarize

    def overflowing(facts, *arguments):
        if facts.runs and facts.dag.dag_id.startswith("odd"):
            raise OverflowError("date value out of range")
        return summarize(facts, *arguments)

    monkeypatch.setattr(judge_module, "summarize", overflowing)


@pytest.mark.usefixtures("_odd_dags_overflow")
def test_a_dag_that_cannot_be_judged_is_unknown_and_does_not_recover():
    facts = airflow_facts(*(dag_facts([run("failed")], dag_id=name) for name in ("odd", "a", "b")))
    assert gauges_of(facts).by("dag_failing", "dag_id") == {"a": 1, "b": 1}
    assert "OverflowError" in details(facts, kinds.UNKNOWN)["odd"]
    assert [each.severity for each in evaluation_of(judge(facts)).problems if each.subject == "odd"] == ["page"]
    assert evaluation_of(judge(facts)).ending_of(kinds.FAILING, "odd") is None


@pytest.mark.usefixtures("_odd_dags_overflow")
def test_if_most_dags_cannot_be_judged_the_source_is_blind():
    with pytest.raises(OverflowError):
        judge(airflow_facts(*(dag_facts([run()], dag_id=name) for name in ("odd_1", "odd_2", "a"))))
