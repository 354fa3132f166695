"""Summarises the current problems, and which data sources are up, for `status` and the web UI."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from typing import Any, NamedTuple

from alerting.overview import WhoIsPaged
from exporter.evaluation import Evaluation
from exporter.model.gaps import WHOLE_LISTS, Fact
from exporter.problems import kinds
from exporter.problems.details import as_json
from exporter.problems.kind import Severity
from exporter.problems.problem import Problem
from exporter.registry import SOURCES
from exporter.standing import Standing
from exporter.words import count, day_and_time


class SourceState(NamedTuple):
    name: str
    state: str
    """`up`, `down` or `not configured`."""
    error: str | None


@dataclass(frozen=True)
class Summary:
    sources: list[SourceState]
    problems: Sequence[Problem]
    dags: int | None
    standings: Mapping[str, Standing]
    unread: Sequence[Fact] = ()
    """The lists, such as pools or import errors, that Airflow refused or returned only in part."""

    @property
    def blind(self) -> list[str]:
        """The names of the data sources that cannot be read."""
        down = [source.name for source in self.sources if source.state == "down"]
        return list(dict.fromkeys(down + [each.subject for each in self.problems if each.kind is kinds.BLIND]))

    @property
    def known(self) -> list[Problem]:
        """The current problems, except those that only report an unreadable data source."""
        return [problem for problem in self.problems if problem.kind is not kinds.BLIND]

    @property
    def by_root(self) -> list[tuple[Problem, list[Problem]]]:
        """The current root causes, most urgent first, each with its symptoms. Unreadable data sources are left out."""
        known = {problem.id: problem for problem in self.known}
        # A problem whose cause is an unreadable source is listed as a root cause itself.
        groups: dict[str, list[Problem]] = {each.id: [] for each in known.values() if each.cause not in known}
        for problem in known.values():
            if problem.cause in groups:
                groups[problem.cause].append(problem)
        return [(known[root_id], symptoms) for root_id, symptoms in groups.items()]

    @property
    def calm(self) -> bool:
        """True if every data source and DAG could be checked, and no problem is more severe than `info`."""
        return not self.blind and all(
            each.severity is Severity.INFO and each.kind is not kinds.UNKNOWN for each in self.problems
        )

    @property
    def headline(self) -> str:
        found = count(len(self.known), "problem")
        if self.blind:
            return f"BLIND: cannot read {', '.join(self.blind)}" + (f"; {found} known" if self.known else "")
        dags = count(self.dags or 0, "DAG")
        if self.calm:
            to_know = [f"{len(self.problems)} for information"] if self.problems else []
            return "; ".join([f"Nothing wrong in {dags}", *to_know, *(f"cannot tell {fact}" for fact in self.unread)])
        roots = sum(problem.cause is None for problem in self.problems)
        return f"{found} in {dags}" + (f", from {count(roots, 'cause')}" if roots < len(self.problems) else "")

    def as_json(self, answers: Mapping[str, WhoIsPaged], zone: tzinfo) -> dict[str, Any]:
        nothing_known = self.dags is None and not self.known
        return {
            "blind": self.blind,
            "dags": self.dags,
            "standings": {dag_id: standing.word for dag_id, standing in self.standings.items()},
            "sources": [source._asdict() for source in self.sources],
            "problems": None if nothing_known else [_as_json(each, answers[each.id], zone) for each in self.problems],
        }


def summarize(evaluation: Evaluation) -> Summary:
    readings = {reading.source: reading for reading in evaluation.readings}
    names = dict.fromkeys([*(source.name for source in SOURCES), *readings])
    sources = [
        SourceState(name, "up" if reading.up else "down", reading.error)
        if (reading := readings.get(name))
        else SourceState(name, "not configured", None)
        for name in names
    ]
    airflow = evaluation.airflow.value
    unread = [fact for fact in WHOLE_LISTS if airflow and fact in airflow.installation.gaps]
    return Summary(sources, evaluation.problems, len(airflow.dags) if airflow else None, evaluation.standings, unread)


def _as_json(problem: Problem, answer: WhoIsPaged, zone: tzinfo) -> dict[str, Any]:
    silence, details = answer.silence, as_json(problem.details)
    return {
        "kind": problem.kind.name,
        "subject": problem.subject,
        "detail": problem.detail,
        "runbook": problem.runbook,
        "owners": ", ".join(problem.owners),
        "url": problem.url,
        "id": problem.id,
        "severity": problem.severity,
        "cause": problem.cause,
        "holds_up": list(problem.holds_up),
        "nearest_cause": problem.nearest_cause,
        "other_causes": list(problem.other_causes),
        "impact": {
            "owners": list(problem.impact.owners),
            "late": list(problem.impact.late),
            "at_risk": [each._asdict() for each in problem.impact.at_risk],
        },
        "to_clear": details["runs"] if problem.kind is kinds.TO_CLEAR else [],
        **{key: details.get(key) for key in ("event", "changes", "old_commit")},
        "runbook_url": problem.runbook_url or answer.paging.route.runbook,
        "paging": answer.as_json(partial(day_and_time, zone=zone)),
        "acknowledged_by": answer.acknowledged_by,
        "silence": silence and {"id": silence.id, "by": silence.by, "reason": silence.reason, "until": silence.ends},
    }
