import pytest

from exporter.settings import HOUR, MINUTE
from tests.support.announcements import DUTY, bad, dag, fixed, good
from tests.support.teams import ack, rota_file, silence

GOOD, BAD = good(), bad()
BACKUP = "U0456"


@pytest.fixture
def channel(channel):
    rota_file(channel, "rota", fallback=DUTY, backup=BACKUP)
    channel.restart()
    channel.show(dag(GOOD, BAD))
    return channel


def test_the_backup_is_mentioned_once_after_fifteen_minutes_across_restarts(channel):
    channel.restart()
    channel.show(dag(GOOD, BAD), after=15 * MINUTE - 1)
    assert channel.mentions == [DUTY]
    for after in (1, HOUR):
        channel.show(dag(GOOD, BAD), after=after)
        channel.restart()
    assert channel.mentions == [DUTY, BACKUP]


def test_a_second_page_that_nobody_takes_does_not_put_the_backup_off(channel):
    again = bad(try_number=2, ended=channel.now + 9 * MINUTE)
    channel.show(dag(GOOD, again), after=10 * MINUTE)
    assert channel.mentions == [DUTY, DUTY]
    channel.show(dag(GOOD, again), after=5 * MINUTE)
    assert channel.mentions == [DUTY, DUTY, BACKUP]


@pytest.mark.parametrize(
    "answer",
    [
        lambda channel: ack(channel, "etl"),
        lambda channel: silence(channel, 2 * HOUR, dag="etl"),
        lambda channel: rota_file(channel, "rota", fallback=DUTY) and channel.restart(),
        lambda channel: channel.restart(routes=[{"match": {"dag": "etl"}, "mention": "never"}]),
    ],
    ids=["acknowledged", "silenced", "no backup", "no longer a route that mentions"],
)
def test_nobody_else_is_woken(channel, answer):
    answer(channel)
    channel.show(dag(GOOD, BAD), after=HOUR)
    assert channel.mentions == [DUTY]


def test_nor_for_what_is_over(channel):
    channel.show(dag(GOOD, fixed(BAD)), after=HOUR)
    assert channel.mentions == [DUTY]


def test_a_route_has_its_own_patience_and_backup(channel):
    rota = rota_file(channel, "b", rotation={"from": "2026-11-02", "who": ["U1", "U2"]}, backup="next")
    channel.restart(routes=[{"match": {"dag": "ads"}, "rota": rota, "escalate_after": "2m"}])
    for after in (15, 2 * MINUTE):
        channel.show(dag(GOOD, BAD), dag(GOOD, BAD, dag_id="ads"), after=after)
    assert channel.mentions == [DUTY, "U1", "U2"]


def test_a_storm_wakes_the_backup_once(channel):
    ack(channel, "etl")
    for after in (15, 15 * MINUTE, 15 * MINUTE):
        channel.show(dag(GOOD, BAD), *(dag(GOOD, BAD, dag_id=f"dag{number}") for number in range(12)), after=after)
    assert channel.mentions == [DUTY, DUTY, BACKUP]
