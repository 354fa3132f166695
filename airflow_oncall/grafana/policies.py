"""Where Grafana's notification policies would send an alert."""

import re
from collections.abc import Iterator, Mapping

from alerting.rules.grafanalib_compat import Json

_WRITTEN_MATCHER = re.compile(r'\s*"?(.+?)"?\s*(=~|!~|!=|=)\s*"?(.*?)"?\s*')


def receivers(policy: Json, labels: Mapping[str, str], inherited: str = "") -> list[str]:
    """The first child that matches takes the alert, and lets later ones see it only if it says `continue`."""
    own = policy.get("receiver") or inherited
    found: list[str] = []
    for child in policy.get("routes") or []:
        if all(_holds(labels.get(label, ""), operator, value) for label, operator, value in _matchers(child)):
            found += receivers(child, labels, own)
            if not child.get("continue"):
                break
    return found or [own]


def _matchers(policy: Json) -> Iterator[tuple[str, ...]]:
    yield from policy.get("object_matchers") or []
    yield from (parts.groups() for parts in map(_WRITTEN_MATCHER.fullmatch, policy.get("matchers") or []) if parts)
    for key, operator in (("match", "="), ("match_re", "=~")):
        yield from ((label, operator, value) for label, value in (policy.get(key) or {}).items())


def _holds(actual: str, operator: str, value: str) -> bool:
    try:
        same = bool(re.fullmatch(value, actual)) if "~" in operator else actual == value
    except re.error:  # Go's dialect has a few forms that Python's lacks.
        return False
    return same != operator.startswith("!")
