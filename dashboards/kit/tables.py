"""Tables: one query gives the rows, their labels and their order, and one more query gives each number."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from grafanalib import core

from dashboards.kit.colours import ALARM, BLUE, NEUTRAL, PLAIN, UNKNOWN, WARNING
from dashboards.kit.grafana import Heading, Json, Panel, fixed, for_field, mappings, panel, target
from dashboards.kit.links import TO_DAG
from dashboards.kit.notices import NO_ANSWER, NOTICE, Guard, Notice
from dashboards.kit.promql import either, labelled, where
from dashboards.kit.variables import MORE_ROWS

ROWS = "rows"
MERGE: Json = {"id": "merge", "options": {}}
_BACKGROUND = {"type": "color-background", "mode": "basic"}
_STATE = "state"
_COLOUR_NAMES = {ALARM: "red", WARNING: "amber", NEUTRAL: "grey", UNKNOWN: "purple", PLAIN: "plain"}
_ABOVE_ALL = 1e13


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
        elif self.label == _STATE:
            by_prefix = [
                {"type": "regex", "options": {"pattern": f"^{name}: (.*)$", "result": {"text": "$1", "color": colour}}}
                for colour, name in _COLOUR_NAMES.items()
            ]
            properties |= {"custom.cellOptions": _BACKGROUND, "custom.align": "center", "mappings": by_prefix}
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


class Fit(NamedTuple):
    """How many rows a table has room for. If there are more, the last of them says how many, in `label`."""

    rows: int
    label: str = _STATE

    def cut(self, rows: str) -> str:
        room = f"({self.rows} + ${MORE_ROWS})"
        left_out = f'count_values("number", (count({rows}) - {room} > 0) + 1)'
        words = "and $1 more"
        note = in_state(left_out, PLAIN, words, "number") if self.label == _STATE else None
        note = note or labelled(left_out, self.label, words, "number")
        # The note outranks every row to get its place, and the remainder then makes it 0, which sorts last.
        return f"(topk({room}, {either(f'1 + {rows}', f'{_ABOVE_ALL} * {note}')}) % {_ABOVE_ALL})"


def state_column(title: str, width: int) -> Column:
    return Column(title, _STATE, width=width)


def in_state(rows: str, colour: str, text: str, source: str = "") -> str:
    """Rows for a `state_column`. Grafana colours a cell by its own value, so that holds the colour too."""
    return labelled(rows, _STATE, f"{_COLOUR_NAMES[colour]}: {text}", source)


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


def _only_rows_and_notice() -> Json:
    """Rows that tie are picked anew by each query, so the columns have values for those that do not fit too."""
    present = [{"fieldName": name, "config": {"id": "isNotNull", "options": {}}} for name in (value_of(ROWS), NOTICE)]
    return {"id": "filterByValue", "options": {"type": "include", "match": "any", "filters": present}}


def table(
    heading: Heading,
    rows: str,
    columns: Sequence[Column],
    empty: Sequence[Notice],
    *,
    source: str | None = "airflow",
    fit: Fit | None = None,
) -> Panel:
    """The row with the highest value comes first. With no rows, a notice takes their place.

    With `fit`, that value must not be negative, and is no column.
    """
    guard = Guard(source, [rows], empty)
    targets = [target(ROWS, guard.known(fit.cut(rows) if fit else rows), table=True)]
    # Merging is an outer join, so a column must not bring rows of its own.
    targets += [target(c.title, where(c.expr, guard.known(rows), c.key), table=True) for c in columns if c.expr]
    targets.append(target(NOTICE, guard.query(), table=True))
    if fit:
        # Nothing but the note stands in its row.
        columns = [replace(column, blank=" ") for column in columns]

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
        transformations=[
            MERGE,
            *([_only_rows_and_notice()] if fit else []),
            sort_by(ROWS, descending=True),
            *keep(names),
        ],
        options={"cellHeight": "sm"},
        field={"noValue": NO_ANSWER, "color": fixed(PLAIN), "custom": {"minWidth": 60}},
        overrides=overrides,
    )
