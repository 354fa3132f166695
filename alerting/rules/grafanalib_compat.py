"""Adapts grafanalib's alert classes to Grafana 11 to 13, which refuses to start on their stock output."""

from typing import Any

from grafanalib import core

Json = dict[str, Any]


class InstantQuery(core.Target):  # type: ignore[misc]
    def to_json_data(self) -> Json:
        return {"refId": self.refId, "expr": self.expr, "instant": True, "range": False}


class ZeroOrAbove(core.AlertExpression):  # type: ignore[misc]
    """A threshold expression, which keeps each series' labels. grafanalib's classic conditions would lose them."""

    def to_json_data(self) -> Json:
        model = {
            "refId": self.refId,
            "type": "threshold",
            "expression": self.expression,
            "conditions": [{"evaluator": {"type": "gt", "params": [-1]}}],
        }
        stock: Json = super().to_json_data()
        return stock | {"datasourceUid": "__expr__", "model": model}


class AlertRule(core.AlertRulev9):  # type: ignore[misc]
    """An alert rule in Grafana's flat provisioning format, with support for `KeepLast` and its own contact point."""

    def __init__(self, *, when_unknown: str, notification_settings: Json | None, **stock: Any) -> None:
        super().__init__(**stock)
        self.when_unknown = when_unknown
        self.notification_settings = notification_settings

    def to_json_data(self) -> Json:
        rule: Json = super().to_json_data()
        nested = rule.pop("grafana_alert")
        rule |= {key: nested[key] for key in ("title", "condition", "data")}
        rule |= {"noDataState": self.when_unknown, "execErrState": self.when_unknown}
        rule["annotations"] = self.annotations | {
            "__dashboardUid__": self.dashboard_uid,
            "__panelId__": str(self.panel_id),
        }
        if self.notification_settings:
            rule["notification_settings"] = self.notification_settings
        return rule


class AlertGroup(core.AlertGroup):  # type: ignore[misc]
    def __init__(self, *, seconds: int, **stock: Any) -> None:
        super().__init__(evaluateInterval=f"{seconds}s", **stock)
        self.seconds = seconds

    def to_api_data(self, folder_uid: str) -> Json:
        """Returns the group as Grafana's HTTP API takes it, with other keys than in a provisioning file.

        Grafana ignores `orgID` here, and uses the organisation of the login.
        """
        place = {"folderUID": folder_uid, "ruleGroup": self.name, "orgID": 1}
        rules = [rule.to_json_data() | place for rule in self.rules]
        return {"title": self.name, "folderUid": folder_uid, "interval": self.seconds, "rules": rules}
