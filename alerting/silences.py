"""Silences and maintenance windows. They stop messages and alerts, but the problems stay visible."""

import glob
import logging
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from cronsim import CronSim
from pydantic import ValidationError
from sqlalchemy import select

from alerting.incidents.incident import Incident
from alerting.incidents.notes import as_one_line
from alerting.matching import Labels, Match
from alerting.settings import AlertingSettings
from alerting.store.state import State
from alerting.store.tables import SilenceRow
from exporter.errors import OncallError
from exporter.masking import mask_secrets
from exporter.problems import kinds
from exporter.problems.kind import About
from exporter.words import duration

log = logging.getLogger(__name__)

LONGEST_REASON = 300


class Silence(NamedTuple):
    by: str
    reason: str
    ends: float
    starts: float = 0
    match: Match = Match()
    id: int | None = None
    """The stored silence's number. None for a maintenance window or a snooze."""
    downstream: bool = False
    """Whether the silence also covers the DAGs and metrics that a matching problem blocks."""

    def covers(self, labels: Labels, now: float) -> bool:
        if labels.kind is kinds.BLIND and not self.match.kind:
            return False
        return self.starts <= now < self.ends and self.match.covers(labels)


def stored_silences(state: State) -> list[Silence]:
    """Returns the stored silences that have not ended, including those that have not started yet."""
    silences = []
    for row in state.session.scalars(select(SilenceRow).where(SilenceRow.ends > state.now).order_by(SilenceRow.id)):
        try:
            # A silence with unreadable matchers must not be taken for a silence of everything.
            match = Match.model_validate(row.match["match"])
        except (KeyError, ValidationError):
            log.warning("silence %s cannot be read, and silences nothing", row.id)
            continue
        reason, downstream = mask_secrets(row.reason, ()), row.match.get("downstream") is True
        silences.append(Silence(row.by, reason, row.ends, row.starts, match, row.id, downstream))
    return silences


def add_silence(state: State, silence: Silence) -> int:
    match = {"match": silence.match.model_dump(exclude_defaults=True), "downstream": silence.downstream}
    row = SilenceRow(match=match, starts=silence.starts, ends=silence.ends, by=silence.by, reason=silence.reason)
    state.session.add(row)
    state.session.flush()
    state.note_change()
    return row.id


def silence_dags_of(
    state: State, incidents: Iterable[Incident], by: str, ends: float, reason: str, secrets: Collection[str]
) -> Silence:
    """Silences the DAGs that these incidents are about, and nothing downstream of them."""
    dag_ids = dict.fromkeys(each.subject for each in incidents if each.kind.about is About.DAG)
    if not dag_ids:
        raise OncallError("this is not about a DAG; snooze it instead")
    if ends <= state.now:
        raise OncallError("that silence had run out by the time it was read")
    reason = as_one_line(reason, secrets, "reason", LONGEST_REASON)
    silence = Silence(by, reason, ends, state.now, Match(dag=tuple(map(glob.escape, dag_ids))))
    return silence._replace(id=add_silence(state, silence))


def end_silence(state: State, number: int) -> None:
    row = state.session.get(SilenceRow, number)
    if row is None:
        raise OncallError(f"there is no silence {number}; `silence list` shows them")
    if row.ends <= state.now:
        raise OncallError(f"silence {number} ended {duration(state.now - row.ends)} ago")
    row.starts, row.ends = min(row.starts, state.now), state.now
    state.note_change()


def maintenance_silences(settings: AlertingSettings, now: float) -> Iterator[Silence]:
    """Yields a silence for each maintenance window: its current occurrence, or else its next one."""
    for window in settings.maintenance:
        since = datetime.fromtimestamp(now - window.length, window.timezone or settings.timezone)
        if start := next(CronSim(window.cron, since), None):
            starts, reason = start.timestamp(), mask_secrets(window.reason, ())
            yield Silence(
                "the config", reason, starts + window.length, starts, window.match, None, bool(window.downstream)
            )


def longest_covering(silences: Iterable[Silence], labels: Labels, now: float) -> Silence | None:
    return max((each for each in silences if each.covers(labels, now)), key=lambda each: each.ends, default=None)
