"""The dashboard variables, which Grafana shows as pickers above the panels."""

import json

from dashboards.kit.grafana import Json
from dashboards.kit.promql import series
from exporter.metrics import catalog
from exporter.metrics.metric import Metric

MORE_ROWS = "more_rows"
"""The variable that lets a table show more rows than fit."""
ALL_ROWS = 10_000
_ON_EVERY_REFRESH = 2
_UNSORTED = 0


def shared_variables(job: str) -> list[Json]:
    return [
        _job(job),
        _filter("owner", "Owner", catalog.DAG_OWNER_INFO),
        _filter("tag", "Tag", catalog.DAG_TAG_INFO),
        _more_rows(),
    ]


def dag_variable(rank: str) -> Json:
    """Builds the dashboard's DAG picker, sorted by the PromQL `rank`, highest first.

    Grafana selects the first DAG, unless the URL names another.
    """
    return _variable("dag_id", "DAG", f"sort_desc({rank} or {_seen('dag_id', catalog.DAG_INFO)})") | {"sort": _UNSORTED}


def _more_rows() -> Json:
    choices = {"what fits": "0", "all": str(ALL_ROWS)}
    options = [{"text": text, "value": value, "selected": value == "0"} for text, value in choices.items()]
    return {
        "type": "custom",
        "name": MORE_ROWS,
        "label": "Rows",
        "query": ", ".join(f"{text} : {value}" for text, value in choices.items()),
        "options": options,
        "current": options[0],
        "multi": False,
        "includeAll": False,
    }


def _job(default: str) -> Json:
    # Keep a dead exporter's job on offer. Otherwise Grafana would switch the wall to another, healthy Airflow.
    seen = f'max by (job) (last_over_time({catalog.SOURCE_UP}{{source="airflow"}}[30d]))'
    always = f'label_replace(vector(1), "job", {json.dumps(default, ensure_ascii=False)}, "", "")'
    return _variable("job", "Airflow", f"{seen} or {always}") | {"current": {"text": default, "value": default}}


def _filter(label: str, title: str, metric: Metric) -> Json:
    # Without `allValue`, All would mean the values that existed when the page was loaded.
    everything = {"multi": True, "includeAll": True, "allValue": ".*", "current": {"text": "All", "value": "$__all"}}
    return _variable(label, title, _seen(label, metric)) | everything


def _seen(label: str, metric: Metric) -> str:
    """Returns PromQL for the values that `label` had in the last day.

    Looking back a day keeps the user's choice in the picker while the exporter is down.
    """
    return f"max by ({label}) (last_over_time({series(metric)}[1d]))"


def _variable(name: str, title: str, expr: str) -> Json:
    return {
        "type": "query",
        "name": name,
        "label": title,
        # Not `label_values`: from Grafana 12.1 its failure looks like an empty list, which resets the choice.
        "query": f"query_result({expr})",
        "regex": f'/{name}="(.*)"/',
        "refresh": _ON_EVERY_REFRESH,
        "sort": 1,
        "multi": False,
        "includeAll": False,
    }
