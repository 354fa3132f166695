"""The clock starts on a Wednesday at 03:00 UTC."""

from datetime import UTC, datetime

import pytest

from alerting.settings import AlertingSettings
from alerting.silences import maintenance_silences
from exporter.checks.workers import WorkersVerdict
from exporter.settings import HOUR, MINUTE
from tests.support.announcements import DUTY, bad, dag, fixed, good
from tests.support.cascades import waiting_in_vain
from tests.support.facts import NOW
from tests.support.teams import silence

GOOD, BAD = good(), bad()


def test_what_is_silenced_is_announced_when_the_silence_ends_unless_it_is_over(channel):
    silence(channel, HOUR, dag="e*")
    channel.show(dag(GOOD, BAD), dag(GOOD, BAD, dag_id="export"))
    channel.report("hourly")
    assert channel.chat.posts() == []
    assert set(channel.gauges("problem_silenced")) == {("failing", name, "duty-a") for name in ("etl", "export")}

    for after in (MINUTE, HOUR):
        channel.show(dag(GOOD, BAD), dag(GOOD, fixed(BAD), dag_id="export"), after=after)
    assert ([root.text.splitlines()[0] for root in channel.roots], channel.mentions) == (
        ["🔴 etl failed at validate"],
        [DUTY],
    )
    assert channel.gauges("problem_silenced") == {}


def test_an_open_thread_shows_its_silence_and_mentions_again_at_the_end(channel):
    channel.show(dag(GOOD, BAD))
    silence(channel, 6 * HOUR, dag="etl")
    again = bad(NOW + 5 * HOUR - MINUTE)
    channel.show(dag(GOOD, BAD, again), after=5 * HOUR)
    assert "Silenced by duty-a until 4 Nov 09:00 UTC: a migration" in channel.roots[0].text
    assert len(channel.replies) == 1

    channel.show(dag(GOOD, BAD, again), after=HOUR)
    assert "Silenced" not in channel.roots[0].text
    assert channel.mentions == [DUTY, DUTY]


@pytest.mark.parametrize("keys", [{"dag": "other"}, {"dag": "etl", "kind": "stuck"}, {"starts_in": HOUR}], ids=str)
def test_a_silence_covers_no_more_than_it_says(channel, keys):
    silence(channel, HOUR, **keys)
    channel.show(dag(GOOD, BAD))
    assert channel.mentions == [DUTY]


@pytest.mark.parametrize(("match", "mentions"), [({}, [DUTY]), ({"kind": "blind"}, [])])
def test_blindness_is_silenced_only_by_naming_it(channel, match, mentions):
    silence(channel, HOUR, **match)
    channel.lose("airflow")
    channel.settle()
    assert channel.mentions == mentions


def test_with_downstream_symptoms_wait_with_their_silenced_cause(channel):
    silence(channel, HOUR, dag="etl", downstream=True)
    channel.show(dag(GOOD, BAD), waiting_in_vain(BAD))
    assert channel.chat.posts() == []
    channel.show(dag(GOOD, BAD), waiting_in_vain(BAD), after=HOUR)
    assert (len(channel.roots), channel.mentions) == (1, [DUTY])


def test_a_silenced_symptom_does_not_quiet_its_cause(channel):
    silence(channel, HOUR, dag="mart")
    channel.show(dag(GOOD, BAD), waiting_in_vain(BAD))
    assert channel.mentions == [DUTY]


def test_a_window_is_a_silence_that_recurs(channel):
    channel.restart(maintenance=[{"cron": "30 3 * * WED", "for": "1h", "timezone": "Europe/Berlin"}])
    channel.show(dag(GOOD, BAD), after=29 * MINUTE)
    assert (channel.chat.posts(), list(channel.gauges("problem_silenced"))) == ([], [("failing", "etl", "the config")])
    channel.show(dag(GOOD, BAD), after=MINUTE)
    assert channel.mentions == [DUTY]


@pytest.mark.parametrize(
    ("now", "starts"),
    [
        ("2026-10-24 00:45", "2026-10-24 00:30"),
        # 02:30 comes twice in Berlin, and the window opens at the first.
        ("2026-10-25 00:45", "2026-10-25 00:30"),
        ("2026-10-25 01:45", "2026-10-26 01:30"),
        # It does not come at all, and the window opens at 03:00.
        ("2027-03-28 01:15", "2027-03-28 01:00"),
    ],
)
def test_a_window_opens_once_on_a_day_when_the_clocks_change(now, starts):
    now, starts = (datetime.fromisoformat(each).replace(tzinfo=UTC).timestamp() for each in (now, starts))
    settings = AlertingSettings(timezone="Europe/Berlin", maintenance=[{"cron": "30 2 * * *", "for": "1h"}])
    assert [(each.starts, each.ends) for each in maintenance_silences(settings, now)] == [(starts, starts + HOUR)]


@pytest.mark.parametrize("told_before", [False, True])
@pytest.mark.parametrize("relapses", [False, True])
def test_what_came_and_went_under_a_silence_wakes_nobody_at_its_end_unless_it_is_back(channel, told_before, relapses):
    def workers(active, after=MINUTE):
        channel.read("workers", WorkersVerdict(active, 3))
        channel.show(dag(GOOD), after=after)

    workers(3)
    for active in (1, 3, 1, 3, 1) if told_before else ():
        workers(active)
    before = len(channel.mentions)
    silence(channel, 10 * MINUTE)
    for active in (1, 3, 1, 3, 1, 3):
        workers(active)
    workers(3, after=5 * MINUTE)
    assert channel.mentions[before:] == []
    workers(1 if relapses else 3)
    workers(1 if relapses else 3, after=HOUR)
    assert channel.mentions[before:] == [DUTY] * relapses


def test_nor_does_what_came_and_went_before_the_hours_for_mentions(channel):
    channel.restart(mention="03:10-18:00")
    for active, after in [*((active, MINUTE) for active in (3, 1, 3, 1, 3, 1, 3)), (3, 5 * MINUTE)]:
        channel.read("workers", WorkersVerdict(active, 3))
        channel.show(dag(GOOD), after=after)
    assert channel.mentions == []
    channel.read("workers", WorkersVerdict(1, 3))
    channel.show(dag(GOOD))
    assert channel.mentions == [DUTY]
