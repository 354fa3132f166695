"""Which events of a calendar are shifts. The files in calendars/ are made up, in the shape of real exports."""

from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from alerting.rota import schedule
from alerting.rota.document import RotaOptions
from alerting.rota.schedule import Rota
from exporter.errors import ConfigError
from exporter.settings import DAY, UTC

NOW = datetime.fromisoformat("2026-12-31T17:00Z").timestamp()
PEOPLE = {"Duty A": "U1", "Duty B": "U2", "duty-a@example.org": "U1", "duty-b@example.org": "U2"}
WEEK = "DTSTART:20261228T090000Z|DTEND:20270104T090000Z"
NEXT_WEEK = "DTSTART:20270104T090000Z|DTEND:20270111T090000Z"
TODAY = "DTSTART:20261231T000000Z|DTEND:20270101T000000Z"
GUEST_A, GUEST_B = (f"ATTENDEE:mailto:duty-{letter}@example.org" for letter in "ab")
NO_SHIFTS = [
    *("On-call handover", "Jury duty", "Duty B off duty", "Retro", "Duty B not on call", "Duty B: Urlaub"),
    *("🌴 Duty B", "Canceled: Duty B on call", "Abgesagt: On call: Duty B", "Handover Duty A → Duty B"),
    *(f"{title}|{GUEST_B}" for title in ("Vacation", "Duty B: out of office", "On-call training", "Not on call")),
    "Duty B|X-MICROSOFT-CDO-BUSYSTATUS:OOF",
]


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(schedule, "time", SimpleNamespace(time=lambda: NOW))


def rota(*events, **options):
    """An event is its title and its other lines, separated by `|`."""
    bodies = "".join(f"BEGIN:VEVENT|UID:{number}|SUMMARY:{each}|END:VEVENT|" for number, each in enumerate(events))
    return Rota(f"BEGIN:VCALENDAR|{bodies}END:VCALENDAR".replace("|", "\r\n"), "rota.ics", UTC, RotaOptions(**options))


def left_out(calendar):
    return [each.title for each in calendar.left_out(NOW, NOW + 14 * DAY)]


@pytest.mark.parametrize(
    ("file", "name", "handle"),
    [
        ("google-guest", "duty-a@example.org", "U1"),
        ("google-handover-meeting", "Duty A", "U1"),
        ("google-meeting-with-one-guest", "Duty A", "U1"),
        ("grafana-irm-rotation-title", "duty-a@example.org", "U1"),
        ("grafana-layers", "duty-b@example.org", "U2"),
        ("grafana-oncall", "duty-a", "U1"),
        ("opsgenie", "Duty A", "U1"),
        ("outlook-cancelled", "Duty A", "U1"),
        ("outlook-customized-zone", "Duty A", "U1"),
        ("outlook-tzone-utc", "Duty A", "U1"),
        ("outlook-windows-zone", "Duty A", "U1"),
        ("pagerduty", "Duty A", "U1"),
    ],
)
def test_each_programs_export_with_and_without_a_list_of_people(file, name, handle):
    text = (Path(__file__).parent / f"calendars/{file}.ics").read_text()
    assert Rota(text, file, UTC).on_duty(NOW).name == name
    assert Rota(text, file, UTC, RotaOptions(people=PEOPLE)).on_duty(NOW).handle == handle


@pytest.mark.parametrize("event", NO_SHIFTS)
@pytest.mark.parametrize("people", [PEOPLE, {}], ids=["people", "no people"])
@pytest.mark.parametrize("shift", ["On call: Duty A", "Duty A", "Duty A on duty"])
def test_a_meeting_or_an_absence_does_not_interrupt_a_shift(shift, people, event):
    calendar = rota(f"{shift}|{WEEK}", f"{event}|{TODAY}", people=people)
    assert calendar.on_duty(NOW).name == "Duty A"
    assert left_out(calendar) == [event.partition("|")[0]]


@pytest.mark.parametrize("event", ["Jury duty", "Duty B off duty", "Canceled: Duty B on call", f"Vacation|{GUEST_B}"])
def test_nor_does_it_fill_a_gap(event):
    calendar = rota(f"On call: Duty A|{NEXT_WEEK}", f"{event}|{WEEK}", people=PEOPLE, fallback="lead")
    assert calendar.on_duty(NOW).name == "lead"


@pytest.mark.parametrize(
    "event",
    [
        *("Duty B", "duty b (on call)", "On-call Duty B", "[On call] Duty B", "Duty B duty", "Duty: Duty B", "U2"),
        *("Duty B is on call", "\u200eDuty B\0", "duty-b@example.org", f"On call|{GUEST_B}", f"Duty B|{GUEST_A}"),
    ],
)
def test_a_stand_in_takes_over(event):
    assert rota(f"On call: Duty A|{WEEK}", f"{event}|{TODAY}", people=PEOPLE).on_duty(NOW).handle == "U2"


@pytest.mark.parametrize("title", ["{name}", "On call: {name}", "{name} on duty", "On-call {name}"])
def test_without_a_list_of_people_whoever_has_a_turn_can_stand_in(title):
    first, second = (title.format(name=name) for name in ("duty-a", "duty-b"))
    calendar = rota(f"{first}|{WEEK}", f"{second}|{NEXT_WEEK}", f"{second}|{TODAY}")
    assert [calendar.on_duty(NOW + days * DAY).name for days in (0, 1, 7)] == ["duty-b", "duty-a", "duty-b"]


@pytest.mark.parametrize(
    "event", ["Primary: Duty {0}", "📟 Duty {0}", "Data on-call|{1}", "Support rota|{1}", "On call: Primary|{1}"]
)
def test_the_calendars_usual_wording_is_a_shift_and_no_other_is(event):
    a, b = event.format("A", GUEST_A), event.format("B", GUEST_B)
    events = f"{a}|{WEEK}", f"{b}|{NEXT_WEEK}"
    assert rota(*events, f"{b}|{TODAY}", people=PEOPLE).on_duty(NOW).handle == "U2"
    assert rota(*events, f"Canceled: {b}|{TODAY}", people=PEOPLE).on_duty(NOW).handle == "U1"


def test_an_unlisted_name_has_its_own_turn_but_displaces_no_known_person():
    calendar = rota(f"Duty A|{WEEK}", f"On call: duty-c|{NEXT_WEEK}", f"On call: handover|{TODAY}", people=PEOPLE)
    assert [calendar.on_duty(NOW + days * DAY).handle for days in (0, 7)] == ["U1", "duty-c"]
    assert left_out(calendar) == ["On call: handover"]


@pytest.mark.parametrize(
    ("shift", "people"), [("Duty A", PEOPLE), ("On call: Duty A", PEOPLE), ("On call: Duty A", {})]
)
def test_one_word_in_a_gap_is_nobody(shift, people):
    calendar = rota(f"{shift}|{NEXT_WEEK}", f"Holiday|{TODAY}", people=people, fallback="lead")
    assert calendar.on_duty(NOW).name == "lead"
    assert left_out(calendar) == ["Holiday"]


@pytest.mark.parametrize("options", [{}, {"people": PEOPLE}, {"backup": "lead"}])
def test_a_calendar_of_bare_handles_needs_no_list(options):
    assert rota(f"duty-c|{WEEK}", f"lead|{NEXT_WEEK}", **options).on_duty(NOW).handle == "duty-c"


def test_without_a_list_of_people_a_labelled_meeting_is_nobody():
    hour = "DTSTART:20261231T163000Z|DTEND:20261231T173000Z"
    week = f"On call: Duty A|{WEEK}"
    assert rota(week, f"On call: handover|{hour}").on_duty(NOW).name == "Duty A"
    assert rota(week, f"On call: Duty B|{hour}", f"On call: Duty B|{NEXT_WEEK}").on_duty(NOW).name == "Duty B"
    assert rota(week, f"On Call - Duty B - Data|{hour}").on_duty(NOW).name == "Duty B"
    assert rota(f"On call: Duty A|{NEXT_WEEK}", f"On call: Duty B|{hour}").on_duty(NOW).name == "Duty B"


def test_a_calendar_without_any_shift_is_a_broken_rota():
    with pytest.raises(ConfigError, match="'On call' was left out: it names no known person"):
        rota(f"On call|{WEEK}")
    with pytest.raises(ConfigError, match=r"no event reads as a shift\. 'Team lunch' was left out"):
        rota(f"Team lunch|{TODAY}", people=PEOPLE)


@pytest.mark.parametrize(
    "lines",
    [
        "DTSTART;TZID=Nowhere:{year}0426T140000|DTEND;TZID=Nowhere:{year}0426T150000",
        "DTSTART:{year}0426T140000Z|DTEND:soon",
        "DTSTART:{year}0426T140000Z|RRULE:FREQ=MINUTELY;UNTIL={year}0427T000000Z",
    ],
)
def test_an_unreadable_event_breaks_the_rota_only_if_it_could_be_a_coming_shift(lines):
    def beside_a_shift(title, year):
        return rota(f"On call: Duty A|{WEEK}", f"{title}|{lines.format(year=year)}", people=PEOPLE)

    assert beside_a_shift("On call: Duty B", 2024).unreadable_events(NOW) == []
    [fault] = beside_a_shift("Retro", 2027).unreadable_events(NOW)
    assert fault.startswith("the event 'Retro'")
    with pytest.raises(ConfigError, match="the event 'On call: Duty B'"):
        beside_a_shift("On call: Duty B", 2027)


@pytest.mark.parametrize("rule", ["YEARLY;BYMONTH=12;BYMONTHDAY=31", "YEARLY;BYYEARDAY=-1", "MONTHLY;BYMONTHDAY=31"])
def test_a_yearly_or_monthly_rule_is_not_counted_as_daily(rule):
    """Apple's calendar starts a birthday of unknown year in 1604: 154,000 days ago."""
    calendar = rota(f"Duty A|{WEEK}", f"Duty B|DTSTART;VALUE=DATE:16041231|RRULE:FREQ={rule}", people=PEOPLE)
    assert [calendar.on_duty(NOW + days * DAY).handle for days in (0, 1)] == ["U2", "U1"]
