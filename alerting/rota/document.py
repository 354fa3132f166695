"""Parses a rota in YAML or JSON, and defines the keys that the config can add to a rota of any format."""

import unicodedata
from datetime import date, datetime, time
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, field_validator, model_validator

from alerting.rota.dates import parse_date_or_time
from exporter.errors import ConfigError
from exporter.settings import DAY, HOUR, Duration, Section, TimeOfDay, Zone, validate
from exporter.yaml_text import parse_yaml

_PERIODS = {"day": "1d", "daily": "1d", "week": "7d", "weekly": "7d"}


def _period(written: object) -> object:
    text = str(written).strip().lower()
    if "mo" in text:
        raise ValueError("months differ in length; give days or weeks, or list the months as shifts")
    return _PERIODS.get(text, text)


def _without_empty_rows(rows: object) -> object:
    """Returns a list without its empty entries, such as a shift with no values. Anything else is returned as is."""
    if not isinstance(rows, list):
        return rows
    return [row for row in rows if (any(row.values()) if isinstance(row, dict) else row)]


def _names(written: object) -> object:
    return _without_empty_rows([name.strip() for name in written.split(",")] if isinstance(written, str) else written)


def _plainly_spaced(name: str) -> str:
    return " ".join(name.replace("\0", "").split())


DateOrTime = Annotated[date | datetime, PlainValidator(parse_date_or_time)]
Name = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_plainly_spaced)]


class Person(NamedTuple):
    name: str
    handle: str


class Shift(Section):
    start: DateOrTime = Field(alias="from")
    to: DateOrTime | None = None
    who: Name


class Override(Shift):
    to: DateOrTime


class Rotation(Section):
    start: DateOrTime = Field(alias="from")
    every: Annotated[Duration, BeforeValidator(_period)] = 7 * DAY
    who: Annotated[list[Name], BeforeValidator(_names), Field(min_length=1)]

    @model_validator(mode="after")
    def _long_enough(self) -> Self:
        if self.every < HOUR:
            raise ValueError("every must be at least 1h")
        return self


def fold_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


class RotaOptions(Section):
    """The keys of a rota that can also be set in the config, because a calendar or a spreadsheet cannot hold them."""

    timezone: Zone | None = None
    """The time zone of the rota's dates and times that name none. A calendar's own time zone is the default."""
    handover: TimeOfDay = time(0)
    """The time of day at which shifts change, where the rota gives only a date."""
    people: dict[Name, Name] = Field(default_factory=dict)
    """Maps the names or e-mail addresses in the rota to chat handles."""
    fallback: Name | Literal[""] = ""
    """Who is on duty when nobody else is."""
    backup: Name | Literal[""] = ""
    """Who is paged when nobody acknowledges a page: a person, or `next` for whoever has the next turn."""

    @field_validator("people")
    @classmethod
    def _each_once(cls, people: dict[str, str]) -> dict[str, str]:
        if len(set(map(fold_name, people))) < len(people):
            raise ValueError("people has two names that differ only in letter case")
        return people


class RotaDocument(RotaOptions):
    rotation: Rotation | None = None
    shifts: Annotated[list[Shift], BeforeValidator(_without_empty_rows)] = Field(default_factory=list)
    overrides: Annotated[list[Override], BeforeValidator(_without_empty_rows)] = Field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.rotation or self.shifts or self.overrides or self.fallback)

    def completed_by(self, options: RotaOptions) -> Self:
        """Returns the rota with its missing keys filled in from the config's `options`."""
        left_out = {key: getattr(options, key) for key in RotaOptions.model_fields.keys() - self.model_fields_set}
        return self.model_copy(update=left_out | {"people": options.people | self.people})


def read_document(text: str, origin: str) -> RotaDocument:
    # JSON may be indented with tabs, and YAML may not. Pasted text brings no-break spaces and two ways to write ë.
    tidy = unicodedata.normalize("NFKC", text).expandtabs(2)
    try:
        given = parse_yaml(tidy, origin)
    except ConfigError as error:
        if "character '@'" in str(error):
            raise ConfigError(f"{error}; put a handle that starts with @ in quotes") from None
        if "\t" in text:
            raise ConfigError(f"{error}; check that it does not indent with both tabs and spaces") from None
        raise
    return validate(RotaDocument, given or {}, origin)
