"""Which incidents an answer takes, in a thread that has several."""

import pytest

from exporter.settings import HOUR, MINUTE
from tests.support.announcements import DUTY, bad, dag, good
from tests.support.facts import NOW
from tests.support.teams import rota_file

GOOD, BAD = good(), bad()
BACKUP = "U0456"
STORM = [dag(GOOD, BAD, dag_id=f"dag{number}") for number in range(6)]
UNRELATED = dag(GOOD, BAD, dag_id="unrelated")


@pytest.fixture
def night(new_channel):
    new_channel.chat.clock = lambda: new_channel.now
    rota_file(new_channel, "rota", fallback=DUTY, backup=BACKUP)
    new_channel.restart()
    return new_channel


def hear(channel):
    for poller in channel.service.pollers * 2:
        poller.poll()
    channel.settle()


def taken(channel):
    return {labels[1] for name in ("acknowledged", "silenced") for labels in channel.gauges(f"problem_{name}")}


@pytest.mark.parametrize("command", ["ack", "snooze 2h"])
def test_an_answer_takes_what_its_root_lists_though_a_newer_thread_tells_of_it_too(night, command):
    night.show(dag(BAD), STORM[0])
    dags = dag(BAD, bad(NOW)), STORM[0]
    night.show(*dags, after=MINUTE)
    summary, _ = night.roots
    night.chat.say(summary.id, command)
    hear(night)
    night.show(*dags, after=HOUR)
    assert (taken(night), BACKUP in night.mentions) == ({"etl", "dag0"}, False)


def test_but_not_what_has_gone_to_another_team(night):
    night.restart(routes=[{"match": {"owner": "team-b"}, "chat": {"channel": night.chat.add_channel()}}])
    night.show(dag(BAD), STORM[0])
    night.show(dag(BAD, owners=("team-b",)), STORM[0])
    night.chat.say(night.roots[0].id, "ack")
    hear(night)
    assert taken(night) == {"dag0"}


@pytest.mark.parametrize("command", ["ack", "snooze 2h"])
def test_an_answer_given_while_we_were_down_does_not_take_what_has_failed_since(night, command):
    night.show(dag(GOOD))
    night.show(*STORM)
    night.close()
    night.chat.say(night.roots[0].id, command)
    night.restart()
    second_wave = [dag(GOOD, BAD, dag_id=f"later{number}") for number in range(6)]
    night.show(*STORM, *second_wave, after=10 * MINUTE)
    hear(night)
    assert taken(night) == {each.dag.dag_id for each in STORM}
    night.show(*STORM, *second_wave, after=15 * MINUTE)
    assert night.mentions == [DUTY, DUTY, BACKUP]


def test_an_answer_to_a_storm_does_not_take_the_page_that_was_still_being_gathered(night):
    night.show(dag(GOOD))
    night.show(*STORM)
    night.show(*STORM, UNRELATED, after=20)
    night.now += MINUTE
    night.chat.say(night.roots[0].id, "ack")
    hear(night)
    night.show(*STORM, UNRELATED, after=3 * MINUTE)
    assert (night.mentions, "unrelated" in night.replies[-1].text) == ([DUTY, DUTY], True)
    night.chat.say(night.roots[0].id, "ack")
    hear(night)
    assert len(taken(night)) == 7


def test_it_does_take_those_that_wait_for_their_hours(night):
    night.restart(mention="09:00-18:00")
    night.show(dag(GOOD))
    night.show(*STORM)
    night.chat.say(night.roots[0].id, "ack")
    hear(night)
    night.show(*STORM, after=7 * HOUR)
    assert (len(taken(night)), night.mentions) == (6, [])
