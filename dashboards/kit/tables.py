"""Builds Grafana table panels.

One query gives a table's rows, their labels and their order. Each further numeric column has a query of its own.
"""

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
    """A column of a Grafana table panel.

    With `label`, it shows that label of each row. With `expr`, it shows that query's value, joined to the rows on the
    labels in `key`. With neither, it shows the value of the query that gives the rows.
    """

    title: str
    label: str = ""
    expr: str = ""
    key: str = "dag_id"
    width: int | None = None
    unit: str | None = None
    decimals: int | None = None
    words: Mapping[Any, tuple[str, str]] = field(default_factory=dict)
    """For special values, the text and background colour to show instead."""
    colour: str = PLAIN
    """The background colour of the values that are not in `words`."""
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
    """How many rows a table has room for. If there are more, the last row says "and N more" in the column `label`."""

    rows: int
    label: str = _STATE

    def cut(self, rows: str) -> str:
        room = f"({self.rows} + ${MORE_ROWS})"
        left_out = f'count_values("number", (count({rows}) - {room} > 0) + 1)'
        words = "and $1 more"
        note = in_state(left_out, PLAIN, words, "number") if self.label == _STATE else None
        note = note or labelled(left_out, self.label, words, "number")
        # The note gets a huge value so that topk keeps it. The modulo then turns that into 0, which sorts last.
        return f"(topk({room}, {either(f'1 + {rows}', f'{_ABOVE_ALL} * {note}')}) % {_ABOVE_ALL})"


def state_column(title: str, width: int) -> Column:
    return Column(title, _STATE, width=width)


def in_state(rows: str, colour: str, text: str, source: str = "") -> str:
    """Returns PromQL that labels the series of `rows` with the `text` and `colour` to show in a table's state column.

    Both go into one label, because Grafana can colour a cell only by the cell's own value. In `text`, `$1` is the value
    of the label `source`.
    """
    return labelled(rows, _STATE, f"{_COLOUR_NAMES[colour]}: {text}", source)


def seconds(title: str, expr: str = "", key: str = "dag_id", *, bar: bool = False) -> Column:
    return Column(title, expr=expr, key=key, unit="s", decimals=1, bar=bar, width=None if bar else 100)


def value_of(ref_id: str) -> str:
    """Returns the name that Grafana gives a query's value column in a panel with several queries."""
    return f"Value #{ref_id}"


def sort_by(ref_id: str, *, descending: bool) -> Json:
    return {"id": "sortBy", "options": {"sort": [{"field": value_of(ref_id), "desc": descending}]}}


def keep(names: Sequence[str]) -> list[Json]:
    """Returns the transformations that keep only the named fields, in the given order."""
    return [
        {"id": "filterFieldsByName", "options": {"include": {"names": list(names)}}},
        {"id": "organize", "options": {"indexByName": {name: index for index, name in enumerate(names)}}},
    ]


def _drop_extra_rows() -> Json:
    """Returns a Grafana transformation that drops the table rows that only a column's query returned.

    Such rows exist because only the main query is limited with `topk`. Limiting each column's query too would break
    ties differently in each.
    """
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
    """Builds a table panel with a row for each series of the query `rows`, highest value first.

    While `source` cannot be read, the panel shows "unknown" instead of rows. Otherwise, with no rows, it shows the
    first message in `empty` that applies. `fit` limits the number of rows. With `fit`, the values of `rows` must not be
    negative, and cannot be shown as a column.
    """
    guard = Guard(source, [rows], empty)
    targets = [target(ROWS, guard.known(fit.cut(rows) if fit else rows), table=True)]
    # Merging is an outer join, so a column must not bring rows of its own.
    targets += [target(c.title, where(c.expr, guard.known(rows), c.key), table=True) for c in columns if c.expr]
    targets.append(target(NOTICE, guard.query(), table=True))
    if fit:
        # Leave empty cells blank, so that the "and N more" row shows nothing else.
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
            *([_drop_extra_rows()] if fit else []),
            sort_by(ROWS, descending=True),
            *keep(names),
        ],
        options={"cellHeight": "sm"},
        field={"noValue": NO_ANSWER, "color": fixed(PLAIN), "custom": {"minWidth": 60}},
        overrides=overrides,
    )
