"""`ack`, `silence` and `incidents` on the state of a service. The clock starts at 04:00 in Berlin."""

import json
from functools import partial
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

from airflow_oncall.cli import app
from alerting.store.store import StateStore
from exporter.errors import OncallError
from exporter.evaluate import evaluate
from exporter.settings import HOUR, MINUTE
from tests.support.announcements import DUTY, TRACEBACK, Channel, bad, callback, dag, fixed, good, metrics
from tests.support.cascades import waiting_in_vain
from tests.support.chat_mocks import MockSlack
from tests.support.cli import run_cli
from tests.support.dependencies import at, loaded, source, with_a_metric

GOOD, BAD = good(), bad()
DAGS = dag(GOOD, BAD, owners=("team-a",)), waiting_in_vain(BAD), dag(GOOD, dag_id="ads")


@pytest.fixture
def channel(request, tmp_path, monkeypatch):
    with MockSlack() as chat:
        channel = Channel(tmp_path, chat)
        if getattr(request, "param", None) == "postgresql":
            channel.sections["state_url"] = request.getfixturevalue("postgres").create_database()
            channel.restart()
        (tmp_path / "airflow-oncall.yaml").write_text(json.dumps(channel.sections | {"timezone": "Europe/Berlin"}))
        monkeypatch.chdir(tmp_path)
        monkeypatch.setenv("SUDO_USER", "duty-a")
        monkeypatch.setenv("COLUMNS", "160")
        monkeypatch.setattr("airflow_oncall.wiring.StateStore", partial(StateStore, clock=lambda: channel.now))
        channel.read("freshness", metrics(()))
        channel.show(dag(GOOD), after=0)
        channel.show(*DAGS, after=0)
        yield channel
        channel.close()


class StandInMonitor:
    """Gives the commands the channel's readings in place of a database."""

    def __init__(self, channel, config, dismissed, **_):
        self.evaluation = lambda: evaluate(**channel.readings, dismissed=dismissed())
        self.refresh_all = self.close = lambda: None


def cli(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def refusal(*arguments):
    with pytest.raises(OncallError) as raised:
        cli(*arguments)
    return str(raised.value)


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.parametrize("channel", ["sqlite", "postgresql"], indirect=True)
def test_answers_reach_a_running_service_and_one_that_was_down(channel):
    assert cli("ack", "etl") == "duty-a has it: etl is failing\n"
    channel.show(*DAGS)
    assert "duty-a has it" in channel.roots[0].text

    channel.close()
    channel.now += HOUR
    assert "no service has used the state" in cli("unack", "etl")
    assert "Open now: etl is failing." in cli("silence", "add", "--owner", "TEAM-A", "--for", "1h", "--reason", "x")
    channel.restart()
    channel.show(*DAGS)
    assert "Silenced by duty-a" in channel.roots[0].text
    assert (cli("silence", "end", "1"), cli("silence", "list")) == ("Silence 1 has ended.\n", "Nothing is silenced.\n")
    channel.show(*DAGS)
    assert channel.mentions == [DUTY, DUTY]
    assert json.loads(cli("incidents", "--json"))["pages"] == 2


def test_status_shows_the_answers_and_writes_nothing(channel, monkeypatch):
    cli("ack", "etl")
    cli("silence", "add", "--dag", "etl", "--for", "1h", "--reason", "a migration", "--by", "duty-b")
    monkeypatch.setattr("airflow_oncall.wiring.Monitor", partial(StandInMonitor, channel))
    monkeypatch.setattr("airflow_oncall.commands.status.time", SimpleNamespace(time=lambda: channel.now))
    before = {path: path.read_bytes() for path in (channel.folder / "state").iterdir()}
    said = f"duty-a has it; silenced by duty-b until 4 Nov 05:00 CET: a migration; {DUTY} was paged at 4 Nov 04:00 CET"
    assert said in rows(cli("status"))
    root, symptom = json.loads(cli("status", "--json"))["problems"]
    assert root["silence"] == {"id": 1, "by": "duty-b", "reason": "a migration", "until": channel.now + HOUR}
    assert (root["acknowledged_by"], symptom["acknowledged_by"], symptom["silence"]) == ("duty-a", None, None)
    assert {path: path.read_bytes() for path in (channel.folder / "state").iterdir()} == before


def test_a_subject_is_found_as_people_type_it(channel):
    channel.read("freshness", metrics(("shop/orders", "ads/views")))
    channel.show(*DAGS)
    for number, typed in enumerate(["ETL ", "failing:etl", "failed_task:etl"]):
        assert cli("ack", typed, "--by", f"p{number}").endswith(": etl is failing\n")
    for typed in (
        ["shop", "/", "orders"],
        ["Shop/Orders"],
        ["shop.orders"],
        ["orders"],
        ["shop"],
        ["stale_metric:shop/orders"],
    ):
        assert cli("ack", *typed).endswith("has it: shop / orders is late\n")
    assert cli("ack", "etl") == "duty-a takes over from p2: etl is failing\n"


def test_those_with_the_same_error_are_taken_together(channel):
    twins = [dag(GOOD, BAD, dag_id=name) for name in ("one", "two")]
    for name in ("one", "two"):
        channel.service.receive_callback(callback(BAD, dag_id=name, traceback=TRACEBACK + ' in table "orders"'))
    channel.show(*DAGS, *twins)
    assert rows(cli("ack", "two")) == ["duty-a has it: two is failing", "duty-a has it: one is failing"]


def test_each_refusal_names_its_cause_and_changes_nothing(channel):
    add = "silence", "add", "--reason", "x"
    causes = {
        ("ack", "mart"): "mart is only a symptom: etl is failing. Take that, as 'failing:etl'",
        ("ack", "etll"): "did you mean 'etl'?",
        ("ack", ""): "open now: etl",
        ("ack", "etl", "--by", " "): "--by is missing or empty",
        ("unack", "etl"): "nobody has acknowledged",
        ("silence", "end", "7"): "there is no silence 7",
        ("silence", "add", "--all", "--for", "1h"): "--reason is missing",
        (*add, "--for", "1h"): "say what to silence",
        (*add, "--for", "1h", "--all", "--dag", "etl"): "say what to silence",
        (*add, "--for", "1h", "--dag", ""): "dag is empty",
        (*add, "--for", "1h", "--kind", "slow"): "'slow' is no kind of problem",
        (*add, "--all"): "every silence ends",
        (*add, "--all", "--for", "1h", "--until", "18:00"): "either --for",
        (*add, "--all", "--for", "2"): "not a length of time",
        (*add, "--all", "--for", "0m"): "not a length of time",
        (*add, "--all", "--for", "100d"): "90 days at most",
        (*add, "--all", "--until", "2h"): "is not a date",
        (*add, "--all", "--until", "05/11/2026"): "could be 2026-05-11 or 2026-11-05",
        (*add, "--all", "--until", "2026-11-03"): "which is past",
        (*add, "--all", "--from", "2026-11-09", "--until", "2026-11-07"): "before it begins",
    }
    for arguments, cause in causes.items():
        assert cause in refusal(*arguments)
    assert cli("silence", "list") == "Nothing is silenced.\n"
    assert json.loads(cli("incidents", "--json"))["seconds_to_acknowledge"] is None


def test_times_are_read_as_people_type_them(channel):
    spans = {
        ("--for", "1h 30m"): "until Wed 2026-11-04 05:30 CET",
        ("--until", "6 PM"): "until Wed 2026-11-04 18:00 CET",
        ("--until", "3:00"): "until Thu 2026-11-05 03:00 CET",
        ("--until", "5 Nov 2026"): "until Fri 2026-11-06 00:00 CET",
        ("--until", "2026-11-05T08:00Z"): "until Thu 2026-11-05 09:00 CET",
        ("--from", "04:00", "--for", "1h"): "until Wed 2026-11-04 05:00 CET",
        ("--from", "22:00", "--until", "02:00"): "from Wed 2026-11-04 22:00 CET until Thu 2026-11-05 02:00 CET",
        ("--from", "28.11.2026", "--for", "2d"): "from Sat 2026-11-28 00:00 CET until Mon 2026-11-30 00:00 CET",
    }
    for number, (options, span) in enumerate(spans.items(), start=1):
        said = cli("silence", "add", "--dag", "ads", "--reason", "x", *options)
        assert said.splitlines()[0] == f"Silence {number}: dag=ads, {span}."


def test_a_silence_says_what_it_matches(channel):
    add = partial(cli, "silence", "add", "--for", "1h", "--reason", "[b]move\n\x1b[2J")
    assert rows(add("--dag", "a*", "--dag", "etl"))[1:] == [
        "It matches 2 DAGs (ads, etl).",
        "These still page if a matching DAG holds them up, unless you add --downstream: 1 DAG (mart).",
        "Open now: etl is failing.",
    ]
    assert "2 projects (ads, shop) and the installation's own problems, except `blind`" in add("--all")
    assert "warning: it matches nothing" in add("--tag", "sandbx")
    assert rows(cli("silence", "list"))[1] == "1 dag=a*,etl now Wed 2026-11-04 05:00 CET duty-a [b]move [2J"


def test_incidents_lists_roots_with_their_figures(channel):
    channel.now += 2 * MINUTE
    cli("ack", "etl")
    channel.show(dag(GOOD, fixed(BAD)), dag(good(BAD[0].due), dag_id="mart"), after=115)
    assert rows(cli("incidents", "--days", "1")) == [
        "Since Wed 2026-11-04 04:00. Times are in Europe/Berlin.",
        "Incidents 1",
        "Pages 1, 1 at night",
        "Time to acknowledge 2 min",
        "Time to recover 4 min",
        "",
        "Opened Kind Subject Held up Pages Acknowledged by Outcome",
        "Wed 2026-11-04 04:00 failing etl 1 1 duty-a in 2 min resolved in 4 min",
        "",
        "DAGs that cost most",
        "etl 1 incident, 1 page (1 at night), open for 4 min, held up 1 DAG",
        "",
        "Project Metrics on time, each counted once a day",
        "ads 100% (2 of 2)",
        "shop 100% (3 of 3)",
    ]
    (incident,) = json.loads(cli("incidents", "--json"))["incidents"]
    assert (incident["ended"], incident["held_up"]) == ("2026-11-04T04:04:00+01:00", ["mart"])


@pytest.mark.parametrize("command", ["ack etl", "silence add --all --for 1h --reason x", "report weekly --dry-run"])
def test_a_state_that_no_service_uses_is_refused_and_not_made(tmp_path, command):
    done = run_cli(*command.split(), cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n"), list(tmp_path.iterdir())) == (2, 1, [])
    assert f"no service of this release has used the state in state_dir {tmp_path}/state" in done.stderr


def test_a_secret_in_the_reason_of_a_silence_is_not_stored(channel, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_ONCALL_HOOK_TOKEN", "plumvioletotter-river")
    cli("silence", "add", "--dag", "etl", "--for", "1h", "--reason", "new login, password=hunter2-Xy")
    cli("silence", "add", "--dag", "ads", "--for", "1h", "--reason", "rotating plumvioletotter-river now")
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert b"new login, password=" in stored
    assert b"hunter2" not in stored
    assert b"rotating *** now" in stored
    assert b"plumviolet" not in stored


def test_a_remark_is_kept_without_its_secrets(channel):
    cli("ack", "etl", "--remark", "rotating password=hunter2hunter2")
    channel.show(*DAGS)
    assert "👀 duty-a has it: rotating password=***" in channel.roots[0].text


def test_downstream_says_which_dags_it_may_silence(channel):
    said = cli("silence", "add", "--dag", "etl", "--downstream", "--for", "1h", "--reason", "x")
    assert rows(said)[2:] == [
        "It also silences these while a matching DAG holds them up: 1 DAG (mart).",
        "Open now: etl is failing; mart is failing.",
    ]
    assert "dag=etl, and downstream" in cli("silence", "list")


def test_dismiss_stops_listing_old_failed_runs_and_never_a_live_fault(channel, monkeypatch):
    monkeypatch.setattr("airflow_oncall.wiring.Monitor", partial(StandInMonitor, channel))

    def listed():
        return [each["id"] for each in json.loads(cli("status", "--json"))["problems"]]

    assert "no success has followed" in refusal("dismiss", "etl")
    recovered = dag(GOOD, BAD, good(channel.now))
    channel.show(recovered, after=HOUR)
    assert listed() == ["failed_runs:etl"]
    assert f"1 run (etl {BAD[0].run_id})" in cli("dismiss", "ETL")
    channel.show(recovered)
    assert (listed(), channel.service.dismissed_runs()) == ([], {("etl", BAD[0].run_id)})
    assert "no old failed runs" in refusal("dismiss", "etl")


def test_a_metric_that_was_at_risk_and_then_late_has_each_span_under_its_own_name(channel):
    # The producer starts at 01:00 and takes 20 minutes, so it cannot meet a deadline of 01:10.
    for minute, state, latest in ((42, None, -1), (70, "running", -1), (98, "success", 0)):
        channel.now = at(0, minute, day=1)
        producer = source(loaded(at(1)), *([loaded(at(1, day=1), state=state)] if state else []))
        evaluation = with_a_metric(channel.now, producer, latest=at(0, day=latest), delay="70m", produced_by="ingest")
        channel.readings |= {"airflow": evaluation.airflow, "freshness": evaluation.freshness}
        channel.service.step()
    assert "at risk for 28 min, then late for 28 min" in cli("incidents")


def test_a_note_goes_with_the_open_incident_or_else_with_the_last_one(channel):
    assert cli("note", "etl", "asked", "the vendor, token=abcdef123456") == "Noted: etl is failing\n"
    channel.show(*DAGS)
    assert "📝 duty-a: asked the vendor, token=" in channel.roots[0].text
    for _ in range(3):
        channel.show(dag(GOOD, fixed(BAD)), after=HOUR)
    assert cli("note", "ETL", "they rotated the key") == "Noted on its last incident: etl is failing\n"
    [incident] = [each for each in json.loads(cli("incidents", "--json"))["incidents"] if each["subject"] == "etl"]
    assert [note["text"][:12] for note in incident["notes"]] == ["asked the ve", "they rotated"]
    assert "abcdef123456" not in cli("incidents")
    assert "no open incident is about 'ads'" in refusal("note", "ads", "never failed")
    assert "500 characters at most" in refusal("note", "etl", "x" * 501)
