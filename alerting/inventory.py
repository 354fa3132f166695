"""Lists the watched DAGs and projects, to show what a route or a silence would match even while nothing is wrong.

The service stores this inventory, so that the command line need not read Airflow, and so that it is still there during
a source's outage.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from alerting.matching import Labels, Match
from alerting.store.state import State
from exporter.checks.freshness import FreshnessVerdicts, MetricVerdict
from exporter.evaluation import Evaluation
from exporter.model.freshness import fold
from exporter.problems import kinds
from exporter.problems.kind import About, Kind
from exporter.problems.problem import metric_subject

_RECORD = "service", "inventory"


class Inventory(NamedTuple):
    dags: Mapping[str, Sequence[Sequence[str]]] = {}
    """The owners and the tags of each DAG, by DAG id."""
    producers: Mapping[str, Sequence[str]] = {}
    """For each project, the DAGs that produce its metrics, most metrics first. "" stands for metrics with no DAG."""
    downstream: Mapping[str, Sequence[str]] = {}
    """For each DAG, the DAGs that wait for it or are started by it. A DAG with none is left out."""

    @classmethod
    def read(cls, state: State | None) -> "Inventory":
        return cls(*state.get(*_RECORD, ())) if state else cls()

    def save(self, state: State) -> None:
        state.put(*_RECORD, self)

    def updated(self, evaluation: Evaluation) -> "Inventory":
        """Returns the inventory brought up to date from `evaluation`. Entries from an unreadable source are kept."""
        dags, producers, downstream = self
        if airflow := evaluation.airflow.value:
            dags = {dag_id: (each.dag.owners, each.dag.tags) for dag_id, each in airflow.dags.items()}
            downstream = {dag_id: after for dag_id in dags if (after := airflow.graph.downstream(dag_id))}
        if evaluation.freshness is None:
            producers = {}
        elif verdicts := evaluation.freshness.value:
            metrics: dict[str, Counter[str]] = defaultdict(Counter)
            for metric, producer in _with_producers(verdicts, dags):
                metrics[metric.project][producer] += 1
            producers = {each.project: producers.get(each.project, [""]) for each in verdicts.unknown}
            producers |= {project: [dag_id for dag_id, _ in by.most_common()] for project, by in metrics.items()}
        return Inventory(dags, producers, downstream)

    def of_dag(self, dag_id: str, kind: Kind = kinds.FAILING, project: str = "") -> Labels:
        owners, tags = self.dags.get(dag_id, ((), ()))
        return Labels(kind, dag_id, owners, tags, project)

    def of_project(self, project: str) -> Labels:
        return self.of_dag(self.producers.get(project, [""])[0], kinds.STALE_METRIC, project)

    def of_metrics(self, verdicts: FreshnessVerdicts) -> dict[str, Labels]:
        """Returns, by `project / metric`, the labels that routes and silences would match if that metric were late."""
        return {
            metric_subject(metric): self.of_dag(producer, kinds.STALE_METRIC, metric.project)
            for metric, producer in _with_producers(verdicts, self.dags)
        }

    def matched_by(self, match: Match) -> Iterator[Labels]:
        """Yields the labels of every possible problem that `match` would cover."""
        return filter(match.covers, self._possible_problems())

    def downstream_of(self, match: Match) -> list[str]:
        """Returns the DAGs that `match` does not cover, but that are downstream of a DAG that it covers."""
        matching = {labels.dag for labels in self.matched_by(match) if labels.kind and labels.kind.about is About.DAG}
        reached, unvisited = set(matching), list(matching)
        while unvisited:
            new = set(self.downstream.get(unvisited.pop(), ())) - reached
            reached |= new
            unvisited += new
        return sorted(reached - matching)

    def _possible_problems(self) -> Iterator[Labels]:
        for kind in kinds.KINDS.values():
            if kind.about is About.DAG:
                yield from (self.of_dag(dag_id, kind) for dag_id in self.dags)
            elif kind.about is About.METRIC:
                for project, producers in self.producers.items():
                    yield from (self.of_dag(dag_id, kind, project) for dag_id in producers)
            else:
                yield Labels(kind)


def _with_producers(verdicts: FreshnessVerdicts, dags: Collection[str]) -> Iterator[tuple[MetricVerdict, str]]:
    spellings = {fold(dag_id): dag_id for dag_id in dags}
    for metric in verdicts.metrics:
        written = metric.producer.dag_id if metric.producer else ""
        yield metric, written if written in dags else spellings.get(fold(written), "")
