"""Follows each problem's causes to their roots, and tells each root what it holds up."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from exporter.problems import kinds
from exporter.problems.kind import About
from exporter.problems.problem import AtRisk, Impact, Problem


def with_roots(problems: Sequence[Problem]) -> list[Problem]:
    """Each `cause` becomes the root's id. In doubt a problem is a root."""
    by_id = {problem.id: problem for problem in problems}
    roots = {problem.id: _root_of(problem, by_id) for problem in problems}
    explained: dict[str, list[Problem]] = defaultdict(list)
    followed = []
    for problem in problems:
        root = roots[problem.id]
        others = {roots[each].id for each in problem.other_causes if each in roots} - {root.id, problem.id}
        if root is not problem:
            nearest = problem.nearest_cause if problem.nearest_cause in by_id else problem.cause
            other_causes = tuple(sorted(others))
            if (root.id, nearest, other_causes) != (problem.cause, problem.nearest_cause, problem.other_causes):
                problem = replace(problem, cause=root.id, nearest_cause=nearest, other_causes=other_causes)
            for root_id in (root.id, *others):
                explained[root_id].append(problem)
        elif problem.cause or problem.other_causes:
            problem = replace(problem, cause=None, nearest_cause=None, other_causes=())
        followed.append(problem)
    return [_as_root(each, explained[each.id]) if each.id in explained else each for each in followed]


def _root_of(problem: Problem, by_id: Mapping[str, Problem]) -> Problem:
    chain = {problem.id: problem}
    while cause := by_id.get(problem.cause or ""):
        if cause.id in chain:
            # A cycle has no first link, so each problem on it answers for itself.
            return cause
        problem = chain[cause.id] = cause
    return problem


def _as_root(root: Problem, symptoms: Sequence[Problem]) -> Problem:
    own = root.subject if root.kind.about is About.DAG else None
    held_up = [each for each in symptoms if each.kind.about is About.DAG and each.subject != own]
    metrics = [each for each in symptoms if each.kind.about is About.METRIC]
    at_risk = [AtRisk(each.subject, each.details.due) for each in metrics if each.kind is kinds.AT_RISK]
    impact = Impact(
        owners=tuple(sorted({owner for each in held_up for owner in each.owners})),
        late=tuple(sorted(each.subject for each in metrics if each.kind is not kinds.AT_RISK)),
        at_risk=tuple(sorted(at_risk, key=lambda each: (each.due, each.metric))),
    )
    worst = min({each.kind.severity for each in (root, *symptoms)}, key=lambda severity: severity.rank)
    return replace(
        root,
        holds_up=tuple(sorted({each.subject for each in held_up})),
        impact=impact,
        raised_to=None if root.kind.aftermath else worst,
    )
