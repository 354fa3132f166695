"""Builds Grafana's time series, state timeline, bar gauge and bar chart panels."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import NamedTuple

from grafanalib import core

from dashboards.kit.colours import GREY, UNKNOWN
from dashboards.kit.grafana import Heading, Json, Panel, fixed, for_field, for_query, mappings, panel, target
from dashboards.kit.notices import NO_ANSWER, NOTICE, Guard, Notice
from dashboards.kit.promql import where
from dashboards.kit.tables import MERGE, ROWS, keep, sort_by, value_of

BAR = "bar"
"""The label that names a bar of a bar gauge."""
_NOTICE_LEGEND = "{{" + NOTICE + "}}"
_MINIMUM_STEP = "1m"
MARKS = "marks"
_VERTICAL_LINES: Json = {
    "unit": "bool",
    "max": 1,
    "custom.axisPlacement": "hidden",
    "custom.drawStyle": "bars",
    "custom.fillOpacity": 100,
}


class Series(NamedTuple):
    name: str
    expr: str
    colour: str | None = None
    """The line's colour. With None, Grafana picks a colour for each series."""
    dashed: bool = False


def graph(
    heading: Heading,
    lines: Sequence[Series],
    *,
    unit: str = "none",
    source: str | None = "airflow",
    empty: Sequence[Notice] = (),
    stacked: bool = False,
    marks: Series | None = None,
) -> Panel:
    """Builds a time series panel.

    Periods in which `source` could not be read are shaded, so that a gap is not mistaken for a quiet time. `marks`
    draws a vertical line wherever its query gives 1.
    """
    guard = Guard(source or "airflow", [line.expr for line in lines], empty, live=False)
    targets, overrides = [], []
    for ref_id, line in zip(ascii_uppercase, lines, strict=False):
        targets.append(target(ref_id, guard.known(line.expr) if source else line.expr, legend=line.name, instant=False))
        if line.colour:
            dashes = {"custom.lineStyle": {"fill": "dash", "dash": [8, 6]}}
            overrides.append(for_query(ref_id, {"color": fixed(line.colour)} | (dashes if line.dashed else {})))
    if marks:
        targets.append(target(MARKS, marks.expr, legend=marks.name, instant=False))
        overrides.append(for_query(MARKS, _VERTICAL_LINES | {"color": fixed(marks.colour or GREY)}))
    shade = {
        "color": fixed(GREY),
        "unit": "bool",
        "max": 1,
        "custom.axisPlacement": "hidden",
        "custom.lineWidth": 0,
        "custom.fillOpacity": 25,
        "custom.stacking": {"mode": "none", "group": NOTICE},
    }
    overrides += [for_query(NOTICE, shade), for_field(NO_ANSWER, {"color": fixed(UNKNOWN), "custom.fillOpacity": 60})]
    return panel(
        core.TimeSeries,
        heading,
        targets=[*targets, target(NOTICE, guard.query(), legend=_NOTICE_LEGEND, instant=False)],
        interval=_MINIMUM_STEP,
        unit=unit,
        valueMin=0,
        axisSoftMax=1,
        valueDecimals=0 if unit == "none" else None,
        lineInterpolation="stepAfter",
        lineWidth=0 if stacked else 2,
        fillOpacity=55 if stacked else 0,
        showPoints="never",
        stacking={"mode": "normal" if stacked else "none", "group": "A"},
        tooltipMode="multi",
        options={"legend": {"showLegend": True}},
        field={"noValue": NO_ANSWER},
        overrides=overrides,
    )


def timeline(heading: Heading, lanes: Series, states: Mapping[int, tuple[str, str]], empty: Notice) -> Panel:
    guard = Guard("airflow", [lanes.expr], [empty], live=False)
    return panel(
        core.StateTimeline,
        heading,
        targets=[
            target("A", guard.known(lanes.expr), legend=lanes.name, instant=False),
            target(NOTICE, guard.query(), legend=_NOTICE_LEGEND, instant=False),
        ],
        interval=_MINIMUM_STEP,
        showValue="never",
        fillOpacity=100,
        rowHeight=0.8,
        options={"legend": {"showLegend": True}},
        field={"noValue": NO_ANSWER, "color": fixed(GREY), "mappings": mappings(states)},
        overrides=[for_query(NOTICE, {"mappings": guard.by_number()})],
    )


def bar_gauge(
    heading: Heading, by_colour: Mapping[str, str], empty: Sequence[Notice], *, unit: str, full: int | None = None
) -> Panel:
    """Builds a bar gauge panel with one bar per series. The series' `BAR` label names the bar.

    `by_colour` maps each colour to the query for the bars of that colour. `full` is the value of a full bar.
    """
    guard = Guard("airflow", list(by_colour.values()), empty)
    names = dict(zip(ascii_uppercase, by_colour, strict=False))
    targets = [target(name, f"sort_desc({guard.known(by_colour[colour])})") for name, colour in names.items()]
    overrides = [for_query(name, {"color": fixed(colour)}) for name, colour in names.items()]
    return panel(
        core.BarGauge,
        heading,
        targets=[*targets, target(NOTICE, guard.query(BAR))],
        displayMode="basic",
        options={
            "reduceOptions": {"calcs": ["lastNotNull"], "values": False, "fields": ""},
            "valueMode": "text",
            "namePlacement": "top",
            "showUnfilled": True,
            "sizing": "manual",
            "minVizHeight": 16,
            "maxVizHeight": 90,
            "text": {"titleSize": 15, "valueSize": 20},
        },
        # Without a display name, Grafana leaves a lone bar nameless.
        field={
            "displayName": "${__field.labels." + BAR + "}",
            "noValue": NO_ANSWER,
            "color": fixed(UNKNOWN),
            "unit": unit,
            "min": 0,
            "max": full,
            "decimals": 0 if full else 1,
        },
        overrides=[*overrides, for_query(NOTICE, {"mappings": guard.by_number(), "displayName": " ", "max": 1})],
    )


def task_bars(
    heading: Heading,
    bars: Sequence[Series],
    *,
    position: str,
    importance: str,
    limit: int,
    empty: Sequence[Notice],
    stacked: bool,
) -> Panel:
    """Builds a bar chart panel with one row per task, in which each of `bars` is a duration in seconds.

    `importance` and `position` are PromQL. The `limit` tasks with the highest `importance` are shown, in ascending
    order of `position`. A bar with no colour is invisible, and serves as a gap.
    """
    guard = Guard("airflow", [importance], empty)
    rows = guard.known(importance)
    targets = [target(ROWS, rows, table=True), target("position", where(position, rows, "task_id"), table=True)]
    targets += [target(bar.name, where(bar.expr, rows, "task_id"), table=True) for bar in bars]
    # Hide a gap by its opacity, because Grafana would draw the colour `transparent` as black.
    gap: Json = {"custom.fillOpacity": 0, "custom.hideFrom": {"legend": True, "tooltip": True, "viz": False}}
    return panel(
        core.BarChart,
        heading,
        targets=[*targets, target(NOTICE, guard.query("task_id"), table=True)],
        transformations=[
            MERGE,
            sort_by(ROWS, descending=True),
            {"id": "limit", "options": {"limitField": limit}},
            sort_by("position", descending=False),
            *keep(["task_id", *(value_of(bar.name) for bar in bars)]),
        ],
        orientation="horizontal",
        stacking="normal" if stacked else "none",
        showValue="never",
        barWidth=0.7 if stacked else 0.95,
        lineWidth=0,
        fillOpacity=90,
        tooltipMode="multi",
        options={"xField": "task_id"},
        field={"noValue": NO_ANSWER, "color": fixed(GREY), "unit": "s", "min": 0},
        overrides=[
            for_field("task_id", {"unit": "string"}),
            *(
                for_field(
                    value_of(bar.name),
                    {"displayName": bar.name, "noValue": "–"} | ({"color": fixed(bar.colour)} if bar.colour else gap),
                )
                for bar in bars
            ),
        ],
    )
