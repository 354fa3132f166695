"""What Grafana requires of the JSON, and where grafanalib's own output would break or mislead."""

import itertools
import json
import re

import pytest

from dashboards.oncall import oncall_dashboard
from exporter.metrics import catalog
from tests.support.panels import BOARDS, PANELS, override

WALL_ROWS = 26
"""Grid rows on a 1920x1080 screen in kiosk mode, below the pickers."""
UNITS = {"none", "s", "percentunit", "dateTimeFromNow", "string", "bool"}
STANDARD_OPTIONS = {
    *("unit", "min", "max", "fieldMinMax", "decimals", "displayName", "color", "noValue"),
    *("links", "mappings", "thresholds", "custom"),
}
DATASOURCE = {"type": "prometheus", "uid": "metrics"}

each_board = pytest.mark.parametrize("board", BOARDS.values(), ids=BOARDS)


def of_type(*kinds):
    found = [panel for panel in PANELS.values() if panel["type"] in kinds]
    assert found
    return found


def queries(panels=None):
    return [target for panel in panels or PANELS.values() for target in panel.get("targets", [])]


def settings(panel, key):
    """Every value that a field option has in the panel: its default, and in overrides."""
    config = panel["fieldConfig"]
    overridden = [item["value"] for entry in config["overrides"] for item in entry["properties"] if item["id"] == key]
    return overridden + ([config["defaults"][key]] if key in config["defaults"] else [])


def cells(panel):
    place = panel["gridPos"]
    return itertools.product(range(place["x"], place["x"] + place["w"]), range(place["y"], place["y"] + place["h"]))


def paths_to_nulls(value, path=""):
    if value is None:
        yield path
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from paths_to_nulls(item, f"{path}/{key}")


@pytest.mark.parametrize(
    ("name", "uid", "count", "refresh"),
    [("oncall", "airflow-oncall", 17, "5m"), ("long", "airflow-long-running", 41, "1m")],
)
def test_uid_refresh_and_panel_numbers(name, uid, count, refresh):
    board = BOARDS[name]
    assert (board["uid"], board["refresh"]) == (uid, refresh)
    assert sorted(panel["id"] for panel in board["panels"] if panel["type"] != "row") == list(range(1, count + 1))
    assert len({panel["id"] for panel in board["panels"]}) == len(board["panels"])


@each_board
def test_grafana_has_nothing_to_migrate(board):
    assert (board["schemaVersion"], board["editable"]) == (39, False)
    assert not {"id", "__inputs", "hideControls", "rows", "sharedCrosshair", "style", "timepicker"} & board.keys()
    assert all(path.endswith("/thresholds/steps/0/value") for path in paths_to_nulls(board))
    assert json.loads(json.dumps(board, allow_nan=False)) == board


@each_board
def test_panels_tile_the_grid_without_gap_or_overlap(board):
    covered = sorted(cell for panel in board["panels"] for cell in cells(panel))
    assert covered == list(itertools.product(range(24), range(len(covered) // 24)))


def test_the_wall_screens_are_filled_exactly():
    assert max(y for panel in BOARDS["oncall"]["panels"] for _, y in cells(panel)) + 1 == WALL_ROWS
    rows = [panel for panel in BOARDS["long"]["panels"] if panel["type"] == "row"]
    assert rows[1]["gridPos"]["y"] == WALL_ROWS


def test_each_table_on_a_wall_screen_asks_for_as_many_rows_as_it_has_room_for():
    """In pixels: 38 for a grid row, 36 for a table's, and 92 for the gap, title, column heads and padding."""
    for panel in of_type("table"):
        if panel["gridPos"]["y"] < WALL_ROWS:
            [rows] = set(re.findall(r"\((\d+) \+ \$more_rows\)", panel["targets"][0]["expr"]))
            assert int(rows) == (38 * panel["gridPos"]["h"] - 92) // 36, panel["title"]


def test_open_rows_nest_no_panels():
    rows = [panel for panel in BOARDS["long"]["panels"] if panel["type"] == "row"]
    assert [(row["collapsed"], row["panels"]) for row in rows] == [(False, [])] * 5
    assert all(row.keys() == {"type", "id", "title", "gridPos", "collapsed", "panels"} for row in rows)


@each_board
def test_each_panel_asks_a_question_of_its_own(board):
    panels = [panel for panel in board["panels"] if panel["type"] != "row"]
    assert all("?" in panel["description"] for panel in panels)
    for key in ("title", "description", "targets"):
        assert len({json.dumps(panel[key]) for panel in panels}) == len(panels)


def test_no_legacy_keys_are_left():
    legacy = {"editable", "error", "height", "minSpan", "span", "columns", "fontSize", "color", "mappings"}
    for panel in PANELS.values():
        # Without `pluginVersion`, newer Grafanas migrate `custom.hidden`.
        assert not (legacy | {"maxDataPoints", "pluginVersion"}) & panel.keys()
        assert "fieldOptions" not in panel["options"]
        assert panel["fieldConfig"]["defaults"].keys() <= STANDARD_OPTIONS
        assert "displayMode" not in panel["fieldConfig"]["defaults"].get("custom", {})


def test_everything_names_the_one_datasource():
    variables = [variable for board in BOARDS.values() for variable in board["templating"]["list"]]
    pickers = [variable for variable in variables if variable["type"] == "query"]
    assert all(part["datasource"] == DATASOURCE for part in [*PANELS.values(), *queries(), *pickers])


def test_queries_are_named_and_either_instant_or_range():
    for panel in PANELS.values():
        names = [target["refId"] for target in panel["targets"]]
        assert all(names)
        assert len(set(names)) == len(names) > 0
        for target in panel["targets"]:
            assert target.keys() == {"refId", "expr", "datasource", "instant", "range", "format", "legendFormat"}
            assert target["range"] == (panel["type"] in ("timeseries", "state-timeline")) != target["instant"]


def test_tiles_and_gauges_show_the_current_value():
    for panel in of_type("stat", "bargauge"):
        assert panel["options"]["reduceOptions"]["calcs"] == ["lastNotNull"]
    assert all(panel["options"]["graphMode"] == "none" for panel in of_type("stat"))


def test_a_query_that_fails_cannot_be_read_as_healthy():
    assert {panel["fieldConfig"]["defaults"]["noValue"] for panel in PANELS.values()} == {"unknown", "BLIND"}
    for panel in of_type("stat", "bargauge"):
        red, green, _ = bytes.fromhex(panel["fieldConfig"]["defaults"]["color"]["fixedColor"][1:])
        assert red > green


def test_no_colour_depends_on_a_threshold():
    for panel in PANELS.values():
        [thresholds] = settings(panel, "thresholds")
        assert [step["value"] for step in thresholds["steps"]] == [None]
        assert {colour["mode"] for colour in settings(panel, "color")} <= {"fixed", "palette-classic"}


def test_queries_compare_only_with_0_1_or_a_state_code():
    for name, panel in PANELS.items():
        numbers = set(re.findall(r"(?:[<>]=?|[=!]=) ([\d.]+)", " ".join(t["expr"] for t in panel["targets"])))
        assert numbers <= ({"0", "1", "2", "3"} if name == "long-34" else {"0", "1"}), name


def test_mappings_units_and_legends_have_their_modern_form():
    for panel in PANELS.values():
        for mapping in itertools.chain(*settings(panel, "mappings")):
            options = mapping["options"]
            results = options.values() if mapping["type"] == "value" else [options["result"]]
            assert all(result.keys() == {"text", "color"} for result in results)
        assert all(unit in UNITS or unit.startswith(("suffix:", "time:")) for unit in settings(panel, "unit") if unit)
    assert all(
        panel["options"]["legend"]["showLegend"] for panel in of_type("timeseries", "state-timeline", "barchart")
    )


def test_queries_name_only_catalog_metrics_and_their_labels_within_one_job():
    labels = {metric.name: {"job", *metric.labels} for metric in catalog.ALL}
    for target in queries():
        selectors = re.findall(r"(airflow_\w+)(?:\{(.*?)\})?", target["expr"])
        assert selectors
        for name, matchers in selectors:
            assert 'job="$job"' in matchers
            assert set(re.findall(r"(\w+)=", matchers)) <= labels[name]


@each_board
def test_variables_are_matched_the_way_grafana_escapes_them(board):
    variables = {variable["name"]: variable for variable in board["templating"]["list"] if variable["type"] == "query"}
    used = {use for target in queries(board["panels"]) for use in re.findall(r'(=~?)"\$([a-z_]+)"', target["expr"])}
    assert used == {("=~" if variable["multi"] else "=", name) for name, variable in variables.items()}
    for variable in variables.values():
        assert variable["refresh"] == 2
        assert variable["includeAll"] == variable["multi"] == (variable.get("allValue") == ".*")


def test_the_job_is_one_choice_and_starts_as_the_configured_one():
    job = oncall_dashboard("metrics", "eu/airflow")["templating"]["list"][0]
    assert (job["name"], job["multi"], job["current"]["value"]) == ("job", False, "eu/airflow")


def test_merged_queries_are_tables_and_every_name_used_is_a_column():
    for panel in of_type("table", "barchart"):
        assert {target["format"] for target in panel["targets"]} == {"table"}
        assert panel["transformations"][0]["id"] == "merge"
        named = set(re.findall(r'"Value #(.*?)"', json.dumps(panel, ensure_ascii=False)))
        assert named | {"notice"} == {target["refId"] for target in panel["targets"]}


def test_a_column_that_a_link_needs_is_kept_and_its_address_is_not_encoded_twice():
    links = [(panel, link) for panel in of_type("table") for link in itertools.chain(*settings(panel, "links"))]
    for panel, link in links:
        [(field, encoding)] = re.findall(r"__data\.fields\.(\w+):(\w+)", link["url"])
        [kept] = [step for step in panel["transformations"] if step["id"] == "filterFieldsByName"]
        assert field in kept["options"]["include"]["names"]
        assert (encoding, override(panel, field, "custom.hidden")) == (
            ("raw", True) if field == "url" else ("percentencode", None)
        )


@pytest.mark.parametrize("name", ["oncall-10", "oncall-11", "oncall-12", "long-7"])
def test_rows_about_a_run_link_to_airflow_and_to_the_gantt(name):
    to_dag, to_airflow = (link["url"] for link in itertools.chain(*settings(PANELS[name], "links")))
    assert to_airflow == "${__data.fields.url:raw}"
    assert to_dag.startswith("/d/airflow-long-running?${job:queryparam}&var-dag_id=")
    assert "Gantt" in PANELS[f"long-{to_dag.rpartition('viewPanel=')[2]}"]["title"]


def test_the_dashboards_link_to_each_other():
    for board, other in itertools.permutations(BOARDS.values()):
        [link] = board["links"]
        assert (link["type"], link["url"], link["includeVars"]) == ("link", f"/d/{other['uid']}", True)


def test_the_gantts_offset_is_invisible_but_stays_in_the_stack():
    gantt = PANELS["long-34"]
    assert (gantt["options"]["stacking"], gantt["options"]["orientation"]) == ("normal", "horizontal")
    assert override(gantt, "Value #offset", "custom.fillOpacity") == 0
    assert override(gantt, "Value #offset", "custom.hideFrom")["viz"] is False
    assert override(gantt, "Value #offset", "unit") is None
    # One coloured mapping would give all bars the same opacity.
    assert not any(settings(gantt, "mappings"))
