"""The clock starts at 03:00 UTC, and the shift changes at 06:00 each day."""

import pytest

from alerting.reports.reporter import Report
from exporter.feed import Reading
from exporter.settings import DAY, HOUR
from tests.support.announcements import DUTY, bad, dag, fixed, good
from tests.support.cascades import waiting_in_vain
from tests.support.facts import NOW
from tests.support.teams import ack, mentioned_in, rota_file, silence

GOOD, BAD = good(), bad()
INCOMING = "U0456"
CHANGE = NOW + 3 * HOUR
PAUSED = dag(GOOD, dag_id="old", paused=True)


@pytest.fixture
def channel(new_channel):
    new_channel.reports["handover"] = True
    rota_file(new_channel, "rota", rotation={"from": "2026-11-03 06:00", "every": "1d", "who": [DUTY, INCOMING]})
    new_channel.restart()
    new_channel.show(dag(GOOD), PAUSED, after=0)
    return new_channel


def at(channel, time, *dags):
    channel.show(*dags, after=time - channel.now)


def notes(channel, channel_id=None):
    return [post for post in channel.chat.posts(channel_id) if "Handover" in post.text]


def test_the_incoming_person_gets_one_note_with_all_that_matters(channel):
    channel.show(dag(GOOD, BAD), dag(GOOD, BAD, dag_id="ads"), PAUSED, after=0)
    channel.now += 120
    ack(channel, "etl")
    silence(channel, DAY, tag="sandbox")
    dags = dag(GOOD, BAD), dag(GOOD, fixed(BAD), dag_id="ads"), PAUSED
    for time in (NOW + 240, CHANGE):
        at(channel, time, *dags)
    channel.restart()
    standby = channel.another_service()
    at(channel, CHANGE + 60, *dags)
    standby.step()
    standby.stop()
    channel.deliver()

    (note,) = notes(channel)
    assert note.alerted == {INCOMING}
    assert note.text.splitlines() == [
        f"🤝 Handover to @{INCOMING}, 4 Nov 06:00 UTC",
        "Open (1)",
        "• etl failed at validate 👀 duty-a has it.",
        "Silences (1)",
        "• tag=sandbox, by duty-a until 5 Nov 03:02 UTC: a migration",
        "Paused (1): old",
        "Since 4 Nov 03:00 UTC",
        "Incidents: 2",
        "Pages: 2, 2 at night",
        "Time to acknowledge: 2 min",
        "Time to recover: 4 min",
        "Not watched: 2 h 56 min, so incidents may be missing",
        "Ended: ads",
    ]


def test_none_at_a_first_start_and_none_with_nothing_to_tell(channel):
    at(channel, CHANGE, dag(GOOD))
    at(channel, CHANGE + HOUR, dag(GOOD), PAUSED)
    assert channel.chat.posts() == []


def test_a_change_while_the_service_was_down_is_told_after_the_first_read(channel):
    channel.now = CHANGE + HOUR
    channel.readings["airflow"] = Reading("airflow")
    channel.restart()
    channel.settle()
    assert channel.chat.posts() == []
    channel.show(dag(GOOD), PAUSED)
    assert channel.mentions == [INCOMING]


def test_the_note_waits_for_the_hours_of_its_route(channel):
    channel.restart(mention="09:00-18:00")
    for time, mentions in ((CHANGE, []), (CHANGE + 3 * HOUR - 1, []), (CHANGE + 3 * HOUR, [INCOMING])):
        at(channel, time, PAUSED)
        assert (channel.mentions, len(notes(channel))) == (mentions, len(mentions))


def test_a_note_that_has_waited_does_not_mention_a_person_again(channel):
    theirs = channel.chat.add_channel()
    channel.restart(routes=[{"match": {"dag": "old"}, "chat": {"channel": theirs}, "mention": "09:00-18:00"}])
    for time in (NOW + 1, CHANGE, CHANGE + 3 * HOUR):
        at(channel, time, PAUSED, dag(GOOD, paused=True))
    assert [note.alerted for each in (None, theirs) for note in notes(channel, each)] == [{INCOMING}, set()]


def test_routes_with_one_channel_and_rota_share_a_note_and_a_sandbox_alone_mentions_nobody(channel):
    channel.restart(routes=[{"match": {"dag": "old"}, "mention": "never"}])
    for time in (NOW + 1, CHANGE):
        at(channel, time, PAUSED)
    at(channel, CHANGE + DAY, PAUSED, dag(GOOD, paused=True))
    assert [(note.alerted, note.text.splitlines()[-1]) for note in notes(channel)] == [
        (set(), "Paused (1): old"),
        ({DUTY}, "Paused (2): old, etl"),
    ]


def test_each_team_hears_of_its_own_affairs_at_its_own_change(channel):
    theirs = channel.chat.add_channel()
    rota = rota_file(
        channel, "b", shifts=[{"from": "2026-11-01", "who": "U1"}, {"from": "2026-11-04 08:00", "who": "U2"}]
    )
    channel.restart(routes=[{"match": {"dag": "mart"}, "chat": {"channel": theirs}, "rota": rota}])
    silence(channel, DAY, dag="old")
    for time in (NOW + 1, CHANGE, CHANGE + 2 * HOUR):
        at(channel, time, dag(GOOD, BAD), waiting_in_vain(BAD), PAUSED)
    assert (channel.mentions, mentioned_in(channel.chat, theirs)) == ([DUTY, INCOMING], ["U2"])
    assert notes(channel, theirs)[0].text.splitlines()[1:] == ["Held up by another team's fault (1): mart"]


def test_a_gap_in_the_rota_loses_nothing(channel):
    shifts = [{"from": "2026-11-01", "to": "2026-11-04 04:00", "who": DUTY}, {"from": "2026-11-04 06:00", "who": DUTY}]
    rota_file(channel, "rota", shifts=shifts)
    channel.restart()
    for time, run in ((NOW + 1, BAD), (NOW + 2 * HOUR, fixed(BAD)), (CHANGE, fixed(BAD))):
        at(channel, time, dag(GOOD, run))
    assert [note.text.splitlines()[-1] for note in notes(channel)] == ["Ended: etl"]


def test_blindness_is_handed_over(channel):
    channel.now = CHANGE
    channel.lose("airflow")
    channel.settle()
    assert "Monitoring is blind" in notes(channel)[0].text


def test_by_hand_it_mentions_nobody(channel):
    assert channel.service.post_report_now(Report.HANDOVER) == 1
    assert [(note.alerted, note.text.splitlines()[1:]) for note in notes(channel)] == [(set(), ["Paused (1): old"])]


def test_a_crowded_note_fits_one_message(channel):
    names = [f"a_rather_long_name_of_a_dag_{number}" for number in range(190)]
    for name in names[:20]:
        silence(channel, DAY, dag=name)
    at(
        channel,
        CHANGE,
        *(dag(GOOD, BAD, dag_id=name) for name in names[:90]),
        *(dag(GOOD, dag_id=name, paused=True) for name in names[90:]),
    )
    (note,) = notes(channel)
    assert len(note.text) < 3500
    assert all(words in note.text for words in ("Open (90)", "Silences (20)", "Paused (100)", "Incidents: 90"))


def test_one_person_on_three_routes_is_mentioned_once_where_something_is_open(channel):
    others = [channel.chat.add_channel() for _ in range(2)]
    channel.restart(
        routes=[{"match": {"dag": name}, "chat": {"channel": each}} for name, each in zip("ab", others, strict=True)]
    )
    channel.show(dag(GOOD, BAD, dag_id="a"), dag(GOOD, BAD, dag_id="b"), PAUSED)
    at(channel, CHANGE, dag(GOOD, fixed(BAD), dag_id="a"), dag(GOOD, BAD, dag_id="b"), PAUSED)
    assert [note.alerted for each in (None, *others) for note in notes(channel, each)] == [set(), set(), {INCOMING}]
