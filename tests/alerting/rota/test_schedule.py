import math
from datetime import datetime
from itertools import groupby, pairwise
from zoneinfo import ZoneInfo

import pytest

from alerting.rota.schedule import Rota
from exporter.errors import ConfigError

CHICAGO = 'timezone: America/Chicago\nrotation: {from: "2026-10-19 09:00", every: 1w, who: [a, b, c]}\n'


def rota(text):
    return Rota(text, "rota.yaml", ZoneInfo("UTC"))


def utc(text):
    return datetime.fromisoformat(f"{text}Z").timestamp()


def names(text, *moments):
    return [person and person.name for person in (rota(text).on_duty(utc(moment)) for moment in moments)]


def test_the_handover_follows_the_wall_clock_when_summer_time_ends():
    assert names(CHICAGO, "2026-11-02T14:30", "2026-11-02T15:00") == ["b", "c"]


def test_exactly_one_person_is_on_duty_at_every_minute_of_that_week():
    schedule, start = rota(CHICAGO), utc("2026-10-26T14:00")
    minutes = (schedule.on_duty(start + 60 * minute).name for minute in range(-1, 169 * 60 + 1))
    assert [(name, len(list(run))) for name, run in groupby(minutes)] == [("a", 1), ("b", 169 * 60), ("c", 1)]


@pytest.mark.parametrize(
    ("start", "every", "since", "hours"),
    [
        ("2026-03-01 02:30", "1d", "2026-03-07T08:30", [24, 23, 24]),
        ("2026-10-01 01:30", "daily", "2026-10-31T06:30", [24, 25, 24]),
        ("2026-03-01 08:00", "12h", "2026-03-07T14:00", [12, 11, 12]),
        ("2026-10-31 00:00", "1h", "2026-11-01T05:00", [1, 2, 1]),
        ("2026-03-07 00:00", "1h", "2026-03-08T06:00", [1, 1, 1]),
    ],
)
def test_a_handover_in_an_hour_that_is_skipped_or_repeated_happens_once(start, every, since, hours):
    schedule = rota(f"timezone: America/Chicago\nrotation: {{from: {start}, every: {every}, who: [a, b, c]}}")
    duties = schedule.duties(utc(since), utc(since) + sum(hours) * 3600)
    assert [(duty.end - duty.start) / 3600 for duty in duties] == hours


def test_an_override_beats_a_shift_which_beats_the_rotation_which_beats_the_fallback():
    text = """
        handover: 09:00
        fallback: lead
        rotation: {from: 2026-01-05, who: [a, b]}
        shifts: [{from: 2026-01-06, to: 2026-01-08, who: shift}]
        overrides:
          - {from: 2026-01-07, to: 2026-01-07, who: first}
          - {from: 2026-01-07 12:00, to: 2026-01-07 13:00, who: second}
    """
    duties = rota(text).duties(utc("2026-01-01T00:00"), utc("2026-01-13T00:00"))
    ends = ["05T09", "06T09", "07T09", "07T12", "07T13", "08T09", "09T09", "12T09", "19T09"]
    assert [duty.person.name for duty in duties] == [
        "lead",
        "a",
        "shift",
        "first",
        "second",
        "first",
        "shift",
        "a",
        "b",
    ]
    assert [duty.end for duty in duties] == [utc(f"2026-01-{end}:00") for end in ends]
    assert all(one.end == following.start for one, following in pairwise(duties))


def test_a_shift_without_an_end_lasts_until_the_next_in_whatever_order_they_are_written():
    text = "timezone: Europe/Amsterdam\nshifts: [{from: 2026-12-28, who: b}, {from: 2026-12-21, who: a}]"
    assert names(text, "2026-12-20T22:59", "2026-12-27T22:59", "2026-12-27T23:00") == [None, "a", "b"]
    assert rota(text).duties(utc("2027-01-01T00:00"), utc("2027-02-01T00:00"))[-1].end == math.inf


def test_a_date_that_starts_with_its_year_is_never_ambiguous():
    assert names("shifts: [{from: Sat 2027-01-02 09:00, who: a}]", "2027-01-02T08:59", "2027-01-02T09:00") == [
        None,
        "a",
    ]


def test_a_shift_without_an_end_gives_way_to_a_later_rotation():
    text = "shifts: [{from: 2026-01-01, who: old}]\nrotation: {from: 2030-01-01, who: [new]}"
    assert names(text, "2029-12-31T23:59", "2030-01-01T00:00") == ["old", "new"]


@pytest.mark.parametrize("to", ["2026-01-11", "2026-01-12"])
def test_to_may_be_the_last_day_or_the_first_of_the_next_shift(to):
    text = f"shifts: [{{from: 2026-01-05, to: {to}, who: a}}, {{from: 2026-01-12, to: 2026-01-18, who: b}}]"
    assert names(text, "2026-01-11T23:59", "2026-01-12T00:00", "2026-01-19T00:00") == ["a", "b", None]


def test_people_turns_names_into_handles_in_any_letter_case_and_keeps_numbers_as_written():
    schedule = rota("people: {Duty-A: 007}\nrotation: {from: 2026-01-05, who: 'duty-a, U2'}")
    assert schedule.people() == {("Duty-A", "007"), ("U2", "U2")}


@pytest.mark.parametrize(
    "written",
    [
        *("2026-12-28", "'2026-12-28'", "2026/12/28", "2026.12.28", "20261228", "28.12.2026", "12/28/2026"),
        *("28 Dec 2026", "December 28, 2026", "Mon 28th december 2026", "28-DEC-2026"),
        *("2026-12-28 9:00", "2026-12-28t09:00:00", "28.12.2026 9 am", "2026-12-28T08:00Z", "2026-12-28 03:00-05:00"),
    ],
)
def test_dates_as_people_write_them(written):
    text = f"timezone: europe/berlin\nhandover: 9:00\nshifts:\n  - from: {written}\n    who: a"
    assert names(text, "2026-12-28T07:59", "2026-12-28T08:00") == [None, "a"]


@pytest.mark.parametrize("written", ["09:00", "9:00", "'9:00'", "09:00:00", "9am", "9:00 AM", "9.00", "0900", "9h"])
def test_handovers_as_people_write_them(written):
    text = f"handover: {written}\nshifts: [{{from: 2026-01-02, who: a}}]"
    assert names(text, "2026-01-02T08:59", "2026-01-02T09:00") == [None, "a"]


@pytest.mark.parametrize(
    "written",
    [
        "28/12/26",
        "Dec 28",
        "Dec 2026",
        "2026",
        "Monday",
        "2026-13-01",
        "2026-02-30",
        "46384",
        "9999-12-31",
        "2026-W53-1",
    ],
)
def test_what_is_not_a_whole_date_is_refused(written):
    with pytest.raises(ConfigError, match=f"rota.yaml: shifts.0.from: '{written}' is not a date"):
        rota(f"shifts: [{{from: {written}, who: a}}]")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("shifts: [{from: 01/02/2027, who: a}]", "'01/02/2027' could be 2027-01-02 or 2027-02-01"),
        ("shifts: [{from: 2027-01-02 09:00 CST, who: a}]", "is not a date"),
        ("shifts: [{from: 2027-01-02 09:00 UTC+2, who: a}]", "is not a date"),
        ("shifts: [{from: 2027-01-02 9.30, who: a}]", "is not a date"),
        ("shifts: [{from: 2027-01-02}]", "shifts.0.who: is missing"),
        ("shifts: [{from: 2027-01-02, to: 2027-01-01, who: a}]", "`to` must be after `from`"),
        ("shifts: [{from: 2027-01-02, who: a}, {from: 2027-01-02, who: b}]", "2027-01-02 00:00: two shifts begin"),
        (CHICAGO + "shifts: [{from: 2027-01-02, who: a}]", "needs a `to`"),
        ("overrides: [{from: 2027-01-02, who: a}]", "overrides.0.to: is missing"),
        ("rotation: {from: 2027-01-02, every: 7, who: [a]}", "needs a unit"),
        ("rotation: {from: 2027-01-02, every: 1 month, who: [a]}", "months differ"),
        ("rotation: {from: 2027-01-02, every: 1m, who: [a]}", "at least 1h"),
        ("rotation: {from: 2027-01-02, who: []}", "rotation.who"),
        ("fallback: a\nhandover: 25:00", "'25:00' is not a time of day"),
        ("fallback: a\ntimezone: Mars/Olympus", "not a time zone"),
        ("fallback: a\npeople: {a: U1, A: U2}", "differ only in letter case"),
        ("fallback: @duty:example.org", "line 1: .* in quotes"),
        ("people:\n\ta: U1\n    b: U2", "both tabs and spaces"),
        ("shift: []", "did you mean shifts"),
        ("", "names nobody"),
        ("just words", "must hold keys"),
    ],
)
def test_a_rota_that_is_wrong_or_ambiguous_is_refused_by_name(text, cause):
    with pytest.raises(ConfigError, match=cause):
        rota(text)
