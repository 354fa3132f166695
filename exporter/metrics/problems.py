"""Turns the list of problems into Prometheus samples."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence

from exporter.checks.freshness import MetricVerdict
from exporter.metrics import catalog
from exporter.metrics.metric import Sample
from exporter.model.links import problem_page
from exporter.problems.brief import began, brief
from exporter.problems.details import LateMetric, MetricAtRisk
from exporter.problems.problem import Problem, metric_subject
from exporter.words import count


def problem_samples(
    problems: Sequence[Problem],
    metrics: Iterable[MetricVerdict] = (),
    public_url: str | None = None,
    uncovered: Container[str] = (),
) -> Iterator[Sample]:
    """Yields the samples about root causes, and the deadlines of the product metrics that have a problem.

    A symptom is listed as a problem only if its id is in `uncovered`. Problems with the same kind and subject share one
    series, which describes the most urgent of them.
    """
    roots: dict[tuple[str, str], list[Problem]] = defaultdict(list)
    for problem in problems:
        if problem.cause is None or problem.id in uncovered:
            roots[problem.kind.name, problem.subject].append(problem)
    for (kind, severity), number in Counter((first.kind.name, first.severity) for first, *_ in roots.values()).items():
        yield catalog.PROBLEMS.sample(number, kind, severity)
    deadlines = {metric_subject(metric): metric.deadline for metric in metrics if metric.stale}
    for rank, (key, alike) in enumerate(roots.items(), 1):
        root = alike[0]
        yield catalog.PROBLEM_RANK.sample(rank, *key)
        yield catalog.PROBLEM_SINCE.sample(deadlines.get(root.subject) if _metric(root) else began(root), *key)
        yield from _root_samples(alike, problem_page(public_url, root.id) or root.url)
    subjects = {root.id: root.subject for alike in roots.values() for root in alike}
    for problem in filter(_metric, problems):
        due = problem.details.due if isinstance(problem.details, MetricAtRisk) else deadlines.get(problem.subject)
        cause = subjects.get(problem.cause or "", "")
        yield catalog.PRODUCT_METRIC_DUE.sample(due, problem.project, _metric(problem), problem.kind.name, cause)


def _metric(problem: Problem) -> str:
    return problem.details.metric if isinstance(problem.details, LateMetric | MetricAtRisk) else ""


def _root_samples(alike: Sequence[Problem], url: str) -> Iterator[Sample]:
    root = alike[0]
    key = root.kind.name, root.subject
    held_up = {dag_id for each in alike for dag_id in each.holds_up}
    late = {metric for each in alike for metric in each.impact.late}
    at_risk = {risk.metric for each in alike for risk in each.impact.at_risk}
    impact = (
        held_up and count(len(held_up), "DAG"),
        late and f"{len(late)} late",
        at_risk and f"{len(at_risk)} at risk",
    )
    words = brief(root), ", ".join(part for part in impact if part)
    about = root.dag.dag_id if root.dag else "", root.project, _metric(root)
    yield catalog.PROBLEM.sample(1, *key, root.severity)
    yield catalog.PROBLEM_INFO.sample(1, *key, ", ".join(root.owners), root.task, url, *about, *words)
    yield catalog.PROBLEM_HOLDS_UP.sample(len(held_up), *key)
    for each in alike:
        for dag_id in each.holds_up:
            yield catalog.DAG_HELD_UP.sample(1, dag_id, each.id, *key)
