"""Calendars and spreadsheets. The times asked about are in UTC; Berlin leaves summer time on 2026-10-25."""

import re
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from alerting.rota import sources
from alerting.rota.keeper import RotaKeeper
from alerting.rota.settings import RotaSettings

PEOPLE = {"duty-a": "U1", "Düty-B": "U2", "c@example.org": "U3"}
BERLIN = "TZID=Europe/Berlin"


def calendar(*events, head=""):
    """An event's lines are separated by `|`."""
    bodies = [
        f"BEGIN:VEVENT|{'' if 'UID:' in each else f'UID:{n}|'}{each}|END:VEVENT|" for n, each in enumerate(events)
    ]
    return f"BEGIN:VCALENDAR|VERSION:2.0|{head}{''.join(bodies)}END:VCALENDAR|".replace("|", "\r\n")


@pytest.fixture
def keep(tmp_path):
    def keep(content, name="rota", **keys):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        settings = RotaSettings(**{"file": tmp_path / name, "people": PEOPLE} | keys)
        keeper = RotaKeeper(settings, None, ZoneInfo("UTC"), tmp_path / "state")
        keeper.refresh(save=False)
        return keeper

    return keep


def utc(text):
    return datetime.fromisoformat(f"2026-{text}Z").timestamp()


def handles(keeper, *moments):
    assert keeper.error is None
    return [person and person.handle for person in (keeper.on_duty(utc(each)) for each in moments)]


WEEK = "DTSTART:20261019T070000Z|DTEND:20261026T080000Z"


@pytest.mark.parametrize(
    ("lines", "person"),
    [
        ("SUMMARY:On Call - Duty C - Data|  Platform|ATTENDEE:c@example.org", ("Duty C", "U3")),
        ("SUMMARY:On Call - duty-a - Data - Primary|ATTENDEE:a@example.org", ("duty-a", "U1")),
        ("SUMMARY:On Call - Newcomer - Data|ATTENDEE:n@example.org", ("Newcomer", "Newcomer")),
        ("SUMMARY:duty-a (user) is on call for schedule: data.", ("duty-a", "U1")),
        ("SUMMARY:On-call: DÜTY-B", ("Düty-B", "U2")),
        ("SUMMARY:On Call – duty-a – Data|TRANSP:OPAQUE |DTSTAMP:20261001T000000Z ", ("duty-a", "U1")),
        ("SUMMARY:duty-a (on call)", ("duty-a", "U1")),
        ("SUMMARY;LANGUAGE=en-us:duty-a", ("duty-a", "U1")),
        (
            "SUMMARY:On call|ORGANIZER:mailto:l@example.org|ATTENDEE:mailto:l@example.org"
            "|ATTENDEE;CN=Duty C:MAILTO:C@example.org",
            ("Duty C", "U3"),
        ),
    ],
)
def test_an_event_names_its_person_as_each_program_does(keep, lines, person):
    assert keep(calendar(f"{WEEK}|{lines}")).on_duty(utc("10-20 12:00")) == person


def test_a_series_keeps_its_hour_and_its_exceptions(keep):
    def weekly(uid, day):
        times = f"DTSTART;{BERLIN}:202610{day:02}T090000|DTEND;{BERLIN}:202610{day + 7}T090000"
        return f"UID:{uid}|SUMMARY:{uid}|{times}|RRULE:FREQ=WEEKLY;INTERVAL=2"

    def changed(day, lines):
        times = f"DTSTART;{BERLIN}:202611{day}T090000|DTEND;{BERLIN}:202611{day + 7}T090000"
        return f"UID:Düty-B|RECURRENCE-ID;{BERLIN}:202611{day}T090000|{times}|{lines}"

    keeper = keep(
        calendar(
            weekly("duty-a", 12) + f"|EXDATE;{BERLIN}:20261109T090000",
            weekly("Düty-B", 5),
            changed(16, "SUMMARY:c@example.org"),
            f"UID:duty-a|RECURRENCE-ID;{BERLIN}:20261123T090000|DTSTART;{BERLIN}:20261123T090000|STATUS:CANCELLED",
        ),
        backup="next",
    )
    assert handles(keeper, "10-19 06:59", "10-19 07:00", "10-26 07:59", "10-26 08:00") == ["U1", "U2", "U2", "U1"]
    assert handles(keeper, "11-10 12:00", "11-17 12:00", "11-24 12:00", "12-01 12:00") == [None, "U3", None, "U2"]
    assert keeper.backup(utc("10-20 12:00")).handle == "U1"
    assert keeper.on_duty(utc("10-20 12:00") + 500 * 14 * 86400).handle == "U2"


@pytest.mark.parametrize("zone", ["W. Europe Standard Time", "Customized Time Zone"])
def test_outlooks_time_zones(keep, zone):
    head = (
        f"BEGIN:VTIMEZONE|TZID:{zone}|BEGIN:STANDARD|DTSTART:16010101T030000|TZOFFSETFROM:+0200|TZOFFSETTO:+0100"
        "|RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=10|END:STANDARD|BEGIN:DAYLIGHT|DTSTART:16010101T020000"
        "|TZOFFSETFROM:+0100|TZOFFSETTO:+0200|RRULE:FREQ=YEARLY;BYDAY=-1SU;BYMONTH=3|END:DAYLIGHT|END:VTIMEZONE|"
    )
    times = f'DTSTART;TZID="{zone}":20261024T090000|DTEND;TZID="{zone}":20261024T170000'
    keeper = keep(calendar(f"SUMMARY:duty-a|{times}|RRULE:FREQ=DAILY;UNTIL=20261026T080000Z", head=head))
    moments = "10-24 07:00", "10-26 07:59", "10-26 08:00", "10-27 12:00"
    assert handles(keeper, *moments) == ["U1", None, "U1", None]


def test_all_day_events_run_from_handover_to_handover_in_the_calendars_zone(keep):
    text = calendar(
        "SUMMARY:duty-a|DTSTART;VALUE=DATE:20261019|DTEND;VALUE=DATE:20261026",
        "SUMMARY:Düty-B|DTSTART;VALUE=DATE:20261026",
        head="X-WR-TIMEZONE:Europe/Berlin|",
    )
    moments = "10-19 06:59", "10-19 07:00", "10-26 07:59", "10-26 08:00", "10-27 08:00"
    assert handles(keep(text, handover="9", fallback="lead"), *moments) == ["lead", "U1", "U1", "U2", "lead"]
    assert handles(keep(text, timezone="America/Chicago"), "10-19 04:59", "10-19 05:00") == [None, "U1"]


def test_the_shorter_event_wins_unless_it_is_no_shift(keep):
    events = [
        f"UID:same|SUMMARY:duty-a|{WEEK}",
        "UID:same|SUMMARY:Düty-B|DTSTART:20261018T180000Z|DURATION:P2D",
        "SUMMARY:Düty-B on holiday|DTSTART;VALUE=DATE:20261022",
    ]
    for order in (events, events[::-1]):
        assert handles(keep(calendar(*order)), "10-20 17:59", "10-20 18:00", "10-22 12:00") == ["U2", "U1", "U1"]


def test_a_line_folded_within_a_character(keep):
    content = calendar(f"SUMMARY:Düty-B|{WEEK}").encode().replace(b"\xc3", b"\xc3\r\n ")
    assert handles(keep(content), "10-20 12:00") == ["U2"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (calendar(), "names nobody"),
        (calendar(WEEK)[:-20], "cut short"),
        (calendar("SUMMARY:a"), "'a' has no DTSTART"),
        (calendar("SUMMARY:a|DTSTART:20261019T070000Z|DTEND:soon"), "'a' has a line that cannot be read: DTEND"),
        (calendar("DTSTART;TZID=Nowhere:20261019T070000"), "time zone 'Nowhere'"),
        (calendar(f"{WEEK}|RRULE:FREQ=SECONDLY"), "more often than hourly"),
        (calendar(f"{WEEK}|RRULE:FREQ=HOURLY;BYMONTH=2;BYMONTHDAY=30"), "not supported"),
        (calendar(f"{WEEK}|RRULE:FREQ=DAILY;INTERVAL=0"), "not supported"),
        (calendar("DTSTART:19000101T000000Z|RRULE:FREQ=HOURLY"), "over 100,000 times"),
        ("BEGIN:VCALENDAR" + " " * 5_000_000, "larger than 5 MB"),
        ("<!doctype html><title>Sign in</title>", "is a web page"),
        ("PK\x03\x04", "save it as CSV"),
        ("from,who\n01/02/2027,a", "line 2: start: '01/02/2027' could be 2027-01-02 or 2027-02-01"),
        ("from,who\n13/01/2027,a\n01/14/2027,b\n01/02/2027,c", "line 4: .* could be"),
        ("from,who\n,a", "line 2: start: is missing"),
        ("from,who\n2027-01-04,Duty, A", "line 2: a cell runs into the next"),
        ('from,who\n2027-01-04,"a\n2027-01-11,b', "a cell runs into the next"),
        ("from,who,handle\n2027-01-04,a,U1\n2027-01-11,a,U2", "line 3: a has another handle"),
        ("from,who\n", "names nobody"),
    ],
    ids=lambda value: value[:30],
)
def test_what_would_be_misread_is_refused(keep, text, cause):
    assert re.search(cause, keep(text).error)


@pytest.mark.parametrize(
    "content",
    [
        "from,to,who\n2026-10-26,2026-11-01,duty-a\n2026-11-02,2026-11-08,Düty-B\n",
        "\ufeffsep=;\r\nRota;;\r\n;;\r\nStart Date;End Date;On-call\r\n26.10.2026;01.11.2026;duty-a\r\n;;\r\n"
        "02.11.2026;08.11.2026; düty-b \r\n",
        "Week\tName\tUntil\tStart\n45\tDüty-B\t11/8/2026\t11/2/2026\n44\tduty-a\t11/1/2026\t10/26/2026".encode(
            "utf-16"
        ),
        'Week of,Engineer,Handle,Note\r26 Oct 2026,"X, Y",U1,"a\nb"\r2 Nov 2026,Z,U2\r9 Nov 2026,,\r',
        "from,to,who\n2026-10-26 00:00:00,2026-11-01 00:00:00,duty-a\n2026-11-02 00:00,2026-11-08 00:00,Düty-B",
        "Start date,Start time,End date,End time,Who\n10/26/2026,9:00 AM,11/2/2026,9:00 AM,duty-a\n"
        "11/2/2026,9:00 AM,11/9/2026,9:00 AM,Düty-B",
    ],
    ids=["clean", "German Excel", "American Unicode text", "no ends", "midnights", "times apart"],
)
def test_spreadsheets_as_they_are_saved(keep, content):
    moments = "10-26 07:59", "10-26 08:00", "11-02 07:59", "11-02 08:00", "11-09 07:59", "11-09 08:00"
    keeper = keep(content, timezone="Europe/Berlin", handover="09:00")
    assert handles(keeper, *moments) == [None, "U1", "U1", "U2", "U2", None]


def test_the_rotas_own_keys_win_over_the_configs(keep):
    text = "handover: 10:00\npeople: {DUTY-A: U9}\nshifts: [{from: 2026-10-19, who: duty-a}]"
    assert handles(keep(text, handover="9", fallback="Düty-B"), "10-19 09:59", "10-19 10:00") == ["U2", "U9"]


@pytest.fixture
def feed():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append(self.path)
            server.agent = self.headers["User-Agent"]
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(calendar(f"SUMMARY:duty-a|{WEEK}").encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_url_is_fetched_sparingly_survives_an_outage_and_is_never_shown(feed, tmp_path, monkeypatch, caplog):
    def start(scheme="http"):
        url = f"{scheme}://user:s3cret@127.0.0.1:{feed.server_port}/private/s3cret/feed?key=s3cret"
        return RotaKeeper(RotaSettings(url=url, people=PEOPLE), None, ZoneInfo("UTC"), tmp_path)

    def error_at(minutes):
        monkeypatch.setattr(sources, "time", SimpleNamespace(monotonic=lambda: minutes * 60))
        keeper.refresh()
        assert keeper.on_duty(utc("10-20 12:00")).handle == "U1"
        return keeper.error

    keeper = start()
    assert [error_at(0), error_at(4), feed.asked] == [None, None, ["/private/s3cret/feed?key=s3cret"]]
    feed.status = 404
    assert error_at(5) is None
    assert "the rota at 127.0.0.1 cannot be read: HTTP 404" in error_at(15)
    keeper = start("webcal")
    assert "https://127.0.0.1" in error_at(16)
    assert "s3cret" not in caplog.text


def test_a_500_names_outlooks_refusal_of_programs_that_are_no_browser(feed, tmp_path):
    feed.status = 500
    keeper = RotaKeeper(RotaSettings(url=f"http://127.0.0.1:{feed.server_port}/a.ics"), None, ZoneInfo("UTC"), tmp_path)
    keeper.refresh()
    assert re.fullmatch(r"airflow-oncall/[\d.]+", feed.agent)
    assert re.search("HTTP 500; .*User-Agent, as Outlook.*rota.file", keeper.error)


def test_a_pasted_no_break_space_makes_no_second_person(keep):
    keeper = keep("from,who,handle\n2026-10-19,Duty A,U9\n2026-10-26,Duty\u00a0A,U9")
    assert keeper.rota.people() == {("Duty A", "U9")}
