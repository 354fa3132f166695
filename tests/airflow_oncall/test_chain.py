"""A cascade as `status`, `explain` and `doctor` tell it."""

import re
from zoneinfo import ZoneInfo

import pytest

from airflow_oncall.chain import ChainPrinter
from airflow_oncall.commands.explain import find_metric
from airflow_oncall.config import Config
from airflow_oncall.doctor.dependencies import check_dependencies
from airflow_oncall.status_view import print_status
from airflow_oncall.summary import summarize
from exporter.errors import ConfigError
from exporter.settings import UTC
from tests.support.announcements import status_json
from tests.support.dependencies import at, loaded, mart, sensed, source, with_a_metric

MARTS = [mart(sensed(at(2), state="failed"), dag_id=f"mart_{n}", owners=(f"team-{n % 3}",)) for n in range(8)]
BOARD = mart(sensed(at(3), state="deferred"), dag_id="board", hour=3, after=("mart_0", ("build",)))


def night(ingest, **keys):
    return with_a_metric(at(3, 2), source(ingest), *MARTS, BOARD, **{"produced_by": "board"} | keys)


BAD = night(loaded(at(1), state="failed"))


@pytest.fixture
def printed(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    return lambda: capsys.readouterr().out


def test_status_leads_with_the_root_and_folds_its_symptoms(printed):
    print_status(BAD, ZoneInfo("Europe/Paris"))
    assert " ".join(printed().split()).startswith(
        "11 problems in 10 DAGs, from 1 cause failing ingest extract failed, blocking 1 task; broken for 1 run"
        " Holds up 9 DAGs of 3 teams. At risk: Shop / revenue, due 05:00."
        " failing: mart_0, mart_1, mart_2, mart_3, mart_4, mart_5 and 2 more at risk: Shop / revenue held up: board"
    )
    print_status(BAD, every_symptom=True)
    assert len(re.findall(r"failing: mart_\d  wait failed", printed())) == 8


def test_commands_are_never_wrapped(printed):
    fixed = night(loaded(at(1), 100, clears=1))
    print_status(fixed)
    commands = [line.strip() for line in printed().splitlines() if "tasks clear" in line]
    assert commands == [run["command"] for run in status_json(fixed)["problems"][0]["to_clear"]]
    assert sorted(command.split()[-1] for command in commands) == [each.dag.dag_id for each in MARTS]


def test_json():
    root, *symptoms = status_json(BAD)["problems"]
    assert root["impact"] == {
        "owners": ["team-0", "team-1", "team-2"],
        "late": [],
        "at_risk": [{"metric": "Shop / revenue", "due": at(4)}],
    }
    assert {each["cause"] for each in symptoms} == {"failing:ingest"}
    assert [each["nearest_cause"] for each in symptoms if each["subject"] == "board"] == ["failing:mart_0"]


def test_explain_a_dag(printed):
    ChainPrinter(BAD, BAD.airflow.value, UTC, False).print_dag("mart_0")
    text = " ".join(printed().split())
    assert re.search("From the cause down ingest is failing: .* -> mart_0 is failing: wait failed", text)
    assert text.endswith(
        "Upstream: 1 DAG 1 step away: ingest Downstream: 1 DAG 1 step away: board"
        " Metrics that depend on it: 1 Shop / revenue"
    )


def test_explain_a_metric(printed):
    ChainPrinter(BAD, BAD.airflow.value, UTC, False).print_metric(find_metric(BAD, " SHOP/ revenue"))
    text = " ".join(printed().split())
    assert "due at 2026-11-04 04:00 UTC. It is produced by board, which cannot finish until somebody acts." in text
    assert re.findall(r"-> (\w+)", text) == ["mart_0", "board", "Shop"]
    with pytest.raises(ConfigError, match="did you mean shop/revenue"):
        find_metric(BAD, "shop/revenu")


def test_doctor_names_what_fits_nothing():
    config = Config(dependencies=[{"dag": "board", "task": "wiat", "after": "Ingest"}])
    evaluation = night(loaded(at(1)), produced_by="bord")
    findings = check_dependencies(config, evaluation.airflow.value, evaluation)
    assert [each.remedy for each in findings] == [f"did you mean {name}?" for name in ("wait", "ingest", "board")]


def test_a_caution_comes_before_the_commands_as_a_comment(printed):
    paused = mart(sensed(at(2), state="failed"), paused=True, pauses_after=1)
    print_status(with_a_metric(at(3), source(loaded(at(1), 100, clears=1)), paused))
    assert re.search(r"^  # mart is paused: unpause it.*\n  airflow tasks clear", printed(), re.MULTILINE)


def test_explain_gives_the_command_for_a_run_that_is_still_failed(printed):
    evaluation = with_a_metric(at(1, 30), source(loaded(at(1, day=-3), state="failed"), loaded(at(1))))
    assert summarize(evaluation).calm
    ChainPrinter(evaluation, evaluation.airflow.value, UTC, everything=False).print_dag("ingest")
    date = "2026-11-01T01:00:00+00:00"
    assert f"  airflow tasks clear -s {date} -e {date} --only-failed --yes ingest\n" in printed()
