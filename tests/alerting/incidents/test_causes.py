"""A fault and what it holds up, from the failure through the fix to the last cleared run."""

from sqlalchemy import select

from alerting.store.tables import EventRow, IncidentRow, ThreadRow
from exporter.model.edges import Sensor
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.announcements import DUTY, bad, cleared, fixed, good
from tests.support.announcements import dag as unscheduled
from tests.support.cascades import waiting_in_vain
from tests.support.dependencies import SENSOR, at, loaded, mart, ran, sensed, source, with_a_metric
from tests.support.facts import NOW, structure, task
from tests.support.teams import ack

GOOD, BAD = good(), bad()
FAILED, GAVE_UP = loaded(at(1), state="failed"), sensed(at(2), at(2, 50), "failed")
RERUN = FAILED[0]._replace(state="running", started=at(3), ended=None, clears=1), [task("extract", "running", at(3))]
FIXED = RERUN[0]._replace(state="success", ended=at(3, 1)), loaded(at(3), 1)[1]


def waiting_for(*upstream, dag_id="mart"):
    """Its sensors have given up on their runs that were due with `BAD`."""
    waits = [task(name, "failed", BAD[0].due, NOW) for name in upstream]
    edges = structure(dict.fromkeys(upstream, ()), sensors=tuple(Sensor(name, name) for name in upstream))
    return unscheduled(ran(BAD[0].due, *waits), dag_id=dag_id, structure=edges)


def texts(channel):
    return [post.text for post in channel.chat.posts()]


def rows(channel, query):
    with channel.service.store.reading() as state:
        return state.session.scalars(query).all()


def test_from_the_failure_to_the_last_cleared_run_is_one_thread_and_one_mention(channel):
    waits = sensed(at(2), state="running")
    channel.show(source(FAILED), mart(waits))
    channel.show(source(FAILED), mart((waits[0]._replace(state="failed", ended=at(3)), GAVE_UP[1])))
    (held_up,) = (text for text in texts(channel) if text.startswith("Held up"))
    assert held_up.splitlines()[1:] == ["• failing (1): mart"]

    for ingest in (RERUN, FIXED):
        channel.restart()
        channel.show(source(ingest), mart(GAVE_UP), after=5 * MINUTE)
    ack(channel, "ingest")
    channel.settle()
    assert texts(channel)[-1] == "👀 duty-a has it: ingest"
    assert not any("✅" in text for text in texts(channel))

    channel.show(source(FIXED), mart(sensed(at(2), at(3, 1))))
    assert (len(channel.roots), channel.mentions) == (1, [DUTY])
    assert "✅ All that ingest held up has recovered" in "".join(texts(channel))
    channel.now += HOUR
    channel.settle()
    assert None not in rows(channel, select(ThreadRow.closed))


def test_a_fix_that_fails_again_is_no_recovery_of_what_was_held_up(channel):
    for _ in range(3):
        for ingest in (FAILED, RERUN):
            channel.show(source(ingest), mart(GAVE_UP))
    channel.show(source(FAILED), mart(GAVE_UP))
    assert [text for text in texts(channel) if "✅" in text or "Clear" in text or "comes and goes" in text] == []
    assert (len(channel.roots), channel.mentions) == (1, [DUTY] * 4)


def test_nor_is_a_pause_of_what_was_to_be_cleared(channel):
    for ingest in (FAILED, FIXED):
        channel.show(source(ingest), mart(GAVE_UP))
    channel.show(source(FIXED), mart(GAVE_UP, paused=True))
    assert not any("held up has recovered" in text for text in texts(channel))


def test_each_change_of_status_is_an_event(channel):
    for state in (BAD, cleared(BAD), BAD):
        channel.show(unscheduled(GOOD, state))
    changes = rows(channel, select(EventRow).filter_by(type="status"))
    assert [event.data["status"] for event in changes] == ["cleared", "open"]
    assert rows(channel, select(IncidentRow.status_since)) == [changes[-1].time]
    assert not any("still failing" in text for text in texts(channel))


def test_a_failed_run_that_is_needed_has_not_recovered_when_a_newer_one_passes(channel):
    for newer in ([], [good(NOW)]):
        channel.show(unscheduled(GOOD, BAD, *newer), waiting_in_vain(BAD), after=MINUTE)
    assert channel.roots[0].text.startswith("🔴 etl failed at validate\nHolds up 1 DAG.")
    assert "This very run is needed" in channel.roots[0].text
    channel.show(unscheduled(GOOD, fixed(BAD), good(NOW)), waiting_in_vain(BAD))
    assert (channel.roots[0].text[0], len(channel.roots), channel.mentions) == ("🟠", 1, [DUTY])


def test_a_relapse_pages_though_an_older_failed_run_is_still_needed(channel):
    passed, relapse, once_more = good(NOW), bad(NOW + HOUR), bad(NOW + 2 * HOUR)
    for newer in ([], [passed]):
        channel.show(unscheduled(GOOD, BAD, *newer), waiting_in_vain(BAD), after=MINUTE)
    assert channel.mentions == [DUTY]
    for newer in ([relapse], [relapse, once_more]):
        channel.show(unscheduled(GOOD, BAD, passed, *newer), waiting_in_vain(BAD), after=HOUR)
        assert channel.mentions == [DUTY, DUTY]


def test_a_failed_run_that_is_needed_only_later_is_named_as_the_cause(channel):
    etl = unscheduled(GOOD, BAD, good(NOW))
    channel.show(etl, after=MINUTE)
    for after in (HOUR, HOUR):
        channel.show(etl, waiting_in_vain(BAD), waiting_in_vain(BAD, "report"), after=after)
    assert [root.text.splitlines()[0][:12] for root in channel.roots] == ["✅ etl has re", "🔴 etl failed"]
    assert channel.mentions == [DUTY, DUTY]


def test_a_dag_that_is_held_up_and_fails_by_itself_is_told_by_its_own_task(channel):
    tasks = task("wait", "failed", at(2), at(2, 5), operator=SENSOR), task("own", "failed", at(2), at(2, 9))
    edges = structure({"wait": [], "own": []}, sensors=(Sensor("wait", "ingest", ("load",)),))
    both = unscheduled(ran(at(2), *tasks), dag_id="mart", schedule="0 2 * * *", structure=edges)
    for _ in range(2):
        channel.show(source(FAILED), both)
    assert sum("mart failed at own, wait" in text for text in texts(channel)) == 2


def test_a_late_metric_stays_with_its_cause_while_airflow_cannot_be_read(channel):
    channel.now = at(10)
    for latest in (at(0, day=-1), at(0, day=-2)):
        snapshot = with_a_metric(channel.now, source(FAILED), mart(GAVE_UP), latest=latest)
        channel.readings |= {"airflow": snapshot.airflow, "freshness": snapshot.freshness}
        channel.settle()
    channel.lose("airflow")
    for _ in range(2):
        channel.now += 10 * MINUTE
        channel.settle()
    assert [root.text.split()[1] for root in channel.roots] == ["ingest", "Monitoring"]


def test_a_storm_is_not_green_while_what_it_held_up_is_failing(channel):
    def show(state):
        channel.show(
            *(unscheduled(GOOD, state, dag_id=f"etl{number}") for number in range(6)),
            *(waiting_for(f"etl{number}", dag_id=f"mart{number}") for number in range(6)),
        )

    show(BAD)
    show(fixed(BAD))
    assert [root.text[0] for root in channel.roots] == ["🟠"] * 4


def test_a_team_is_not_left_with_a_cause_that_has_been_fixed(channel):
    theirs = channel.chat.add_channel()
    channel.restart(routes=[{"match": {"dag": "mart"}, "chat": {"channel": theirs}}])
    held_up = waiting_for("first", "second")
    rerun = BAD[0]._replace(state="success", started=NOW, ended=NOW + 1, clears=1), fixed(BAD)[1]
    for first in (BAD, rerun):
        channel.show(unscheduled(first, dag_id="first"), unscheduled(BAD, dag_id="second"), held_up)
    older, newer = (post.text for post in channel.chat.posts(theirs))
    assert (older[0], "Cause: first" in older, "Cause: second" in newer) == ("⚪", False, True)
    assert channel.mentions == [DUTY, DUTY]


def test_a_thread_that_stays_open_for_weeks_does_not_grow(channel):
    failures = []
    for _ in range(6):
        failures.append(bad(channel.now - 60))
        etl = unscheduled(GOOD, *failures)
        channel.show(etl, waiting_in_vain(failures[-1]))
        channel.show(etl, unscheduled(good(channel.now), dag_id="mart"), after=DAY)
    assert len(rows(channel, select(ThreadRow.tracking))[0]["members"]) <= 3
    assert len(channel.roots) == 1


def test_a_pause_for_anothers_fault_mentions_only_once_that_is_fixed(channel):
    paused = mart(GAVE_UP, paused=True, pauses_after=1)
    channel.show(source(FAILED), mart(sensed(at(2), state="running"), pauses_after=1))
    for _ in range(3):
        channel.show(source(FAILED), paused, after=3 * MINUTE)
    assert (len(channel.roots), channel.mentions) == (1, [DUTY])

    for _ in range(4):
        channel.show(source(FIXED), paused, after=3 * MINUTE)
    assert any("mart is paused: unpause it" in text for text in texts(channel))
    assert ["Airflow has paused mart" in post.text for post in channel.chat.posts() if post.alerted] == [False, True]


def test_an_older_run_that_fails_by_itself_is_paged_though_the_newest_is_held_up(channel):
    passed = sensed(at(2, day=-1))[1][0]
    working = ran(at(2, day=-1), passed, task("build", "running", at(2, 1, -1)))
    broken = ran(at(2, day=-1), passed, task("build", "failed", at(2, 1, -1), channel.now))
    channel.show(source(FAILED), mart(working, GAVE_UP))
    for _ in range(3):
        channel.show(source(FAILED), mart(broken, GAVE_UP), after=3 * MINUTE)
    paged = [post.text for post in channel.chat.posts() if post.alerted]
    assert ["mart failed at build" in text for text in paged] == [False, True]
