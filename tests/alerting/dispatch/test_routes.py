"""Who is told, where and when. The clock starts on a Wednesday at 03:00 UTC."""

import pytest

from alerting.inventory import Inventory
from exporter.checks.freshness import FreshnessVerdicts, MetricVerdict
from exporter.evaluate import evaluate
from exporter.model.edges import Target
from exporter.model.facts import ImportErrorRecord
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.announcements import DUTY, bad, dag, fixed, good, metrics
from tests.support.cascades import waiting_in_vain
from tests.support.facts import NOW, dag_facts, run
from tests.support.teams import ack, mentioned_in, rota_file

GOOD, BAD = good(), bad()
THEIRS = "U0456"


@pytest.fixture
def team(channel):
    """Gives the matches to team B, and returns its channel."""
    theirs = channel.chat.add_channel()

    def route(*matches, **keys):
        own = {"chat": {"channel": theirs}, "rota": rota_file(channel, "b", fallback=THEIRS)}
        channel.restart(routes=[{"match": match} | own | keys for match in matches])
        return theirs

    return route


def headlines(chat, channel_id=None):
    return [post.text.splitlines()[0] for post in chat.posts(channel_id) if not post.root]


@pytest.mark.parametrize(
    "match",
    [{"owner": "Team-B"}, {"tag": "x, finance"}, {"dag": ["no", "report_*"]}, {"owner": "team-b", "kind": "failing"}],
    ids=str,
)
def test_a_failure_goes_to_its_teams_channel_and_rota_alone(channel, team, match):
    theirs = team(match)
    report = dag(GOOD, BAD, dag_id="report_sales", owners=("airflow", "team-b"), tags=("finance",))
    channel.show(dag(GOOD, BAD, owners=("team-bb",)), report)
    assert headlines(channel.chat, theirs) == ["🔴 report_sales failed at validate"]
    assert headlines(channel.chat) == ["🔴 etl failed at validate"]
    assert (mentioned_in(channel.chat, theirs), channel.mentions) == ([THEIRS], [DUTY])


def test_a_routes_rota_takes_the_handles_that_it_lacks_from_the_top_level(channel):
    rota_file(channel, "rota", fallback=DUTY, people={"Duty B": "U1", "duty-c": "U1"})
    rota = rota_file(channel, "b", fallback="duty b", backup="Duty-C", people={"DUTY-C": "U2"})
    channel.restart(routes=[{"match": {"dag": "etl"}, "rota": rota}])
    for after in (15, HOUR):
        channel.show(dag(GOOD, BAD), after=after)
    assert channel.mentions == ["U1", "U2"]


def test_a_kind_can_have_a_route(channel, team):
    theirs = team({"kind": "Scheduler"})
    channel.show(dag(GOOD, BAD), scheduler_heartbeat=NOW - HOUR)
    assert (headlines(channel.chat, theirs), len(channel.roots)) == (["🔴 The scheduler is silent"], 1)


def test_a_projects_metrics_and_their_report_go_to_its_team(channel, team):
    theirs = team({"project": "shop"})
    channel.now += 7 * HOUR
    for late in ((), ("shop/orders",)):
        channel.read("freshness", metrics(late))
        channel.show(dag(GOOD))
    channel.report("freshness")
    assert (mentioned_in(channel.chat, theirs), channel.mentions) == ([THEIRS], [])
    assert "2 of 2 fresh" in channel.roots[0].text
    assert any("2 of 3 fresh" in post.text for post in channel.chat.posts(theirs))


def test_a_report_follows_the_owner_of_the_producer_even_while_airflow_is_away(channel, team):
    theirs = team({"owner": "team-b"})
    channel.now += 7 * HOUR
    orders = MetricVerdict("shop", "orders", False, False, 0, None, producer=Target("etl"), period_end=NOW + DAY)
    channel.read("freshness", FreshnessVerdicts((orders,)))
    channel.show(dag(GOOD, owners=("team-b",)))
    channel.lose("airflow")
    channel.report("freshness")
    assert ["1 of 1 fresh" in post.text for post in channel.chat.posts(theirs)] == [True]
    assert not any("freshness" in post.text for post in channel.roots)


@pytest.mark.parametrize(("written", "owners"), [("ETL", ["team-a"]), ("etl", ["team-b"]), ("MART", ["team-c"])])
def test_a_project_goes_with_the_producer_of_that_very_spelling_if_there_is_one(channel, written, owners):
    teams = {"ETL": "team-a", "etl": "team-b", "mart": "team-c"}
    channel.load(*(dag(GOOD, dag_id=dag_id, owners=(owner,)) for dag_id, owner in teams.items()))
    orders = MetricVerdict("shop", "orders", False, False, 0, None, producer=Target(written))
    channel.read("freshness", FreshnessVerdicts((orders,)))
    assert list(Inventory().updated(evaluate(**channel.readings)).of_project("shop").owners) == owners


def test_the_first_match_wins_and_the_top_level_fills_in(channel):
    channel.restart(
        routes=[{"match": {"dag": "etl"}, "name": "core"}, {"match": {"tag": "sandbox"}, "mention": "never"}]
    )
    channel.show(*(dag(GOOD, BAD, dag_id=name, tags=("sandbox",)) for name in ("etl", "toy")))
    channel.show(*(dag(GOOD, BAD, dag_id=name, tags=("sandbox",)) for name in ("etl", "toy")), after=DAY / 2)
    channel.report("hourly")
    assert len(channel.roots) == 3
    assert ["etl" in post.text for post in channel.chat.posts() if post.alerted] == [True]


def test_what_waited_for_its_hours_is_mentioned_once_when_they_begin_unless_it_is_over_or_taken(channel):
    channel.restart(routes=[{"match": {"dag": "*"}, "mention": "09:00-18:00", "timezone": "Europe/Berlin"}])
    taken, waiting = (dag(GOOD, BAD, dag_id=name) for name in ("taken", "waiting"))
    channel.show(dag(GOOD, BAD), taken, waiting)
    ack(channel, "taken")
    channel.now = NOW + 5 * HOUR - MINUTE
    channel.show(dag(GOOD, fixed(BAD)), taken, waiting)
    assert (len(channel.roots), channel.mentions, channel.gauges("problem_unacknowledged_seconds")) == (3, [], {})

    for _ in range(2):
        channel.show(dag(GOOD, fixed(BAD)), taken, waiting, after=MINUTE)
    assert ["waiting" in post.text for post in channel.chat.posts() if post.alerted] == [True]
    assert channel.gauges("problem_unacknowledged_seconds") == {("failing", "waiting"): MINUTE}


def test_a_team_that_is_held_up_gets_one_note_without_a_mention(channel, team):
    theirs = team({"owner": "team-b"})
    marts = [waiting_in_vain(BAD, name, owners=("team-b",)) for name in ("mart_a", "mart_b")]
    channel.show(dag(GOOD, BAD), marts[0])
    channel.show(dag(GOOD, BAD), *marts)
    ack(channel, "etl")
    channel.show(dag(GOOD, BAD), *marts)
    (note,) = channel.chat.posts(theirs)
    assert (note.alerted, channel.mentions) == (set(), [DUTY])
    assert all(words in note.text for words in ("mart_a, mart_b", "etl failed", "duty-a has it"))


def test_a_page_is_not_lost_behind_a_sandbox(channel):
    channel.restart(routes=[{"match": {"tag": "sandbox"}, "mention": "never"}])
    channel.show(dag(GOOD, BAD, tags=("sandbox",)), waiting_in_vain(BAD))
    assert ["mart" in post.text for post in channel.chat.posts() if post.alerted] == [True]
    ack(channel, "mart")
    channel.settle()
    assert channel.gauges("problem_unacknowledged_seconds") == {}


def test_one_broken_channel_holds_up_no_other_and_loses_nothing(channel, team):
    theirs = team({"dag": "a*"})
    channel.chat.set_in_channel(False, theirs)
    both = dag(GOOD, BAD, dag_id="ads"), dag(GOOD, BAD)
    channel.show(*both)
    assert (channel.mentions, channel.chat.posts(theirs), channel.gauges("chat_up")) == ([DUTY], [], {(): 0})
    assert channel.gauges("delivery_failures_total") == {("slack C0123",): 0, (f"slack {theirs}",): 1}

    channel.chat.set_in_channel(True, theirs)
    channel.show(*both, after=10 * MINUTE)
    assert mentioned_in(channel.chat, theirs) == [THEIRS]
    assert channel.gauges("delivery_attempts_total") == {("slack C0123",): 2, (f"slack {theirs}",): 3}


def test_a_dag_that_cannot_be_imported_pages_its_own_team_once_it_misses_a_run(channel, team):
    theirs = team({"owner": "team-b"})
    fields = {"owners": ("team-b",), "import_error": True, "broken_file": "etl.py", "next_due": NOW + HOUR}
    broken = dag_facts([run()], schedule="@hourly", **fields)
    faults = (ImportErrorRecord("etl.py", "KeyError: 'BUCKET'"),)
    channel.show(broken, import_errors=faults)
    assert (len(headlines(channel.chat, theirs)), mentioned_in(channel.chat, theirs)) == (1, [])
    channel.show(broken, import_errors=faults, after=2 * HOUR)
    assert mentioned_in(channel.chat, theirs) == [THEIRS]
    assert "KeyError: 'BUCKET'" in channel.chat.posts(theirs)[0].text
    assert headlines(channel.chat) == []


def test_twenty_files_with_one_error_mention_once(channel):
    fields = {"schedule": "@hourly", "import_error": True, "next_due": NOW - HOUR}
    dags = [dag_facts(dag_id=f"etl_{n}", broken_file=f"etl_{n}.py", owners=(f"team-{n}",), **fields) for n in range(20)]
    faults = tuple(ImportErrorRecord(each.dag.broken_file, "KeyError: 'BUCKET'") for each in dags)
    channel.show(*dags, import_errors=faults)
    assert (len(headlines(channel.chat)), channel.mentions) == (1, [DUTY])
    assert "19 more files have the same error" in channel.chat.posts()[0].text
