"""Sends a panel's queries as Grafana would."""

import re
import time

import requests

from dashboards.long_running import long_running_dashboard
from dashboards.oncall import oncall_dashboard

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
DEFAULTS = {"job": "airflow-oncall", "owner": ".*", "tag": ".*", "dag_id": "", "__range": "86400s", "__interval": "5m"}


def interpolate(expr, **variables):
    values = DEFAULTS | variables
    return re.sub(r"\$([a-z_]+)", lambda match: values[match[1]], expr)


def ask(url, expr, *, instant=True, **variables):
    """(labels, value) pairs in the server's order. Of a range query, which covers a day, the last values."""
    now = time.time()
    path, span = ("query", {}) if instant else ("query_range", {"start": now - 86400, "end": now, "step": 300})
    query = interpolate(expr, **variables)
    answer = requests.post(f"{url}/api/v1/{path}", data={"query": query, "nocache": 1, **span}, timeout=120)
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


def override(panel, subject, key):
    """What the panel sets for one field or query."""
    for entry in panel["fieldConfig"]["overrides"]:
        if entry["matcher"]["options"] == subject:
            return next((setting["value"] for setting in entry["properties"] if setting["id"] == key), None)
    return None
