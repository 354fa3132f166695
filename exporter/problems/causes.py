"""Follows each problem's chain of causes to its root."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from exporter.problems.kind import About
from exporter.problems.problem import Problem


def with_roots(problems: Sequence[Problem]) -> list[Problem]:
    """Each `cause` becomes the root's id, and each root learns what it holds up. In doubt a problem is a root."""
    by_id = {problem.id: problem for problem in problems}
    roots = {problem.id: _root_of(problem, by_id) for problem in problems}
    symptoms = defaultdict(list)
    for problem in problems:
        if (root := roots[problem.id]) is not problem:
            symptoms[root.id].append(problem)
    return [
        _as_root(problem, symptoms[problem.id])
        if roots[problem.id] is problem
        else replace(problem, cause=roots[problem.id].id)
        for problem in problems
    ]


def _root_of(problem: Problem, by_id: Mapping[str, Problem]) -> Problem:
    chain = [problem]
    while cause := by_id.get(chain[-1].cause or ""):
        if cause in chain:
            # A cycle has no first link, so each problem on it answers for itself.
            return cause
        chain.append(cause)
    return chain[-1]


def _as_root(problem: Problem, symptoms: Sequence[Problem]) -> Problem:
    if not symptoms and problem.cause is None:
        return problem
    held_up = {each.subject for each in symptoms if each.kind.about is About.DAG}
    if problem.kind.about is About.DAG:
        held_up.discard(problem.subject)
    worst = min((each.kind.severity for each in (problem, *symptoms)), key=lambda severity: severity.rank)
    return replace(problem, cause=None, holds_up=tuple(sorted(held_up)), raised_to=worst)
