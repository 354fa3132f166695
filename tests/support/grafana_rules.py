"""What Grafana demands of an alert rule, from a file or by API, and how it reads a rule's query."""

import re

from alerting.rules.for_grafana import grafana_group
from alerting.rules.group import RuleSet

UID = re.compile(r"[A-Za-z0-9_-]{1,40}")
DURATION = re.compile(r"(\d+[smh])+")


def _threshold_fits(model, earlier):
    evaluators = [condition["evaluator"]["type"] for condition in model["conditions"]]
    return model["expression"] in earlier and evaluators in (["gt"], ["lt"], ["within_range"], ["outside_range"])


def _queries(rule):
    return [step for step in rule["data"] if step["datasourceUid"] != "__expr__"]


def _panel_link_fits(annotations):
    given = [key in annotations for key in ("__dashboardUid__", "__panelId__")]
    return not any(given) or (all(given) and annotations["__panelId__"].isdigit())


CONSTRAINTS = {
    "is flat": lambda rule: "grafana_alert" not in rule,
    "uid": lambda rule: UID.fullmatch(rule["uid"]),
    "title": lambda rule: 0 < len(rule["title"]) <= 190,
    "for": lambda rule: DURATION.fullmatch(rule["for"]),
    "condition": lambda rule: [step["refId"] for step in rule["data"]].count(rule["condition"]) == 1,
    "noDataState": lambda rule: rule["noDataState"] in ("OK", "Alerting", "NoData", "KeepLast"),
    "execErrState": lambda rule: rule["execErrState"] in ("OK", "Alerting", "Error", "KeepLast"),
    "time range": lambda rule: all(
        step["relativeTimeRange"]["from"] > step["relativeTimeRange"]["to"] for step in _queries(rule)
    ),
    "threshold": lambda rule: all(
        step["model"]["type"] == "threshold"
        and _threshold_fits(step["model"], [earlier["refId"] for earlier in rule["data"][:index]])
        for index, step in enumerate(rule["data"])
        if step["datasourceUid"] == "__expr__"
    ),
    "instant, since nothing reduces it": lambda rule: all(
        step["model"]["instant"] and not step["model"]["range"] for step in _queries(rule)
    ),
    "panel link": lambda rule: _panel_link_fits(rule["annotations"]),
    "text values": lambda rule: all(isinstance(text, str) for text in (rule["labels"] | rule["annotations"]).values()),
}


def rule_set(job="airflow-oncall", **settings):
    return RuleSet(job=job, **{"escalate_after": 900} | settings)


def grafana_rules(job="airflow-oncall", **settings):
    """By their names."""
    rules = grafana_group(rule_set(job, **settings), "metrics").to_json_data()["rules"]
    return {rule["title"].split()[0]: rule for rule in rules}


def violations(rule):
    def holds(constraint):
        try:
            return constraint(rule)
        except (KeyError, AttributeError, TypeError):
            return False

    return [name for name, constraint in CONSTRAINTS.items() if not holds(constraint)]


def is_ever_sent(rule):
    """To an outside Alertmanager, which gets all that fires, whatever its routing. A pending alert is never sent."""
    return not re.fullmatch(r"\d{5,}h", rule["for"])


def evaluate(rule, store, **parameters):
    """The labels of each alert, or None for NoData. Grafana sends an instant query with a time, and no step."""
    query, threshold = (step["model"] for step in rule["data"])
    result = store.query(query["expr"], **parameters)
    identities = [{key: value for key, value in one["metric"].items() if key != "__name__"} for one in result]
    assert len({frozenset(labels.items()) for labels in identities}) == len(result), "duplicate label sets"
    evaluator = threshold["conditions"][0]["evaluator"]
    assert evaluator["type"] == "gt"
    values = [float(one["value"][1]) for one in result]
    # Written so that NaN fires, as it does in Grafana.
    firing = [
        labels | rule["labels"]
        for labels, value in zip(identities, values, strict=True)
        if not value <= evaluator["params"][0]
    ]
    return firing if result else None
