"""A DAG has one standing, and the web UI, `status`, `explain` and the gauges all repeat it."""

from datetime import UTC

import pytest

from airflow_oncall.chain import ChainPrinter
from airflow_oncall.status_view import print_status
from exporter import evaluate as evaluate_module
from exporter.metrics.exposition import Exposition
from exporter.model.facts import ImportErrorRecord
from exporter.settings import DAY, HOUR
from tests.support.announcements import status_json
from tests.support.facts import NOW, airflow_facts, dag_facts, judge, run, structure
from tests.support.gauges import Gauges
from tests.support.pages import open_site

BROKEN = {"import_error": True, "broken_file": "etl.py"}
FAULTS = {"import_errors": (ImportErrorRecord("etl.py", "KeyError: 'BUCKET'"),)}


def hourly(last="success", next_due=NOW + HOUR, **fields):
    return dag_facts([run(last, next_due - HOUR - 1800)], schedule="30 * * * *", next_due=next_due - 1800, **fields)


CASES = [
    ("healthy", airflow_facts(hourly())),
    ("running", airflow_facts(hourly("running"))),
    ("failing", airflow_facts(hourly("failed"))),
    ("paused", airflow_facts(hourly(paused=True))),
    ("not imported", airflow_facts(hourly(**BROKEN), **FAULTS)),
    ("not imported", airflow_facts(hourly(next_due=NOW - 8 * HOUR, **BROKEN), **FAULTS)),
    ("held up", airflow_facts(hourly(), scheduler_heartbeat=NOW - 600)),
    ("cannot start", airflow_facts(hourly(max_active_runs=0))),
    ("ended", airflow_facts(hourly(structure=structure({}, end_date=NOW - 60)))),
    ("last run failed", airflow_facts(dag_facts([run("failed", NOW - 9 * DAY)]))),
    ("no runs", airflow_facts(dag_facts())),
]


@pytest.fixture
def site(tmp_path):
    with open_site(tmp_path) as site:
        yield site


def show(site, facts):
    site.channel.now = NOW
    site.channel.read("airflow", judge(facts))
    return site.evaluation()


@pytest.mark.parametrize(("word", "facts"), CASES)
def test_every_surface_has_the_same_word(site, capsys, word, facts):
    evaluation = show(site, facts)
    assert status_json(evaluation)["standings"] == {"etl": word}
    assert Gauges(Exposition().render(evaluation)).by("dag_standing", "dag_id", "standing") == {("etl", word): 1}
    print_status(evaluation)
    assert f"1 {word}\n" in capsys.readouterr().out
    ChainPrinter(evaluation, evaluation.airflow.value, UTC, False).print_dag("etl")
    assert f"etl now: {word}\n" in capsys.readouterr().out
    for path in "/dags", "/dags/etl":
        assert f"etl {word}" in " ".join(site.get(path).text.split())


@pytest.mark.parametrize("next_due", [NOW + HOUR, NOW - 8 * HOUR])
def test_a_dag_that_cannot_be_imported_is_not_due_and_only_the_terminal_shows_the_error(site, capsys, next_due):
    evaluation = show(site, airflow_facts(hourly(next_due=next_due, **BROKEN), **FAULTS))
    page = site.get("/dags/etl").text
    assert "etl.py cannot be imported" in page
    assert "Next due" not in page
    assert "BUCKET" not in page
    print_status(evaluation)
    ChainPrinter(evaluation, evaluation.airflow.value, UTC, False).print_dag("etl")
    assert capsys.readouterr().out.count("KeyError: 'BUCKET'") == 2


def test_the_web_ui_answers_while_a_check_raises(site, monkeypatch):
    monkeypatch.setattr(evaluate_module, "_CHECKS_OF_EACH_DAG", [lambda *_: 1 / 0])
    monkeypatch.setattr(evaluate_module, "queue_problems", lambda *_: 1 / 0)
    show(site, airflow_facts(hourly()))
    assert "Monitoring cannot check queues" in site.get("/").text
    assert "etl unknown" in " ".join(site.get("/dags/etl").text.split())
