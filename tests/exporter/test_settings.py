from datetime import time

import pytest

from exporter.settings import parse_time_of_day


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        (time(9), [9, "9", "09", " 9:00 ", "09:00:00", "9.00", "9am", "9 AM", "0900", "9h", time(9)]),
        (time(21, 30), ["21:30", "21.30", "9:30 pm", "9.30PM", "21h30"]),
        (time(0), ["0", "00:00", "24", "24:00", "24.00", "12 am"]),
    ],
)
def test_times_of_day_as_people_type_them(expected, spellings):
    assert [parse_time_of_day(each) for each in spellings] == [expected] * len(spellings)


@pytest.mark.parametrize("written", ["", "25", "24:01", "9:60", "noon", "9:00 CST", "9:00Z", "9:00-18:00", "Monday"])
def test_what_is_no_time_of_day_is_refused(written):
    with pytest.raises(ValueError, match="is not a time of day"):
        parse_time_of_day(written)
