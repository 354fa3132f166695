"""Finds what changed between a DAG's last good run and its first bad one, leaving out routine changes.

A change is routine if it also happens between most successful runs.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from urllib.parse import quote, urlsplit

from exporter.changes.comparison import Comparison, Execution
from exporter.changes.edits import Edit, EditHistory
from exporter.errors import SourceError
from exporter.masking import mask_secrets
from exporter.model.audit_events import SETTING_ACTIONS
from exporter.model.gaps import Gap
from exporter.model.records import MOST_EVENTS, ChangeKind, Event, NotShownError, Placement, Records
from exporter.problems.changes import Change, Unknown, WhatChanged
from exporter.settings import MINUTE

PARSE_DELAY = MINUTE
"""A worker can run an edited file this long before Airflow parses it and notes the edit."""
MOST_CHANGES = 20
_RANKS = {kind: rank for rank, kind in enumerate(ChangeKind)}
_NOUNS = {
    ChangeKind.CODE: "the DAG's code",
    ChangeKind.STRUCTURE: "the DAG's structure",
    ChangeKind.VARIABLE: "Variable",
    ChangeKind.CONNECTION: "connection",
    ChangeKind.POOL: "pool",
}
_COMPARE_PAGES = {
    "/-/tree/{version}": "/-/compare/{old}...{new}",  # GitLab
    "/tree/{version}": "/compare/{old}...{new}",  # GitHub
    "/src/{version}": "/branches/compare/{new}%0D{old}",  # Bitbucket
}


class Suspects:
    """One search for the changes that may have caused a failure or slowdown: code, commit, host, queue and settings.

    If one kind of change cannot be read, it is reported as unknown, and the others are still searched.
    """

    def __init__(self, comparison: Comparison, records: Records, history: EditHistory) -> None:
        self._comparison, self._records, self._history = comparison, records, history
        self._since, self._until = comparison.good.started, comparison.bad.ended
        self._found: list[Change] = []
        self._routine: list[str] = []
        self._unknown: list[Unknown] = []
        self._placement = cache(self._read_placement)
        self.worth_a_retry = False
        """True if a query or request failed, so that another search may find more."""

    def find(self, now: float) -> WhatChanged:
        searches: dict[str, Callable[[], None]] = {
            "whether the DAG's code or structure changed": lambda: self._search_edits(now),
            "whether the commit changed": self._search_commits,
            "whether the host or queue changed": self._search_placements,
            "whether a Variable, connection or pool changed": self._search_settings,
        }
        for what, search in searches.items():
            try:
                search()
            except NotShownError as error:
                self._unknown.append(Unknown(what, error.gap.reason, error.gap.grant))
            except SourceError as error:
                self._unknown.append(Unknown(what, mask_secrets(str(error))))
                self.worth_a_retry = True
        found = sorted(self._found, key=lambda each: (not each.sure, _RANKS[each.kind], -each.time))
        good = self._comparison.good
        return WhatChanged(
            good.run_id, good.started, tuple(found[:MOST_CHANGES]), tuple(self._routine), tuple(self._unknown)
        )

    def _search_edits(self, now: float) -> None:
        dag_id = self._comparison.dag_id
        if self._history.looked(dag_id) != now:
            self._history.note([dag_id], self._records.stamps([dag_id]), now)
        for kind in (ChangeKind.CODE, ChangeKind.STRUCTURE):
            gap = self._records.stamp_gap(kind) or self._search_edits_of(kind, self._history.of(dag_id, kind))
            if gap:
                self._unknown.append(Unknown(f"whether {_NOUNS[kind]} changed", gap.reason, gap.grant))

    def _search_edits_of(self, kind: ChangeKind, edits: Sequence[Edit]) -> Gap | None:
        """Records an edit of the DAG's code or structure between the good run and the bad run as a possible cause.

        An edit that was undone is ignored, and a routine one is only noted as routine. Returns the reason if it is
        unknown whether there was an edit, and otherwise None.
        """
        if not edits:
            return Gap("Airflow does not store it")
        if edits[-1].changes_by_itself and edits[-1].row_began < self._since:
            self._routine.append(_NOUNS[kind])
            return None
        # The version that we first found counts as an edit only if Airflow says when it was written.
        real = [each for each in edits if each.dated or each.previous_look is not None]
        between = [each for each in real if each.time > self._since and each.earliest <= self._until + PARSE_DELAY]
        if not between:
            return self._gap_in(edits)
        before = [each.stamp.digest for each in edits if each.time <= self._since]
        if before and before[-1] is not None and before[-1] == between[-1].stamp.digest:
            return None
        if self._is_routine(each.time for each in real):
            self._routine.append(_NOUNS[kind])
        else:
            self._found.append(max((self._edit(kind, each) for each in between), key=lambda c: (c.sure, c.time)))
        return None

    def _gap_in(self, edits: Sequence[Edit]) -> Gap | None:
        unseen = any(each.time > self._since and (each.previous_look or 0) < self._until for each in edits)
        return Gap("Airflow keeps only the latest state, and we did not see the earlier one") if unseen else None

    def _edit(self, kind: ChangeKind, edit: Edit) -> Change:
        # Airflow dates a DAG's structure only when its hash changes, but a file whenever a deploy writes it.
        differs = edit.compared or kind is ChangeKind.STRUCTURE
        sure = differs and self._since <= edit.earliest <= self._until
        text = f"{_NOUNS[kind]} changed" if differs else "the DAG's file was written, perhaps with the same code"
        return Change(kind, _capitalized(text), edit.time, None if edit.dated else edit.earliest, sure=sure)

    def _search_commits(self) -> None:
        dag_id, successes, bad = self._comparison.dag_id, self._comparison.successes, self._comparison.bad
        new = self._records.commit(dag_id, bad.run_id)
        old = self._records.commit(dag_id, successes[0].run_id) if new else None
        if not new or not old or old == new:
            return
        # In a busy repository every run has a new commit, which then counts only if this DAG was edited too.
        if not self._found:
            commits = [old, *(self._records.commit(dag_id, each.run_id) for each in successes[1:])]
            if _in_most_periods([later != earlier for later, earlier in pairwise(commits)]):
                self._routine.append("the commit")
                return
        text = f"Commit {short_commit(new)}, after {short_commit(old)}"
        change = Change(ChangeKind.COMMIT, text, bad.started, self._since, name=new)
        self._found.append(change)
        self._found[-1] = replace(change, url=_compare_url(self._records.repository_url(dag_id), old, new))

    def _read_placement(self, execution: Execution) -> Placement | None:
        if not self._comparison.task_id:
            return None
        return self._records.placement(self._comparison.task_in(execution), execution.map_index)

    def _search_placements(self) -> None:
        successes, bad = self._comparison.successes, self._comparison.bad
        now, before = self._placement(bad), self._placement(successes[0])
        for kind in (ChangeKind.QUEUE, ChangeKind.HOST):
            new, old = getattr(now, kind, ""), getattr(before, kind, "")
            if not new or not old or new == old:
                continue
            earlier = [getattr(self._placement(each), kind, old) for each in successes[1:]]
            # With only one success, a new host proves nothing: every task may get a pod of its own.
            if any(each != old for each in earlier) or (kind is ChangeKind.HOST and not earlier):
                self._routine.append(f"the {kind}")
            else:
                text = f"It ran on {kind} {new}, not on {old} as before"
                self._found.append(Change(kind, text, bad.started, name=new))

    def _search_settings(self) -> None:
        events = self._records.setting_events(self._since, self._until)
        changes = [change for event in events if (change := _setting_change(event)) and self._concerns_the_task(change)]
        oldest_success = self._comparison.successes[-1].started
        earlier = self._records.setting_events(oldest_success, self._since) if changes else ()
        earlier_changes = [change for event in earlier if (change := _setting_change(event))]
        newest = {_identity(change): change for change in reversed(changes)}
        for identity, change in newest.items():
            if self._is_routine(each.time for each in earlier_changes if _identity(each) == identity):
                self._routine.append(_setting(change.kind, change.name))
            else:
                self._found.append(change)
        if len(events) >= MOST_EVENTS:
            what = "whether a Variable, connection or pool changed earlier"
            self._unknown.append(Unknown(what, f"only the newest {MOST_EVENTS} changes were read"))

    def _concerns_the_task(self, change: Change) -> bool:
        if change.kind is not ChangeKind.POOL or not change.name:
            return True
        placement = self._placement(self._comparison.bad)
        return placement is None or placement.pool == change.name

    def _is_routine(self, times: Iterable[float]) -> bool:
        moments = list(times)
        return _in_most_periods(
            [any(start < each <= end for each in moments) for start, end in self._comparison.spans_between_successes]
        )


def short_commit(version: str) -> str:
    return version[:7] if re.fullmatch(r"[0-9a-f]{40,}", version) else version


def _in_most_periods(changed: Sequence[bool]) -> bool:
    """Whether a change is routine: it happened in most periods between successful runs, and in at least two.

    `changed` has one entry for each period.
    """
    return sum(changed) >= 2 and 2 * sum(changed) > len(changed)


def _capitalized(text: str) -> str:
    return text[0].upper() + text[1:]


def _setting(kind: ChangeKind, name: str) -> str:
    return f"{_NOUNS[kind]} {name}" if name else f"a {_NOUNS[kind]}"


def _identity(change: Change) -> tuple[ChangeKind, str, str]:
    """Returns a key that is equal for changes to the same Variable, connection or pool.

    If the audit log gives no name, the user who made the change is used in its place.
    """
    return change.kind, change.name, "" if change.name else change.by


def _setting_change(event: Event) -> Change | None:
    action = SETTING_ACTIONS[event.event]
    if action.needs_a_name and event.name == "":
        return None
    name, sure = event.name or "", bool(event.name) or not action.needs_a_name
    verb = action.verb if sure else f"{action.verb} or only looked at"
    text = f"{_setting(action.kind, name)} was {verb}" + (f" by {event.owner}" if event.owner else "")
    return Change(action.kind, _capitalized(text), event.time, name=name, by=event.owner, sure=sure)


def _compare_url(page: str | None, old: str, new: str) -> str:
    """Returns a link to the diff between two commits, or "" if no safe link can be made.

    `page` is the repository's URL template. On an unknown Git host, the link leads to the new commit. The link never
    contains credentials.
    """
    try:
        parts = urlsplit(page or "")
    except ValueError:
        return ""
    if parts.scheme not in ("http", "https"):
        return ""
    page = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    old, new = quote(old, safe=""), quote(new, safe="")
    for tree, compare in _COMPARE_PAGES.items():
        if tree in page:
            return page.partition(tree)[0] + compare.format(old=old, new=new)
    url = page.replace("{version}", new)
    return url if mask_secrets(page) == page else ""
