"""What all tables share. A change to any of them needs a migration, and `SCHEMA_VERSION` set to its revision."""

import json
from typing import Any

from sqlalchemy import Dialect, Float, Text, TypeDecorator
from sqlalchemy.orm import DeclarativeBase

SCHEMA_VERSION = "2"
Json = dict[str, Any]


def storable(text: str) -> str:
    """SQLite refuses lone surrogates, which JSON and badly decoded logs can hold, and PostgreSQL refuses NUL too."""
    return text.encode(errors="replace").decode().replace("\0", "")


class _AnyText(TypeDecorator[str]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)


class _JsonText(TypeDecorator[Json]):
    """A value that is garbled comes back empty, so that it costs one row its details and no other row anything."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Json | None, dialect: Dialect) -> str:
        return json.dumps(value or {})

    def process_result_value(self, value: str | None, dialect: Dialect) -> Json:
        try:
            parsed = json.loads(value or "")
        except ValueError:
            return {}
        return parsed if isinstance(parsed, dict) else {}


class Table(DeclarativeBase):
    type_annotation_map = {str: _AnyText, float: Float, Json: _JsonText}  # noqa: RUF012
