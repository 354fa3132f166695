"""The `reports` and `tracebacks` sections of the config."""

import re
from datetime import time
from typing import Annotated

from pydantic import BeforeValidator, DirectoryPath

from exporter.settings import HttpUrl, Section, Zone
from exporter.sources.http import HttpAccess


def _time_of_day(value: object) -> object:
    if isinstance(value, time):
        return value
    match = re.fullmatch(r"(\d{1,2})(?:[:.]([0-5]\d))?", str(value).strip())
    if not match or (int(match[1]), int(match[2] or 0)) > (24, 0):
        raise ValueError(f"{value!r} is not a time of day from 00:00 to 24:00")
    return time(int(match[1]) % 24, int(match[2] or 0))


TimeOfDay = Annotated[time, BeforeValidator(_time_of_day)]


class ReportSettings(Section):
    triggered_only: bool = False
    """Leaves the timing to the check DAGs."""
    freshness_from: TimeOfDay = time(8)
    freshness_until: TimeOfDay = time(20)
    timezone: Zone | None = None
    """Of those hours, if it is not the config's."""


class TracebackSettings(HttpAccess):
    """Where task logs are read, for failures whose callback sent no traceback."""

    log_dir: DirectoryPath | None = None
    api_url: HttpUrl | None = None
