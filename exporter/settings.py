"""The base of every section of a config or rota file: unknown keys are refused, and values are parsed leniently."""

import difflib
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

import pytimeparse2
from dateutil import parser
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    SecretStr,
    ValidationError,
    model_validator,
)

from exporter.errors import ConfigError
from exporter.words import did_you_mean

MINUTE = 60.0
HOUR = 60 * MINUTE
DAY = 24 * HOUR
UTC = ZoneInfo("UTC")


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    text = value.strip().lower()
    if text != "0" and not any(character.isalpha() for character in text):
        raise ValueError(f"{value!r} needs a unit, as in 90s, 15m, 9h or 2d")
    seconds = pytimeparse2.parse(text)
    if not isinstance(seconds, int | float) or not math.isfinite(seconds):
        raise ValueError(f"{value!r} is not a duration such as 90s, 15m, 9h or 2d")
    return seconds


def parse_time_of_day(written: object) -> time:
    """Parses a time of day such as 9, 09:00, 9.30 or 9 pm. 24:00 is midnight."""
    text = re.sub(r"(?<=\d)\.(?=\d)", ":", str(written).strip().upper())
    text = re.sub(r"^(\d\d?)$", r"\1:00", text)
    if text in ("24:00", "24:00:00"):
        return time(0)
    with suppress(ValueError, OverflowError):
        # Parse with two different default hours. If the results differ, the text itself gave no hour.
        defaults = (datetime.combine(date.min, time(hour)) for hour in (0, 1))
        one, other = (parser.parse(f"2000-01-01 {text[:60]}", default=each, tzinfos=_no_zone) for each in defaults)
        if one == other:
            return one.time()
    raise ValueError(f"{str(written)[:40]!r} is not a time of day from 00:00 to 24:00")


def _no_zone(name: str | None, offset: int | None) -> None:
    if name or offset is not None:
        raise ValueError


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


def _zone(value: object) -> object:
    if not isinstance(value, str):
        return value
    name = _zone_names().get(value.strip().lower().replace(" ", "_"))
    if name is None:
        raise ValueError(f"{value!r} is not a time zone such as Europe/Berlin")
    return ZoneInfo(name)


def _http_url(value: str) -> str:
    parts = urlsplit(value)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("must start with http:// or https:// and a host")
    if "@" in value:
        raise ValueError("must not hold a user or password; they have keys of their own")
    return value.rstrip("/")


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _not_empty(secret: SecretStr) -> SecretStr:
    if not (text := secret.get_secret_value().strip()):
        raise ValueError("is empty")
    return SecretStr(text)


Duration = Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=3650 * DAY)]
"""A length of time in seconds. In a file it is written with a unit, such as 90s or 15m."""
Interval = Annotated[Duration, Field(gt=0)]
TimeOfDay = Annotated[time, PlainValidator(parse_time_of_day)]
Zone = Annotated[ZoneInfo, BeforeValidator(_zone)]
HttpUrl = Annotated[str, AfterValidator(_http_url)]
"""An HTTP or HTTPS URL with no final slash. It cannot hold credentials, so it is safe to print."""
Secret = Annotated[SecretStr, AfterValidator(_not_empty)]
"""A setting that is secret. It can also be read from a file: add `_file` to its key, and give the path."""
AnyCase = BeforeValidator(_lower)
"""Lets a `Literal` or an enum be written in any letter case: `Annotated[Literal["a", "b"], AnyCase]`."""


def tidy_key(written: object) -> str:
    return str(written).strip().lower().replace("-", "_")


def _holds_secret(annotation: object) -> bool:
    return annotation is SecretStr or any(map(_holds_secret, get_args(annotation)))


def _read_secret(key: str, path: object) -> str:
    file = Path(str(path))
    try:
        return file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        # The path is not shown, since people paste the secret itself here by mistake.
        where = "" if file.is_absolute() else " (its path is relative to the current folder)"
        raise ValueError(f"{key} cannot be read: {getattr(error, 'strerror', 'not UTF-8 text')}{where}") from None


class Section(BaseModel):
    model_config = ConfigDict(
        defer_build=True,
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
        str_strip_whitespace=True,
        coerce_numbers_to_str=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _tidy_keys(cls, given: object) -> object:
        if not isinstance(given, Mapping):
            return given
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        tidy: dict[str, object] = {}
        for written, value in given.items():
            key = tidy_key(written)
            secret = key.removesuffix("_file")
            if key not in fields and secret in fields and _holds_secret(fields[secret].annotation):
                key, value = secret, None if value is None else _read_secret(key, value)
            if key not in fields:
                hint = did_you_mean(difflib.get_close_matches(key, fields, n=1))
                # Print the key only up to a colon: a forgotten space, as in {token:abc}, puts the secret in it.
                raise ValueError(f"unknown key {str(written).partition(':')[0]!r}{hint}")
            if key in tidy:
                raise ValueError(f"{key} is given twice")
            if value is not None:
                tidy[key] = value
        return tidy


SectionT = TypeVar("SectionT", bound=Section)


def validate(section: type[SectionT], given: Any, origin: str) -> SectionT:
    """Validates `given` as a `section`. Raises a `ConfigError` that names `origin`, the wrong key and the cause."""
    try:
        return section.model_validate(given)
    except ValidationError as error:
        faults = []
        for fault in error.errors(include_input=False):
            cause = {"missing": "is missing or empty", "model_type": "must hold keys with values"}.get(
                fault["type"], fault["msg"].removeprefix("Value error, ")
            )
            faults.append(": ".join(filter(None, [".".join(map(str, fault["loc"])), cause])))
        raise ConfigError(f"{origin}: {'; '.join(faults[:5])}") from None
