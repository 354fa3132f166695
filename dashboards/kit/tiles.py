"""Builds Grafana stat panels (tiles).

A tile has one query for each background colour. The query has data only while the tile should have that colour.
"""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from grafanalib import core

from dashboards.kit.colours import CALM, UNKNOWN
from dashboards.kit.grafana import Heading, Json, Panel, fixed, for_query, panel, target
from dashboards.kit.notices import NO_ANSWER, NOTICE, Guard, Notice

TEXT = "text"
"""The label that a text tile shows."""


def number_tile(
    heading: Heading,
    by_colour: Mapping[str, str],
    *,
    source: str = "airflow",
    empty: Sequence[Notice] = (),
    unit: str = "none",
    decimals: int | None = 0,
    caption: str = "",
) -> Panel:
    """Builds a stat panel that shows a number.

    `by_colour` has a query for each background colour. With a `caption` such as `{{project}}`, each series gets a cell
    of its own, lowest first.
    """
    guard = Guard(source, list(by_colour.values()), empty)
    # Green cells all have the same value, so sorting would shuffle them at each refresh.
    queries = {
        colour: guard.known(expr) if colour == CALM else f"sort({guard.known(expr)})"
        for colour, expr in by_colour.items()
    }
    return _tile(
        heading,
        queries,
        [target(NOTICE, guard.query(), legend=" ")],
        [for_query(NOTICE, {"mappings": guard.by_number()})],
        caption=caption,
        field={"unit": unit, "decimals": decimals},
    )


def count_tile(heading: Heading, count: str, colour: str, source: str = "airflow") -> Panel:
    """Builds a tile that shows a count: green at 0, in `colour` above 0, and "unknown" while `source` is down."""
    return number_tile(heading, {colour: f"({count} > 0)", CALM: f"({count} == 0)"}, source=source)


def text_tile(heading: Heading, by_colour: Mapping[str, str], *, source: str, empty: Sequence[Notice] = ()) -> Panel:
    guard = Guard(source, list(by_colour.values()), empty)
    queries = {colour: guard.known(expr) for colour, expr in by_colour.items()}
    notice = target(NOTICE, guard.query(TEXT), table=True)
    return _tile(heading, queries, [notice], [for_query(NOTICE, {"mappings": guard.by_text()})], text=True)


def exporter_tile(heading: Heading, by_colour: Mapping[str, str], no_answer: Notice) -> Panel:
    """Builds a stat panel that shows a text, and does not change to "unknown" when Airflow cannot be read.

    `by_colour` has a query for each background colour. If none has data, the panel shows `no_answer`.
    """
    field = {"noValue": no_answer.text, "color": fixed(no_answer.colour)}
    return _tile(heading, by_colour, [], [], text=True, field=field)


def _tile(
    heading: Heading,
    by_colour: Mapping[str, str],
    notices: list[object],
    overrides: list[Json],
    *,
    text: bool = False,
    caption: str = "",
    field: Json | None = None,
) -> Panel:
    names = dict(zip(ascii_uppercase, by_colour, strict=False))
    return panel(
        core.Stat,
        heading,
        targets=[target(name, by_colour[colour], legend=caption, table=text) for name, colour in names.items()]
        + notices,
        reduceCalc="lastNotNull",
        graphMode="none",
        colorMode="background_solid",
        alignment="center",
        orientation="horizontal" if text else "auto",
        textMode="value_and_name" if caption else "value",
        fields=f"/^{TEXT}$/" if text else "",
        options={"reduceOptions": {"values": text}, "wideLayout": False, "text": {"titleSize": 12}},
        field={"noValue": NO_ANSWER, "color": fixed(UNKNOWN), "unit": "string"} | (field or {}),
        overrides=[for_query(name, {"color": fixed(colour)}) for name, colour in names.items()] + overrides,
    )
