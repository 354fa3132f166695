"""The list of problems as samples."""

from collections import Counter
from collections.abc import Iterator, Sequence

from exporter.metrics import catalog
from exporter.metrics.metric import Sample
from exporter.problems.problem import Problem


def problem_samples(problems: Sequence[Problem]) -> Iterator[Sample]:
    """Problems of one kind and subject, in several runs, are one series; the most urgent speaks for them."""
    roots: dict[tuple[str, str], Problem] = {}
    for problem in problems:
        if problem.cause is None:
            roots.setdefault((problem.kind.name, problem.subject), problem)
            for dag_id in problem.holds_up:
                yield catalog.DAG_HELD_UP.sample(1, dag_id, problem.id)
    for (kind, severity), count in Counter((root.kind.name, root.severity) for root in roots.values()).items():
        yield catalog.PROBLEMS.sample(count, kind, severity)
    for labels, root in roots.items():
        yield catalog.PROBLEM.sample(1, *labels, root.severity)
        yield catalog.PROBLEM_INFO.sample(1, *labels, ", ".join(root.owners), root.task, root.url)
        yield catalog.PROBLEM_HOLDS_UP.sample(len(root.holds_up), *labels)
