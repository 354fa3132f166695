"""The pickers above a dashboard."""

import json

from dashboards.kit.grafana import Json
from dashboards.kit.promql import series
from exporter.metrics import catalog

_ON_EVERY_REFRESH = 2


def shared_variables(job: str) -> list[Json]:
    return [
        _job(job),
        _filter("owner", "Owner", series(catalog.DAG_OWNER_INFO)),
        _filter("tag", "Tag", series(catalog.DAG_TAG_INFO)),
    ]


def dag_variable() -> Json:
    return _variable("dag_id", "DAG", f"label_values({series(catalog.DAG_INFO)}, dag_id)")


def _job(default: str) -> Json:
    # Grafana leaves a choice that is no longer on offer, which would turn a dead exporter's wall to a healthy Airflow.
    seen = f'max by (job) (last_over_time({catalog.SOURCE_UP}{{source="airflow"}}[30d]))'
    always = f'label_replace(vector(1), "job", {json.dumps(default, ensure_ascii=False)}, "", "")'
    return _variable("job", "Airflow", f"query_result({seen} or {always})") | {
        "regex": '/job="(.*)"/',
        "current": {"text": default, "value": default},
    }


def _filter(label: str, title: str, selector: str) -> Json:
    # Without `allValue`, All would mean the values that existed when the page was loaded.
    everything = {"multi": True, "includeAll": True, "allValue": ".*", "current": {"text": "All", "value": "$__all"}}
    return _variable(label, title, f"label_values({selector}, {label})") | everything


def _variable(name: str, title: str, query: str) -> Json:
    return {
        "type": "query",
        "name": name,
        "label": title,
        "query": query,
        "refresh": _ON_EVERY_REFRESH,
        "sort": 1,
        "multi": False,
        "includeAll": False,
    }
