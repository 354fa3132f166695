import logging
from contextlib import closing
from difflib import get_close_matches
from typing import Annotated

import typer

from airflow_oncall.chain import ChainPrinter
from airflow_oncall.commands.options import ConfigFile
from airflow_oncall.config import Config, load_config
from airflow_oncall.durations.explanation import print_explanation
from airflow_oncall.logs import set_up_logging
from airflow_oncall.reasons import find_reasons
from airflow_oncall.wiring import read_with_overview
from alerting.matching import labels_of
from exporter.checks.freshness import MetricVerdict
from exporter.checks.model import DagVerdict
from exporter.errors import ConfigError, SourceError
from exporter.evaluation import Evaluation
from exporter.model.facts import DagFacts
from exporter.model.freshness import fold
from exporter.problems.failed_runs import FailedRun
from exporter.problems.problem import Problem, metric_subject
from exporter.sources.airflow_access import Archive, open_archive
from exporter.sources.workers import WorkersSettings
from exporter.words import did_you_mean


def explain(
    subject: Annotated[str, typer.Argument(metavar="DAG", help="A DAG's id, or a metric as PROJECT/METRIC.")],
    run_id: Annotated[
        str | None,
        typer.Argument(metavar="RUN", help="A run's id, or a unique part of it. Default: the newest run."),
    ] = None,
    config: ConfigFile = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Show every task, upstream DAG and downstream DAG.")
    ] = False,
) -> None:
    """Explain a DAG or a metric: why it failed, where a run's time went, what it waits for and what depends on it."""
    settings = load_config(config)
    set_up_logging(settings, logging.CRITICAL)
    # Skip statsd and the workers: neither explains a problem, and the first read of statsd is slow.
    evaluation, overview = read_with_overview(
        settings.model_copy(update={"statsd": None, "workers": WorkersSettings()})
    )
    airflow = evaluation.airflow.value
    if airflow is None:
        raise SourceError(str(evaluation.airflow.error))
    printer = ChainPrinter(
        evaluation,
        airflow,
        settings.timezone,
        everything,
        reasons_of=lambda problems: find_reasons(settings, airflow, problems, overview.records.ledger),
        route_runbook_of=lambda problem: overview.routes.of(labels_of(problem)).runbook,
        secrets=settings.secrets(),
    )
    verdict = airflow.dags.get(subject)
    if "/" in subject:
        printer.print_metric(find_metric(evaluation, subject))
        return
    if verdict and not verdict.facts.runs and run_id is None:
        print(f"{subject} has no runs.")
    else:
        shown = _print_run(settings, subject, run_id, verdict, everything)
        if run_id is not None:
            printer.print_why(_failures_of(evaluation, subject, shown)[:1])
    if verdict and run_id is None:
        printer.print_dag(subject)


def _print_run(settings: Config, dag_id: str, run_id: str | None, verdict: DagVerdict | None, every_task: bool) -> str:
    """Prints one run's duration, task by task, and returns that run's full id.

    `run_id` may be a part of an id. With None, the newest run is printed. `verdict` is the result of the latest check
    of the DAG, if there is one.
    """
    with closing(open_archive(settings.require_airflow())) as archive:
        facts, now = _find(archive, dag_id, run_id), archive.now()
    print_explanation(facts, settings.verdicts.for_dag(facts.dag), now, settings.timezone, every_task, verdict)
    return facts.runs[0].run_id if facts.runs else ""


def _failures_of(evaluation: Evaluation, dag_id: str, run_id: str) -> list[Problem]:
    of_the_dag = (each for each in (*evaluation.problems, *evaluation.past_problems) if each.subject == dag_id)
    return [each for each in of_the_dag if isinstance(each.details, FailedRun) and each.details.run_id == run_id]


def find_metric(evaluation: Evaluation, written: str) -> MetricVerdict:
    if evaluation.freshness is None:
        raise ConfigError(f"there is no metric {written!r}: freshness is not configured")
    if evaluation.freshness.value is None:
        raise SourceError(str(evaluation.freshness.error))
    metrics = {_tidy(metric_subject(metric)): metric for metric in evaluation.freshness.value.metrics}
    if _tidy(written) in metrics:
        return metrics[_tidy(written)]
    if _tidy(written) in (_tidy(metric_subject(each)) for each in evaluation.freshness.value.unknown):
        raise SourceError(f"the source of {written!r} cannot be read")
    near = get_close_matches(_tidy(written), metrics, n=3)
    raise ConfigError(f"there is no metric {written!r}{did_you_mean(near)}")


def _tidy(subject: str) -> str:
    return "/".join(map(fold, subject.split("/")))


def _find(archive: Archive, dag_id: str, run_id: str | None) -> DagFacts:
    try:
        return archive.up_to(dag_id, run_id)
    except ConfigError as error:
        if run_id is None:
            raise
        known = [run.run_id for run in archive.runs(dag_id, since=0)]
        containing = [each for each in known if run_id.lower() in each.lower()]
        if len(containing) == 1:
            return archive.up_to(dag_id, containing[0])
        near = containing[:3] or get_close_matches(run_id, known[:1000], n=3) or known[:1]
        raise ConfigError(f"{error}{did_you_mean(near)}") from None
