"""Finds the failed DAG that a clear should start from, given the DAGs or problems that a person named."""

from collections.abc import Collection, Mapping

from exporter.errors import OncallError
from exporter.evaluation import Evaluation
from exporter.problems import kinds
from exporter.problems.kind import Severity
from exporter.problems.problem import Problem, chain_of
from exporter.words import some_of

CLEARABLE = (kinds.FAILING, kinds.FAILED_TASK, kinds.TO_CLEAR, kinds.FAILED_RUNS, kinds.PAUSED_BY_AIRFLOW)
_NAMED = 8


class SeveralCauses(OncallError):
    pass


def cause_of(problem: Problem, problems: Mapping[str, Problem]) -> Problem | None:
    """Returns the most upstream problem that clearing tasks can fix, among `problem` and the problems that cause it.

    Returns None if clearing can fix none of them. `problems` holds all current problems by id.
    """
    return next((each for each in chain_of(problem, problems) if each.kind in CLEARABLE), None)


def find_cause(evaluation: Evaluation, subjects: Collection[str]) -> Problem:
    """Returns the problem that a clear for `subjects`, which are DAG ids or problem ids, should start from.

    Raises `OncallError` unless they lead to exactly one DAG.
    """
    problems = {each.id: each for each in evaluation.problems}
    named = _problems_called(subjects, evaluation.problems)
    # A lost worker cannot be cleared, but the runs that it has failed can.
    named_ids = {each.id for each in named}
    symptoms = [each for each in problems.values() if each.cause in named_ids]
    urgent = [each for each in named if each.severity is not Severity.INFO]
    for group in urgent, symptoms, named:
        causes = {cause.subject: cause for each in reversed(group) if (cause := cause_of(each, problems))}
        if len(subjects) == 1 and (own := causes.get(named[0].subject) if named else None):
            return own
        if len(causes) > 1:
            raise SeveralCauses(f"a plan covers one cause, and here are several: {some_of(sorted(causes), _NAMED)}")
        if causes:
            return causes.popitem()[1]
    about = some_of(sorted(subject[:250] for subject in subjects), _NAMED) or "this"
    raise OncallError(f"no failed run is listed for {about}")


def _problems_called(subjects: Collection[str], problems: Collection[Problem]) -> list[Problem]:
    """Returns the problems whose subject or id is in `subjects`.

    Letter case is ignored only if nothing matches exactly.
    """
    loose = {subject.strip().casefold() for subject in subjects}
    return [each for each in problems if each.subject in subjects or each.id in subjects] or [
        each for each in problems if each.subject.casefold() in loose or each.id.casefold() in loose
    ]
