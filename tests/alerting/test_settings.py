"""Routes, hours and windows as people type them."""

from datetime import time

import pytest

from alerting.settings import AlertingSettings
from exporter.errors import ConfigError
from exporter.settings import validate

WINDOW = {"cron": "0 2 * * SUN", "for": "2h"}


@pytest.mark.parametrize(
    ("written", "days", "start", "end"),
    [
        ("Mon–Fri: 9–18", range(5), 9, 18),
        ("mo-fr 9.00 to 18.00", range(5), 9, 18),
        ("9-5PM", range(7), 9, 17),
        ("Fri-Mon 10 pm - 6 am", (4, 5, 6, 0), 22, 6),
        ("22-6", range(7), 22, 6),
        ("09:00-05:00", range(7), 9, 5),
        ("Sat, Sunday", (5, 6), 0, 0),
    ],
)
def test_hours(written, days, start, end):
    assert AlertingSettings(mention=written).mention[1:] == (frozenset(days), time(start), time(end))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"mention": "9-5"}, "may mean the afternoon"),
        ({"mention": "1-5pm"}, "may mean the afternoon"),
        ({"mention": "9-18 Mon"}, "such as 09:00-18:00"),
        ({"mention": "09:00-18:00 CET"}, "such as 09:00-18:00"),
        ({"mention": "T 9-18"}, "such as 09:00-18:00"),
        ({"maintenance": [WINDOW | {"match": {"dag": None}}]}, "maintenance.0.match: dag is empty"),
        ({"maintenance": [WINDOW | {"match": {"Tag": []}}]}, "tag is empty"),
        ({"maintenance": [WINDOW | {"cron": "0 2 30 2 *"}]}, "not a cron expression"),
        ({"routes": [{"match": {"owner": "b", "dag": " "}}]}, "dag is empty"),
        ({"routes": [{"match": {}}]}, "match needs a dag"),
        ({"routes": [{"match": {"owners": "b"}}]}, "did you mean owner"),
        ({"routes": [{"match": {"tag": "a"}}] * 2}, "route tag=a is given twice"),
        ({"routes": [{"match": {"tag": "a"}, "chat": {"channel": "C1"}}]}, "the top level needs one"),
        ({"escalate_after": "15"}, "needs a unit"),
        ({"state_url": "sqlite:///state"}, "must start with postgresql://"),
    ],
)
def test_a_fault_names_its_cause(config, cause):
    with pytest.raises(ConfigError, match=cause):
        validate(AlertingSettings, config, "the test")
