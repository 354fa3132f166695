from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from alerting.noting import note_about
from alerting.reports.reporter import ReportClock
from alerting.store.backend import StateError
from exporter.errors import ConfigError
from exporter.model.facts import ImportErrorRecord
from exporter.settings import HOUR
from tests.support.announcements import DUTY, TRACEBACK, bad, callback, dag, fixed, good
from tests.support.servers import wait_for

GOOD, BAD = good(), bad()


@contextmanager
def unusable_state(channel):
    folder = channel.folder / "state"
    away = folder.rename(channel.folder / "away")
    folder.touch()
    yield
    folder.unlink()
    away.rename(folder)


def test_its_threads_announce_a_refresh_and_run_the_clock(channel):
    channel.restart(reports={"triggered_only": False})
    channel.service.start()
    channel.service.receive_callback(callback(BAD))
    channel.load(dag(GOOD, BAD))
    channel.service.on_refresh()
    wait_for(lambda: channel.mentions == [DUTY], "the mention")

    channel.now += HOUR
    channel.service.on_refresh()
    wait_for(lambda: "Hourly check" in channel.roots[-1].text, "the hourly check")
    assert [channel.gauges(name) for name in ("on_duty_info", "chat_up", "announcing")] == [
        {(DUTY,): 1},
        {(): 1},
        {(): 1},
    ]


def test_the_clock_strikes_hourly_and_quarterly():
    def at(hour, minute):
        return datetime(2026, 11, 4, hour, minute, tzinfo=UTC).timestamp()

    clock = ReportClock(at(9, 16))
    due = [clock.due(at(*time)) for time in [(9, 29), (9, 30), (9, 31), (10, 0), (9, 50)]]
    assert due == [[], ["freshness"], [], ["hourly", "freshness"], []]


def test_the_clock_can_be_switched_off(channel):
    channel.restart(reports={"triggered_only": "yes"})
    channel.show(dag(GOOD, BAD), after=2 * HOUR)
    assert len(channel.roots) == 1


def test_an_unusable_state_file_loses_nothing_and_recovers_nothing(channel):
    lasting = dag(bad(), dag_id="lasting")
    channel.show(lasting)
    with unusable_state(channel):
        channel.service.receive_callback(callback(BAD))
        for state in (BAD, fixed(BAD)):
            with pytest.raises(StateError):
                channel.show(lasting, dag(GOOD, state))
    channel.show(lasting, dag(GOOD, fixed(BAD)))

    assert [root.text.partition(" (")[0].splitlines()[0] for root in channel.roots] == [
        "🔴 lasting failed at validate",
        "✅ etl has recovered",
    ]
    assert channel.replies[1].in_style("pre") == TRACEBACK
    assert channel.mentions == [DUTY, DUTY]


def test_a_damaged_state_file_is_followed_by_a_summary_of_what_is_open(channel):
    channel.show(dag(GOOD, BAD))
    path = channel.folder / "state/state.sqlite"
    path.write_bytes(b"not a database" * 1000)
    with pytest.raises(StateError):
        channel.show(dag(GOOD, BAD))
    channel.show(dag(GOOD, BAD))
    assert "etl failed at validate" in channel.roots[1].text
    assert not any("✅" in post.text for post in channel.chat.posts())


def test_a_fault_that_stops_announcements_shows_in_a_gauge(channel, monkeypatch):
    def state_up():
        return next(sample.value for sample in channel.service.samples() if sample.metric.short_name == "state_up")

    monkeypatch.setattr("alerting.writer.advance", None)
    channel.service.start()
    wait_for(lambda: state_up() == 0, "state_up to fall")
    monkeypatch.undo()
    channel.service.on_refresh()
    wait_for(state_up, "state_up to rise")


def test_a_fault_in_the_search_for_logs_delays_no_page(channel, monkeypatch):
    channel.service.receive_callback(callback(BAD))
    channel.load(dag(GOOD, BAD))
    monkeypatch.setattr("alerting.service.RetryLogs.look", None)
    with pytest.raises(TypeError):
        channel.service.step()
    for sender in channel.service.senders.values():
        sender.deliver_if_woken()
    assert channel.mentions == [DUTY]


def test_a_note_finds_a_long_closed_incident_whose_dag_has_an_accented_capital(channel):
    for state, after in (BAD, 0), (fixed(BAD), 60), (fixed(BAD), 2 * HOUR):
        channel.show(dag(GOOD, state, dag_id="Übergabe"), after=after)
    with channel.service.store.transaction() as state:
        assert [each.subject for each in note_about(state, "Übergabe", DUTY, "resent", ())] == ["Übergabe"]


def test_a_callback_with_one_line_does_not_keep_out_the_full_traceback(channel):
    for traceback in ("ValueError: row 17 has no currency", TRACEBACK):
        channel.service.receive_callback(callback(BAD, traceback=traceback))
        for _ in range(2):
            channel.show(dag(GOOD, BAD))
    assert ([reply.in_style("pre") for reply in channel.replies], channel.mentions) == (["", TRACEBACK], [DUTY])


def test_a_restart_between_the_root_and_its_reply_loses_no_mention(channel):
    channel.load(dag(GOOD, BAD))
    assert channel.service.step()
    channel.restart()
    channel.show(dag(GOOD, BAD))
    assert (len(channel.roots), channel.mentions) == (1, [DUTY])


@pytest.mark.parametrize(
    ("payload", "says"),
    [
        ([], "must hold keys"),
        ({"dag_id": "etl"}, "run_id: is missing"),
        (callback(BAD, try_number="last"), "try_number"),
        (callback(BAD, traceback=["s3cret"]), "traceback"),
    ],
)
def test_a_bad_callback_is_refused(channel, payload, says):
    with pytest.raises(ConfigError, match=says) as refusal:
        channel.service.receive_callback(payload)
    assert "s3cret" not in str(refusal.value)


def test_a_traceback_loses_our_secrets_and_its_undecodable_bytes(channel):
    channel.restart(secrets={"hook-1234"})
    channel.service.receive_callback(callback(BAD, map_index=None, traceback=TRACEBACK + " \udcff hook-1234"))
    channel.show(dag(GOOD, BAD))
    assert channel.replies[0].in_style("pre") == TRACEBACK + " ? ***"


def test_an_unknown_report_is_refused(channel):
    with pytest.raises(ConfigError, match="hourly, freshness, handover, weekly"):
        channel.service.request_report("daily")


@pytest.mark.parametrize("between", ["\0", "\x08", "\x1b[0m", "\u202c"], ids=["UTF-16", "backspace", "colour", "bidi"])
def test_a_secret_is_masked_though_characters_that_the_chat_drops_break_it_up(channel, between):
    text = between.join("cannot log in with password=hunter2 or hook-1234")
    channel.restart(secrets=["hook-1234"])
    channel.service.receive_callback(callback(BAD, traceback=f"{TRACEBACK} {text}"))
    channel.lose("freshness", text)
    channel.show(dag(GOOD, BAD), import_errors=(ImportErrorRecord("etl.py", text),))
    channel.now += 7 * HOUR
    channel.report("freshness")
    told = [post.text for post in channel.chat.posts() if "cannot log in" in post.text]
    assert (len(told), [each for each in told if "hunter2" in each or "hook-1234" in each]) == (4, [])
