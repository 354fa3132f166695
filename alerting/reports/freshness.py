"""The freshness report: one chat message a day, with a reply for each project that has late product metrics."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from typing import Any

from pydantic import BaseModel

from alerting.templates.renderer import Draft
from exporter.checks.freshness import FreshnessVerdicts, MetricVerdict
from exporter.feed import Reading
from exporter.masking import mask_secrets
from exporter.settings import HOUR

# For each metric: its name, whether it is stale, whether it is missing, and roughly how late it is. A message is edited
# only when its gist changes.
Gist = list[tuple[str, bool, bool, int]]
_UNKNOWN = -1
"""The lateness that is recorded for a metric whose database cannot be read."""


class ReportDay(BaseModel):
    """A record of what today's freshness report has posted in the chat, so that only changes are sent."""

    key: str
    root: dict[str, Gist] | None = None
    """The state of each project's metrics as the first message shows it. None while freshness cannot be read."""
    posted: bool = False
    replies: dict[str, Gist] = {}


def freshness_drafts(
    day: ReportDay, reading: Reading[FreshnessVerdicts], now: float, secrets: Collection[str]
) -> tuple[ReportDay, list[Draft]]:
    """Compares the metrics' freshness in `reading` with `day`, the record of what today's report has posted.

    Returns the updated record, and the chat messages that must be posted or edited.
    """
    if reading.value is None:
        context = {"now": now, "reason": mask_secrets(reading.error or "", secrets)}
        drafts = [] if day.posted and day.root is None else [Draft(day.key, "freshness_unknown", context)]
        return day.model_copy(update={"root": None, "posted": True}), drafts

    projects = {name: list(metrics) for name, metrics in groupby(reading.value.metrics, lambda each: each.project)}
    gists = {name: list(map(_gist, metrics)) for name, metrics in projects.items()}
    unknown = Counter(each.project for each in reading.value.unknown)
    for each in reading.value.unknown:
        gists.setdefault(each.project, []).append((each.metric, False, False, _UNKNOWN))
    names = sorted(gists.keys() | day.replies.keys())
    views = [_view(name, projects.get(name, []), unknown[name], now) for name in names]
    views.sort(key=lambda view: view["fresh"] / (view["total"] or 1))
    late = [view for view in views if view["late"] or view["missing"]]
    blind = {each.source: mask_secrets(each.error or "", secrets) for each in reading.value.blind_sources}
    root: dict[str, Gist] = gists | {source: [] for source in blind}

    drafts = []
    if root != day.root:
        whole = _view("", reading.value.metrics, unknown.total(), now) | {"blind": blind}
        drafts.append(Draft(day.key, "freshness", whole | {"late_projects": late, "projects": len(gists)}))
    replies = dict(day.replies)
    for view in views:
        if _needs_a_reply(view, gists, day):
            replies[view["name"]] = gists.get(view["name"], [])
            drafts.append(Draft(f"{day.key}/{view['name']}", "freshness_project", view, day.key))
    return ReportDay(key=day.key, root=root, posted=True, replies=replies), drafts


def _gist(metric: MetricVerdict) -> tuple[str, bool, bool, int]:
    # Lateness counts as changed at 1, 2, 4, 8... hours, not at every check.
    return metric.metric, metric.stale, metric.missing, int(metric.overdue // HOUR).bit_length()


def _view(name: str, metrics: Sequence[MetricVerdict], unknown: int, now: float) -> dict[str, Any]:
    stale = sorted((metric for metric in metrics if metric.stale), key=lambda metric: -metric.overdue)
    return {
        "name": name,
        "now": now,
        "total": len(metrics) + unknown,
        "unknown": unknown,
        "fresh": len(metrics) - len(stale),
        "late": [metric for metric in stale if not metric.missing],
        "missing": [metric for metric in stale if metric.missing],
    }


def _needs_a_reply(view: Mapping[str, Any], gists: Mapping[str, Gist], day: ReportDay) -> bool:
    """Whether a project's reply must be posted or edited.

    It is first posted when a metric is late or missing, and after that it is edited at each change.
    """
    name = view["name"]
    has_changed = gists.get(name, []) != day.replies.get(name)
    return has_changed and bool(name in day.replies or view["late"] or view["missing"])
