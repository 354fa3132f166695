"""What Grafana does with its provisioning folder when it starts, by its source (pkg/services/provisioning)."""

import stat
from pathlib import Path

import yaml

from tests.support.grafana_rules import violations


class DoesNotStart(Exception):
    pass


def _require(condition, message):
    if not condition:
        raise DoesNotStart(message)


def _entries(folder, key):
    files = [yaml.load(path.read_bytes(), yaml.CSafeLoader) for path in sorted(folder.glob("*.yaml"))]
    return [entry for content in files for entry in content.get(key, [])]


def _is_closed_to_others(path):
    """A path that is merely absent is not."""
    return any(folder.exists() and not folder.stat().st_mode & stat.S_IXOTH for folder in (path, *path.parents))


class ProvisionedGrafana:
    """Runs as a user of its own, and keeps what earlier starts gave it."""

    def __init__(self):
        self.rules, self.contact_points, self.mute_timings = {}, set(), set()

    def start(self, provisioning):
        alerting = provisioning / "alerting"
        self.contact_points |= {point["name"] for point in _entries(alerting, "contactPoints")}
        # It lists the existing ones once, so a new one that two files declare is created twice.
        new = [timing["name"] for timing in _entries(alerting, "muteTimes") if timing["name"] not in self.mute_timings]
        _require(len(new) == len(set(new)), "time interval with this name already exists")
        self.mute_timings.update(new)
        for rule in (rule for group in _entries(alerting, "groups") for rule in group["rules"]):
            _require(not violations(rule), f"invalid alert rule: {violations(rule)}")
            if routing := rule.get("notification_settings"):
                _require(routing["receiver"] in self.contact_points, "receiver does not exist")
                _require(self.mute_timings >= {*routing.get("mute_time_intervals", [])}, "no such time interval")
            self.rules[rule["uid"]] = rule
        for provider in _entries(provisioning / "dashboards", "providers"):
            _require(not _is_closed_to_others(Path(provider["options"]["path"])), "permission denied")
