"""Several services on one state, and a state that misbehaves."""

import resource
import sqlite3
from contextlib import closing

import pytest
import requests
from sqlalchemy import func, select

from alerting.store.backend import StateError
from alerting.store.tables import EventRow, IncidentRow, ThreadRow
from exporter.checks.freshness import FreshnessVerdicts, MetricVerdict
from exporter.model.facts import ImportErrorRecord
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.announcements import DUTY, TRACEBACK, bad, callback, dag, fixed, good
from tests.support.servers import execute, wait_for
from tests.support.serving import serving
from tests.support.teams import ack

GOOD, BAD = good(), bad()
FOUR = [dag(GOOD, BAD, dag_id=f"dag{number}") for number in range(4)]


@pytest.fixture(params=["sqlite", "postgresql"])
def shared(request, new_channel):
    if request.param == "postgresql":
        new_channel.sections["state_url"] = request.getfixturevalue("postgres").create_database()
        new_channel.restart()
    new_channel.show(dag(good()))
    return new_channel


def run(channel, service):
    """One step of another service, with all that it delivers."""
    channel.service, own = service, channel.service
    channel.settle()
    announcing = channel.gauges("announcing")
    channel.service = own
    return announcing


def change_state(channel, sql):
    with closing(sqlite3.connect(channel.folder / "state/state.sqlite")) as connection, connection:
        connection.execute(sql)


def test_a_second_service_stands_by_passes_on_callbacks_and_takes_over(shared):
    second = shared.another_service()
    second.receive_callback(callback(BAD, dag_id="dag0"))
    shared.load(*FOUR)
    for _ in range(2):
        assert run(shared, second) == {(): 0}
        shared.settle()
    assert (len(shared.roots), len(shared.replies), shared.mentions) == (4, 4, [DUTY] * 4)
    assert (shared.replies[0].in_style("pre"), shared.gauges("announcing")) == (TRACEBACK, {(): 1})

    shared.close()
    shared.service = second
    wait_for(
        lambda: shared.show(dag(GOOD, fixed(BAD), dag_id="dag0"), *FOUR[1:]) or shared.gauges("announcing")[()], "it"
    )
    assert ([root.text[0] for root in shared.roots], len(shared.mentions)) == (["✅", "🔴", "🔴", "🔴"], 4)


def test_what_a_standby_saw_while_it_lacked_the_state_is_not_replayed_over_newer_news(shared, monkeypatch):
    def unreachable():
        raise StateError("no route to host")

    shared.show(dag(GOOD, BAD))
    second = shared.another_service()
    with monkeypatch.context() as patched:
        patched.setattr(second.store, "lead", unreachable)
        with pytest.raises(StateError):
            second.step()
    later = dag(GOOD, fixed(BAD)), FOUR[0]
    shared.show(*later, after=MINUTE)
    posts = [post.text for post in shared.chat.posts()]

    shared.close()
    shared.service = second
    wait_for(second.store.lead, "the lead")
    for _ in range(2):
        shared.show(*later)
    assert ([post.text for post in shared.chat.posts()], shared.mentions) == (posts, [DUTY, DUTY])


def test_a_service_with_no_chat_gives_way_to_one_that_has_it_and_keeps_what_that_missed(shared):
    shared.restart(chat=False)
    shared.now += 2 * MINUTE
    for state in (BAD, fixed(BAD)):
        shared.show(dag(GOOD, state))
    with_chat = shared.another_service()
    assert run(shared, with_chat) == {(): 0}
    shared.settle()
    wait_for(lambda: run(shared, with_chat) == {(): 1}, "the service with the chat to lead")
    assert (shared.roots[0].text[0], shared.mentions) == ("✅", [DUTY])
    with_chat.stop()


def test_a_leader_whose_session_was_ended_cannot_deliver_beside_its_successor(new_channel, postgres):
    channel, url = new_channel, postgres.create_database()
    channel.sections["state_url"] = url
    channel.restart()
    channel.show(dag(GOOD))
    execute(url, "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'")
    second = channel.another_service()
    channel.load(*FOUR)
    assert run(channel, second) == {(): 1}
    channel.settle()
    assert (channel.gauges("announcing"), channel.mentions) == ({(): 0}, [DUTY] * 4)
    second.stop()


def test_airflows_own_database_is_refused_as_the_state_and_left_alone(new_channel, recordings):
    airflow = recordings.load("2.11.2")
    tables = "SELECT count(*) FROM pg_tables"
    before = airflow.execute(tables)
    new_channel.restart(state_url=airflow.admin_url)
    with pytest.raises(StateError, match="or another program"):
        new_channel.show(dag(GOOD))
    assert airflow.execute(tables) == before


def test_with_the_state_file_locked_callbacks_and_probes_are_answered_at_once(tmp_path, chat, recordings):
    config = {
        "airflow": {"database_url": recordings.load("2.11.2").url},
        "chat": chat.settings(),
        "hook_token": "t0ken",
    }
    with serving(tmp_path, config) as service:
        service.wait_for(lambda gauges: chat.posts() and gauges.value("announcing") == 1, "the first summary")
        with closing(sqlite3.connect(tmp_path / "state/state.sqlite", timeout=30)) as blocker:
            blocker.execute("BEGIN EXCLUSIVE")
            # One that waited for the state would take ten seconds.
            options = {"headers": {"Authorization": "Bearer t0ken"}, "timeout": 8}
            answers = [requests.post(f"{service.url}/hooks/airflow", json=callback(BAD), **options) for _ in range(10)]
            answers.append(requests.post(f"{service.url}/reports/hourly", **options))
            answers += [requests.get(service.url + path, **options) for path in ("/metrics", "/-/healthy", "/")]
        assert [answer.status_code for answer in answers] == [202] * 11 + [200] * 3
        wait_for(lambda: any("Hourly check" in post.text for post in chat.posts()), "the report that waited")


def test_a_state_file_with_room_for_the_check_but_not_for_the_incidents_stays_down(channel):
    soft, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
    many = [dag(GOOD, BAD, dag_id=f"dag{number}") for number in range(200)]
    resource.setrlimit(resource.RLIMIT_FSIZE, ((channel.folder / "state/state.sqlite").stat().st_size + 120_000, hard))
    try:
        for _ in range(2):
            with pytest.raises(StateError):
                channel.show(*many)
            channel.deliver()
            assert (channel.service.store.error, channel.gauges("state_up")) == (None, {(): 0})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft, hard))
    channel.show(*many)
    assert (channel.gauges("state_up"), "200 since" in channel.roots[0].text) == ({(): 1}, True)


@pytest.mark.parametrize(
    "spoil",
    ["kind = 'from the future'", "details = '{\"run_state\": 1}'", "details = 'no JSON'", "labels = '{\"odd\": 1}'"],
)
def test_one_incident_that_cannot_be_used_stops_no_other(channel, spoil):
    channel.show(*FOUR[:2])
    change_state(channel, f"UPDATE incidents SET {spoil} WHERE subject = 'dag0'")
    recovered = [dag(GOOD, fixed(BAD), dag_id=name) for name in ("dag0", "dag1")]
    for _ in range(2):
        channel.show(*recovered, FOUR[2])
    assert [root.text.partition(" ")[2][:18] for root in channel.roots[1:]] == [
        "dag1 has recovered",
        "dag2 failed at val",
    ]
    assert (len(channel.mentions), channel.gauges("state_up")) == (3, {(): 1})
    assert not list(channel.folder.glob("state/*damaged*"))


def test_a_page_that_ends_during_an_outage_of_the_chat_still_notifies(channel):
    channel.chat.stop()
    channel.show(scheduler_heartbeat=channel.now - 300)
    channel.show()
    channel.chat.start()
    channel.show(after=MINUTE)
    assert (channel.roots[0].text[0], channel.mentions) == ("✅", [DUTY])


def test_incidents_and_their_events_are_kept_for_400_days(shared):
    def stored():
        with shared.service.store.reading() as state:
            return [
                state.session.scalar(select(func.count()).select_from(each))
                for each in (IncidentRow, ThreadRow, EventRow)
            ]

    for state in (BAD, fixed(BAD)):
        shared.show(dag(GOOD, state))
    shared.show(after=DAY)
    shared.show(after=398 * DAY)
    # Opened, failed, mentioned, over.
    assert stored() == [1, 1, 4]
    shared.show(after=3 * DAY)
    assert stored() == [0, 0, 0]


def test_an_incident_that_never_ends_keeps_of_older_events_only_the_first_of_each_type(shared):
    def failures():
        with shared.service.store.reading() as state:
            times = state.session.scalars(select(EventRow.time).filter_by(type="failed").order_by(EventRow.id))
            return [(time - began) // DAY for time in times]

    began, runs = shared.now, []
    for day in (0, 1, 2, 3, 300):
        shared.now = began + day * DAY
        runs.append(bad(shared.now - 60))
        shared.show(dag(GOOD, *runs))
    shared.show(dag(GOOD, *runs), after=102.5 * DAY)
    assert failures() == [0, 3, 300]
    shared.show(dag(GOOD, *runs), after=400 * DAY)
    assert (failures(), len(shared.roots), shared.mentions) == ([0], 1, [DUTY] * 5)


@pytest.mark.parametrize("odd", ["\0", "\udcff"], ids=["NUL", "undecodable"])
def test_names_that_a_database_cannot_hold_are_told_once(shared, odd):
    shared.now += 7 * HOUR
    failed = bad(shared.now - 60, run_fields={"run_id": "manual\0run"})
    faults = (ImportErrorRecord(f"caf{odd}.py", f"SyntaxError: {odd}"),)
    for late in (0, 1, 1, 2, 2):
        metrics = (MetricVerdict(f"sh{odd}op", f"m{odd}{number}", number < late, False, 600, None) for number in (0, 1))
        shared.read("freshness", FreshnessVerdicts(tuple(metrics)))
        shared.show(dag(GOOD, failed), import_errors=faults)
    assert ([root.text[0] for root in shared.roots], shared.mentions) == (["🔴", "🟠", "🟠"], [DUTY, DUTY])
    ack(shared, "etl")
    shared.settle()
    assert list(shared.gauges("problem_acknowledged")) == [("failing", "etl", "duty-a")]


def test_a_quiet_step_writes_nothing(channel):
    channel.show(*FOUR, scheduler_heartbeat=channel.now - 300)
    channel.show(*FOUR, scheduler_heartbeat=channel.now - 320, after=30)
    path = channel.folder / "state/state.sqlite"
    before = path.read_bytes()
    channel.now += 1
    channel.settle()
    assert path.read_bytes() == before
