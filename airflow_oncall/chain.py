"""Prints the problems of a DAG or a metric, and what lies upstream and downstream of it, for `explain`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime, tzinfo
from math import inf

from rich.console import Console
from rich.padding import Padding

from airflow_oncall.impact import impact_text
from airflow_oncall.reasons import Reason
from airflow_oncall.status_view import error_text, print_runs_to_clear
from airflow_oncall.terminal import plain
from airflow_oncall.why import why_in_full
from exporter.causes.deadlines import Delivery
from exporter.checks.freshness import MetricVerdict
from exporter.checks.model import AirflowVerdicts
from exporter.evaluation import Evaluation
from exporter.problems import kinds
from exporter.problems.failed_runs import OldFailedRuns
from exporter.problems.kind import About
from exporter.problems.problem import Problem, chain_of, metric_subject, problem_id
from exporter.words import count, some_of

NAMED = 12


class ChainPrinter:
    """Prints a DAG's or a metric's problems, each as a chain from its root cause down to the symptom."""

    def __init__(
        self,
        evaluation: Evaluation,
        airflow: AirflowVerdicts,
        zone: tzinfo,
        everything: bool,
        reasons_of: Callable[[Sequence[Problem]], Mapping[str, Reason]] = lambda _: {},
        route_runbook_of: Callable[[Problem], str] = lambda _: "",
        secrets: Collection[str] = (),
    ) -> None:
        self._reasons_of, self._route_runbook_of, self._secrets = reasons_of, route_runbook_of, secrets
        self._airflow, self._zone, self._everything = airflow, zone, everything
        self._console = Console(highlight=False)
        self._problems = {problem.id: problem for problem in evaluation.problems}
        self._deliveries, self._standings = evaluation.deliveries, evaluation.standings

    def print_dag(self, dag_id: str) -> None:
        self._heading(f"{dag_id} now: {self._standings[dag_id].word}")
        self._print_problems(About.DAG, dag_id)
        graph = self._airflow.graph
        downstream = graph.all_downstream(dag_id)
        self._print_by_distance("Upstream", graph.all_upstream(dag_id))
        self._print_by_distance("Downstream", downstream)
        reached = {dag_id}.union(*downstream)
        metrics = [subject for subject, each in self._deliveries.items() if each.dag.dag_id in reached]
        if metrics:
            self._heading(f"Metrics that depend on it: {len(metrics)}")
            self._line(self._some_of(metrics), 2)

    def print_metric(self, metric: MetricVerdict) -> None:
        subject = metric_subject(metric)
        delivery = self._deliveries.get(subject)
        self._console.print(plain(f"{subject}  {'late' if metric.stale else 'fresh'}", "bold"))
        self._line(f"Its next data {'was' if metric.stale else 'is'} due at {self._clock(metric.deadline)}.")
        if delivery:
            self._line(f"It is produced by {'/'.join([delivery.dag.dag_id, *delivery.task_ids])}{self._eta(delivery)}.")
        elif metric.producer:
            self._line(f"Its producer, {metric.producer.dag_id}, is not a DAG in Airflow.")
        else:
            self._line("The DAG that produces it is not known. Name that DAG in freshness.produced_by.")
        self._print_problems(About.METRIC, subject)
        if delivery:
            producer = delivery.dag.dag_id
            self._print_by_distance("Upstream", [[producer], *self._airflow.graph.all_upstream(producer)])

    def _eta(self, delivery: Delivery) -> str:
        if delivery.expected is None:
            return ""
        if delivery.expected.at == inf:
            return ", which cannot finish until somebody acts"
        unsure = delivery.expected.is_only_earliest
        return (
            f", which is expected to finish {'no earlier than' if unsure else 'at'} {self._clock(delivery.expected.at)}"
        )

    def _print_problems(self, about: About, subject: str) -> None:
        own = [each for each in self._problems.values() if each.kind.about is about and each.subject == subject]
        if about is About.DAG:
            file_problem = problem_id(kinds.IMPORT_ERROR, self._airflow.dags[subject].dag.broken_file)
            own += filter(None, [self._problems.get(file_problem)])
        # For each root cause, print the longest chain that leads from it to one of these problems.
        chains = sorted((chain_of(problem, self._problems) for problem in own), key=len)
        by_root = {chain[0].id: chain for chain in chains}
        for problem in own:
            for other in problem.other_causes:
                by_root.setdefault(other, [self._problems[other], problem])
        for root_id in filter(by_root.__contains__, self._problems):
            self._print_chain(by_root[root_id])

    def _print_chain(self, chain: Sequence[Problem]) -> None:
        root = chain[0]
        self._heading("From the cause down" if len(chain) > 1 else "What is wrong")
        for depth, link in enumerate(chain):
            self._line(f"{'-> ' * bool(depth)}{link.title}: {link.detail}", 2 + 2 * min(depth, 8))
        if error := error_text(root, self._secrets):
            self._line(error, 2)
        if impact := impact_text(root, self._zone):
            self._line(impact, 2)
        if root.url:
            self._console.print(plain(f"  {root.url}"), soft_wrap=True)
        if runbook := root.runbook_url or self._route_runbook_of(root):
            self._console.print(plain(f"  Runbook: {runbook}"), soft_wrap=True)
        print_runs_to_clear(self._console, root, with_links=True)
        if isinstance(root.details, OldFailedRuns):
            self._line("To clear the newest:" if root.details.count > len(root.details.newest) else "To clear:", 2)
            for run in root.details.newest:
                self._console.print(plain(f"  {run.command}"), soft_wrap=True)
        self.print_why(chain)

    def print_why(self, problems: Sequence[Problem]) -> None:
        reasons = self._reasons_of(problems)
        for problem in problems:
            if reason := reasons.get(problem.id):
                self._heading(f"Why {problem.subject} failed")
                for line in reason.lines(self._zone, in_full=True):
                    self._console.print(plain(f"  {line}"), soft_wrap=True)
            self._print_records(problem)

    def _print_records(self, problem: Problem) -> None:
        if lines := list(why_in_full(problem, self._zone)):
            self._heading(f"What Airflow recorded about {problem.subject}")
        for line in lines:
            if line.lstrip().startswith("http"):
                # An address stays on one line, so that it can be clicked.
                self._console.print(plain(f"  {line}"), soft_wrap=True)
            else:
                self._line(line, 2)

    def _print_by_distance(self, title: str, rings: Sequence[Sequence[str]]) -> None:
        if rings:
            self._heading(f"{title}: {count(sum(map(len, rings)), 'DAG')}")
        for steps, ring in enumerate(rings, start=1):
            self._line(f"{count(steps, 'step')} away: {self._some_of(ring)}", 2)

    def _some_of(self, names: Sequence[str]) -> str:
        return some_of(names, len(names) if self._everything else NAMED)

    def _heading(self, text: str) -> None:
        self._console.print()
        self._console.print(plain(text, "bold"))

    def _line(self, text: str, indent: int = 0) -> None:
        self._console.print(Padding.indent(plain(text), indent))

    def _clock(self, moment: float) -> str:
        return f"{datetime.fromtimestamp(moment, self._zone):%Y-%m-%d %H:%M %Z}"
