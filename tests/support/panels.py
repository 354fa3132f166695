"""Sends a panel's queries as Grafana would."""

import re
import time

import requests

from dashboards.long_running import long_running_dashboard
from dashboards.oncall import oncall_dashboard
from tests.support.servers import queries

BOARDS = {
    "oncall": oncall_dashboard("metrics", "airflow-oncall"),
    "long": long_running_dashboard("metrics", "airflow-oncall"),
}
PANELS = {
    f"{name}-{panel['id']}": panel
    for name, board in BOARDS.items()
    for panel in board["panels"]
    if panel["type"] != "row"
}
DEFAULTS = {
    "job": "airflow-oncall",
    "owner": ".*",
    "tag": ".*",
    "dag_id": "",
    "more_rows": "0",
    "__range": "86400s",
    "__interval": "5m",
    "__interval_ms": "300000",
}


def interpolate(expr, **variables):
    values = DEFAULTS | variables
    return re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], expr)


def ask(url, expr, *, instant=True, at=None, **variables):
    """(labels, value) pairs in the server's order. Of a range query, which covers a day, the last values."""
    now = at or time.time()
    path, span = (
        ("query", {"time": now}) if instant else ("query_range", {"start": now - 86400, "end": now, "step": 300})
    )
    query = interpolate(expr, **variables)
    answer = queries.post(f"{url}/api/v1/{path}", data={"query": query, "nocache": 1, **span}, timeout=120)
    assert answer.ok, f"{query}: {answer.text}"
    results = answer.json()["data"]["result"]
    return [(found["metric"], float((found["value"] if instant else found["values"][-1])[1])) for found in results]


def answers(url, name, *, now_only=False, **variables):
    """The answer to each of the panel's queries that has one, by the query's name."""
    found = {
        target["refId"]: ask(url, target["expr"], instant=now_only or target["instant"], **variables)
        for target in PANELS[name]["targets"]
    }
    return {ref_id: results for ref_id, results in found.items() if results}


def choice_after_refresh(url, variable, choice, **variables):
    """What a picker of Grafana 12.1 or later holds once it has asked for its options again."""
    function, expr = re.fullmatch(r"(\w+)\((.*)\)", variable["query"]).groups()
    assert function == "query_result", "`label_values` takes an error for an empty list"
    try:
        results = ask(url, expr, **variables)
    except requests.ConnectionError:
        return choice
    lines = ["{" + ",".join(f'{k}="{v}"' for k, v in labels.items()) + f"}} {value} 0" for labels, value in results]
    options = [re.search(variable["regex"].strip("/"), line)[1] for line in lines]
    if variable["sort"]:
        options.sort()
    if choice in options:
        return choice
    return "All" if variable["includeAll"] else next(iter(options), "")


def override(panel, subject, key):
    """What the panel sets for one field or query."""
    for entry in panel["fieldConfig"]["overrides"]:
        if entry["matcher"]["options"] == subject:
            return next((setting["value"] for setting in entry["properties"] if setting["id"] == key), None)
    return None


def tile(url, name, **variables):
    """The (text or number, colour) of each of its cells."""
    panel, shown = PANELS[name], []
    for ref_id, results in answers(url, name, **variables).items():
        for labels, value in results:
            if ref_id == "notice":
                result = override(panel, ref_id, "mappings")[0]["options"][labels.get("text", f"{value:.0f}")]
                shown.append((result["text"], result["color"]))
            else:
                shown.append((labels.get("text", value), override(panel, ref_id, "color")["fixedColor"]))
    defaults = panel["fieldConfig"]["defaults"]
    return shown or [(defaults["noValue"], defaults["color"]["fixedColor"])]
