"""Arranges a root cause and its symptoms as a tree for the web UI, and shortens a tree that is too large to read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from airflow_oncall.web.situation import Situation
from exporter.problems.kind import About
from exporter.problems.problem import Problem
from exporter.standing import worst_first

MOST_BRANCHES = 6
MOST_LEAVES = 3
DEEPEST = 8

Subject = tuple[About, str]


@dataclass(eq=False)
class Node:
    """One box in the web UI's tree of a root cause and its symptoms.

    A box stands for one affected thing, such as a DAG or a metric. `problem` is that thing's worst problem.
    """

    problem: Problem
    children: list["Node"] = field(default_factory=list)
    bundled: list["Node"] = field(default_factory=list)
    """The other nodes below this one. They are named together in one box instead of being drawn."""
    steps_left_out: int = 0
    """How many nodes between this one and its parent are hidden, because the chain is very long."""

    @property
    def is_metric(self) -> bool:
        return self.problem.kind.about is About.METRIC

    @property
    def depth(self) -> int:
        """The number of boxes on the longest path from this box down to a leaf, including both."""
        return 1 + max((child.depth for child in self.children), default=int(bool(self.bundled)))

    def below(self) -> Iterator["Node"]:
        unvisited = [*self.children, *self.bundled]
        for node in unvisited:
            yield node
            unvisited += (*node.children, *node.bundled)


def symptoms_of(root: Problem, situation: Situation) -> list[Problem]:
    """Returns every problem that has `root` as its main root cause or as one of its other causes."""
    found = (each for each in situation.problems.values() if root.id in (each.cause, *each.other_causes))
    return sorted(found, key=lambda each: (each.kind.about, each.subject, worst_first(each)))


def roots_of(problems: Iterable[Problem], situation: Situation) -> list[tuple[Problem, Problem]]:
    """Returns a pair for each root cause of `problems`: the root cause, and its first symptom among `problems`.

    A problem that has no cause counts as its own root cause.
    """
    found: dict[str, Problem] = {}
    for problem in problems:
        for root_id in (problem.cause or problem.id, *problem.other_causes):
            found.setdefault(root_id, problem)
    return [(situation.problems[root_id], problem) for root_id, problem in found.items()]


def cascade_of(root: Problem, situation: Situation, through: Problem | None = None) -> Node:
    """Builds the tree of a root cause's symptoms, shortened if it is large, and returns the root cause's node.

    With `through`, the tree has only the chain down to that symptom, and what lies below the symptom.
    """
    nodes = {_subject(root): Node(root)}
    causes: dict[Subject, list[Subject]] = defaultdict(list)
    for symptom in symptoms_of(root, situation):
        nodes.setdefault(_subject(symptom), Node(symptom))
        causes[_subject(symptom)] += _nearest_causes(symptom, root, situation)
    parents = _parents(_subject(root), nodes, causes)
    for subject, parent in parents.items():
        nodes[parent].children.append(nodes[subject])

    way = [_subject(through or root)]
    while way[-1] in parents:
        nodes[parents[way[-1]]].children = [nodes[way[-1]]]
        way.append(parents[way[-1]])
    if len(way) > DEEPEST:
        resumed = nodes[way[DEEPEST - 2]]
        nodes[way[-1]].children, resumed.steps_left_out = [resumed], len(way) - DEEPEST
    _bundle(nodes[way[0]], DEEPEST - len(way))
    return nodes[_subject(root)]


def _subject(problem: Problem) -> Subject:
    return problem.kind.about, problem.subject


def _nearest_causes(symptom: Problem, root: Problem, situation: Situation) -> Iterator[Subject]:
    """Yields the candidates for a symptom's parent in the tree of the root cause `root`, best first.

    A metric's producing DAG comes first. Next comes the symptom's direct cause if `root` is its main root cause, and
    otherwise a DAG's upstream DAGs.
    """
    if symptom.kind.about is About.METRIC and symptom.dag:
        yield About.DAG, symptom.dag.dag_id
    if symptom.cause == root.id:
        yield _subject(situation.problems[symptom.nearest_cause or root.id])
    elif symptom.kind.about is About.DAG and situation.airflow:
        upstream = situation.airflow.graph.upstream(symptom.subject)
        yield from ((About.DAG, dag_id) for dag_id in sorted(upstream, key=lambda dag_id: dag_id != root.subject))


def _parents(
    root: Subject, nodes: Mapping[Subject, Node], causes: Mapping[Subject, list[Subject]]
) -> dict[Subject, Subject]:
    parents: dict[Subject, Subject] = {}

    def leads_to(subject: Subject, other: Subject) -> bool:
        while subject != other and subject in parents:
            subject = parents[subject]
        return subject == other

    for subject in (each for each in nodes if each != root):
        # DAGs can wait for each other in turn, and a tree has no cycle.
        usable = (cause for cause in causes[subject] if cause in nodes and not leads_to(cause, subject))
        parents[subject] = next(usable, root)
    return parents


def _bundle(node: Node, levels_left: int) -> None:
    """Shrinks the tree below `node` in place, by moving descendants to `bundled`, which is drawn as a single box.

    The branches that lead to the most metrics and DAGs keep their own boxes, as do a few leaves.
    """

    def reach(child: Node) -> tuple[int, int]:
        below = list(child.below())
        return sum(each.is_metric for each in below), len(below)

    branches = sorted((child for child in node.children if child.children), key=reach, reverse=True)
    drawn = branches[:MOST_BRANCHES] if levels_left > 0 else []
    others = [each for child in node.children if child not in drawn for each in (child, *child.below())]
    for other in others:
        other.children = []
    for child in drawn:
        _bundle(child, levels_left - 1)
    metrics, dags = [each for each in others if each.is_metric], [each for each in others if not each.is_metric]
    direct = set(node.children)
    node.children = drawn
    for group in (dags, metrics):
        fits = len(group) <= MOST_LEAVES and direct.issuperset(group)
        (node.children if fits else node.bundled).extend(group)
