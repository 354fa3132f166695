"""Converts grafanalib 0.7.1's JSON, which is written for Grafana 6 to 9, into JSON for Grafana 11 and later."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from grafanalib import core

from dashboards.kit.colours import PLAIN

Json = dict[str, Any]
Panel = Any
"""A grafanalib panel; the library has no type hints."""

# grafanalib declares schema version 12, which makes Grafana run migrations that overwrite modern options.
_SCHEMA_VERSION = 39
_DASHBOARD_KEYS = (
    "uid title description tags editable graphTooltip refresh schemaVersion time timezone"
    " annotations links templating panels"
)
_ROW_KEYS = "type id title gridPos collapsed panels"
_PANEL_KEYS = "type id title description gridPos interval targets transformations options fieldConfig"
_TARGET_KEYS = "refId expr format legendFormat instant"


class Heading(NamedTuple):
    id: int
    """The panel's id. It must never change, because alert rules and links point at it."""
    title: str
    question: str


class Band(NamedTuple):
    """A strip of panels side by side on a dashboard. Each width is in columns of Grafana's 24-column grid."""

    height: int
    widths: Sequence[int]
    panels: Sequence[Panel]


class Row(NamedTuple):
    id: int
    title: str


def target(ref_id: str, expr: str, *, legend: str = "", table: bool = False, instant: bool = True) -> Any:
    return core.Target(
        refId=ref_id, expr=expr, legendFormat=legend, format="table" if table else "time_series", instant=instant
    )


def panel(kind: Any, heading: Heading, *, options: Json, field: Json, overrides: list[Json], **arguments: Any) -> Panel:
    """Builds a panel of the grafanalib class `kind`.

    `options` and `field` (the field defaults) are written straight into the panel's JSON, because grafanalib often puts
    them where Grafana does not read them.
    """
    # One plain threshold, since only the exporter judges values. Grafana's default is green, then red from 80.
    thresholds = {"mode": "absolute", "steps": [{"color": PLAIN, "value": None}]}
    config = {"defaults": field | {"thresholds": thresholds}, "overrides": overrides}
    return kind(
        id=heading.id,
        title=heading.title,
        description=heading.question,
        extraJson={"options": options, "fieldConfig": config},
        **arguments,
    )


def fixed(colour: str) -> Json:
    return {"mode": "fixed", "fixedColor": colour}


def mappings(results: Mapping[Any, tuple[str, str]]) -> list[Json]:
    """Builds Grafana's value mappings from a mapping of each value to its text and colour."""
    options = {str(value): {"text": text, "color": colour} for value, (text, colour) in results.items()}
    return [{"type": "value", "options": options}]


def for_field(name: str, properties: Json) -> Json:
    return _override("byName", name, properties)


def for_query(ref_id: str, properties: Json) -> Json:
    return _override("byFrameRefID", ref_id, properties)


def _override(matcher: str, subject: str, properties: Json) -> Json:
    return {
        "matcher": {"id": matcher, "options": subject},
        "properties": [{"id": key, "value": value} for key, value in properties.items()],
    }


def dashboard(datasource_uid: str, layout: Iterable[Row | Band], variables: list[Json], **arguments: Any) -> Json:
    datasource = {"type": "prometheus", "uid": datasource_uid}
    variables = [each | {"datasource": datasource} if each["type"] == "query" else each for each in variables]
    stock = core.Dashboard(
        panels=list(_placed(layout)),
        templating=core.Templating(variables),
        schemaVersion=_SCHEMA_VERSION,
        editable=False,
        graphTooltip=core.GRAPH_TOOLTIP_MODE_SHARED_CROSSHAIR,
        tags=["airflow-oncall"],
        time=core.Time("now-24h", "now"),
        timezone="browser",
        **arguments,
    )
    plain = json.loads(json.dumps(stock, default=lambda part: part.to_json_data()))
    board = _only(_DASHBOARD_KEYS, _without_nulls(plain))
    return board | {"panels": [_repaired(stock_panel, datasource) for stock_panel in board["panels"]]}


def _placed(layout: Iterable[Row | Band]) -> Iterator[Panel]:
    y = 0
    for part in layout:
        if isinstance(part, Row):
            # Grafana ignores panels that are nested in an open row, so a row's panels come after it.
            yield core.RowPanel(id=part.id, title=part.title, gridPos=core.GridPos(h=1, w=24, x=0, y=y))
            y += 1
            continue
        x = 0
        for width, member in zip(part.widths, part.panels, strict=True):
            member.gridPos = core.GridPos(h=part.height, w=width, x=x, y=y)
            yield member
            x += width
        y += part.height


def _repaired(stock: Json, datasource: Json) -> Json:
    if stock["type"] == "row":
        return _only(_ROW_KEYS, stock)
    repaired = _only(_PANEL_KEYS, stock) | {"datasource": datasource}
    repaired["targets"] = [
        _only(_TARGET_KEYS, query) | {"range": not query["instant"], "datasource": datasource}
        for query in stock["targets"]
    ]
    # A bar gauge's `fieldOptions` would overwrite its unit, limits and calculation; the others are no longer read.
    for legacy in ("fieldOptions", "showThresholdLabels", "showThresholdMarkers"):
        repaired["options"].pop(legacy, None)
    repaired["fieldConfig"]["defaults"].get("custom", {}).pop("displayMode", None)
    return repaired


def _only(keys: str, stock: Json) -> Json:
    return {key: stock[key] for key in keys.split() if key in stock}


def _without_nulls(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if isinstance(value, dict):
        # The base threshold's value is the one null that Grafana expects.
        return {key: _without_nulls(item) for key, item in value.items() if item is not None or key == "value"}
    return value
