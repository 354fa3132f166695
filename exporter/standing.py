"""Sums up each DAG's status in a word or two, such as `healthy`, for the web UI, the commands and the gauges."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import NamedTuple

from exporter.checks.assets import has_ended
from exporter.checks.model import AirflowVerdicts, DagVerdict
from exporter.model.facts import newest_finished
from exporter.problems import kinds
from exporter.problems.kind import About, Severity
from exporter.problems.problem import Problem


class Tone(StrEnum):
    """The colour of a status, named as in the web UI's style sheet. The members are ordered from worst to best."""

    PAGE = "page"
    NOTICE = "notice"
    UNKNOWN = "unknown"
    RUNNING = "running"
    GOOD = "good"
    INFO = "info"


class Standing(NamedTuple):
    word: str
    tone: Tone


UNKNOWN = Standing("unknown", Tone.UNKNOWN)
HELD_UP = Standing("held up", Tone.NOTICE)
HEALTHY = Standing("healthy", Tone.GOOD)
_RANKS = {tone: rank for rank, tone in enumerate(Tone)}


def tone_of(problem: Problem) -> Tone:
    """Returns the colour in which to show a problem.

    A symptom is not red, so that the one DAG to fix stands out from the many that it holds up.
    """
    if problem.kind in (kinds.BLIND, kinds.UNKNOWN, kinds.CHECK_FAILED):
        return Tone.UNKNOWN
    # The root cause of `not imported` is the DAG's own file.
    is_symptom = problem.cause and problem.kind is not kinds.NOT_IMPORTED
    return Tone.NOTICE if is_symptom and problem.severity is Severity.PAGE else Tone(problem.severity)


def worst_first(problem: Problem) -> tuple[int, int]:
    return _RANKS[tone_of(problem)], problem.kind.severity.rank


def dag_standings(airflow: AirflowVerdicts, problems: Sequence[Problem], in_doubt: bool) -> dict[str, Standing]:
    """Returns each DAG's status by DAG id, including the deleted DAGs that are reported as a problem.

    `in_doubt` means that Airflow cannot be fully read or checked. A DAG with no problem is then `unknown`.
    """
    by_id = {problem.id: problem for problem in problems}
    of_dags = (problem for problem in problems if problem.kind.about is About.DAG)
    worst: dict[str, Problem] = {}
    for each in sorted(of_dags, key=worst_first):
        worst.setdefault(each.subject, each)
    nothing_starts = any(problem.kind in (kinds.SCHEDULER, kinds.SCHEDULER_IDLE) for problem in problems)
    standings = {}
    for dag_id, verdict in airflow.dags.items():
        problem = worst.get(dag_id)
        if problem and tone_of(problem) is not Tone.INFO:
            standings[dag_id] = _by_its_problem(problem, by_id)
        elif in_doubt:
            standings[dag_id] = UNKNOWN
        else:
            standings[dag_id] = _why_it_cannot_run(verdict, nothing_starts, airflow.now) or _by_its_runs(
                verdict, problem
            )
    gone = (problem for problem in worst.values() if problem.subject not in airflow.dags)
    return standings | {problem.subject: Standing(problem.kind.name, tone_of(problem)) for problem in gone}


def _by_its_problem(problem: Problem, by_id: Mapping[str, Problem]) -> Standing:
    root, tone = by_id.get(problem.cause or "", problem), tone_of(problem)
    if problem.dag and problem.dag.import_error and root.kind is kinds.IMPORT_ERROR:
        return Standing(kinds.NOT_IMPORTED.name, tone)
    if root.subject == problem.subject or tone is Tone.UNKNOWN:
        return Standing(problem.kind.name, tone)
    return HELD_UP


def _why_it_cannot_run(verdict: DagVerdict, nothing_starts: bool, now: float) -> Standing | None:
    """Returns a status such as `paused` for a DAG that cannot run, or None if it can run.

    Such a DAG is not called healthy, even before it has missed a run.
    """
    if verdict.dag.paused:
        return Standing("paused", Tone.INFO)
    if verdict.dag.import_error:
        return Standing(kinds.NOT_IMPORTED.name, Tone.NOTICE)
    if has_ended(verdict.facts, now) and not verdict.facts.unfinished_runs:
        return Standing("ended", Tone.INFO)
    if nothing_starts:
        return HELD_UP
    return Standing("cannot start", Tone.INFO) if verdict.dag.max_active_runs == 0 else None


def _by_its_runs(verdict: DagVerdict, for_information: Problem | None) -> Standing:
    if for_information:
        return Standing(for_information.kind.name, Tone.INFO)
    if verdict.facts.unfinished_runs:
        return Standing("running" if verdict.timing.running else "queued", Tone.RUNNING)
    if (last := newest_finished(verdict.facts.runs)) is None:
        return Standing("no runs", Tone.INFO)
    # A DAG that only runs by hand stops being `failing` after a while, which does not make it healthy.
    return Standing("last run failed", Tone.INFO) if last.state == "failed" else HEALTHY
