"""Tables: one query gives the rows, their labels and their order, and one more query gives each number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from grafanalib import core

from dashboards.kit.colours import BLUE, PLAIN
from dashboards.kit.grafana import Heading, Json, Panel, fixed, for_field, mappings, panel, target
from dashboards.kit.links import TO_DAG
from dashboards.kit.notices import NO_ANSWER, NOTICE, Guard, Notice
from dashboards.kit.promql import where

ROWS = "rows"
MERGE: Json = {"id": "merge", "options": {}}
_BACKGROUND = {"type": "color-background", "mode": "basic"}


@dataclass(frozen=True)
class Column:
    """Shows a `label` of the rows, or the value of `expr`, whose labels are `key`, or else the rows' own value."""

    title: str
    label: str = ""
    expr: str = ""
    key: str = "dag_id"
    width: int | None = None
    unit: str | None = None
    decimals: int | None = None
    words: Mapping[Any, tuple[str, str]] = field(default_factory=dict)
    """The text and background that stand for a value."""
    colour: str = PLAIN
    """The background of all other values."""
    bar: bool = False
    link: Json | None = None
    blank: str = "–"

    def field_name(self) -> str:
        return self.label or value_of(self.title if self.expr else ROWS)

    def properties(self) -> Json:
        properties = {
            "displayName": self.title,
            "noValue": self.blank,
            "custom.width": self.width,
            "unit": self.unit,
            "decimals": self.decimals,
            "links": self.link and [self.link],
        }
        if self.bar:
            cell = {"type": "gauge", "mode": "basic", "valueDisplayMode": "text"}
            properties |= {"custom.cellOptions": cell, "color": fixed(BLUE), "min": 0, "fieldMinMax": True}
            properties["max"] = 1 if self.unit == "percentunit" else None
        elif self.words:
            blank = {"type": "special", "options": {"match": "null", "result": {"text": self.blank, "color": PLAIN}}}
            properties |= {
                "custom.cellOptions": _BACKGROUND,
                "custom.align": "center",
                "color": fixed(self.colour),
                "mappings": [*mappings(self.words), blank],
            }
        return {key: value for key, value in properties.items() if value is not None}


DAG = Column("DAG", "dag_id", link=TO_DAG)


def seconds(title: str, expr: str = "", key: str = "dag_id", *, bar: bool = False) -> Column:
    return Column(title, expr=expr, key=key, unit="s", decimals=1, bar=bar, width=None if bar else 100)


def value_of(ref_id: str) -> str:
    """Grafana's name for a query's column, given that the panel has several queries."""
    return f"Value #{ref_id}"


def sort_by(ref_id: str, *, descending: bool) -> Json:
    return {"id": "sortBy", "options": {"sort": [{"field": value_of(ref_id), "desc": descending}]}}


def keep(names: Sequence[str]) -> list[Json]:
    """Those fields, in that order."""
    return [
        {"id": "filterFieldsByName", "options": {"include": {"names": list(names)}}},
        {"id": "organize", "options": {"indexByName": {name: index for index, name in enumerate(names)}}},
    ]


def table(
    heading: Heading, rows: str, columns: Sequence[Column], empty: Sequence[Notice], *, source: str = "airflow"
) -> Panel:
    """The row with the highest value comes first. With no rows, a notice takes their place."""
    guard = Guard(source, [rows], empty)
    rows = guard.known(rows)
    targets = [target(ROWS, rows, table=True)]
    # Merging is an outer join, so a column must not bring rows of its own.
    targets += [target(c.title, where(c.expr, rows, c.key), table=True) for c in columns if c.expr]
    targets.append(target(NOTICE, guard.query(), table=True))

    notice = {"displayName": " ", "custom.cellOptions": _BACKGROUND, "mappings": guard.by_text()}
    overrides = [for_field(NOTICE, notice), *(for_field(c.field_name(), c.properties()) for c in columns)]
    names = [NOTICE, *(column.field_name() for column in columns)]
    if any(column.link not in (None, TO_DAG) for column in columns):
        names.append("url")
        overrides.append(for_field("url", {"custom.hidden": True, "noValue": ""}))
    return panel(
        core.Table,
        heading,
        targets=targets,
        transformations=[MERGE, sort_by(ROWS, descending=True), *keep(names)],
        options={"cellHeight": "sm"},
        field={"noValue": NO_ANSWER, "color": fixed(PLAIN), "custom": {"minWidth": 60}},
        overrides=overrides,
    )
