"""Checks the data from each source (Airflow, statsd, freshness queries, workers) for signs of a wrong setting."""

import difflib
from collections.abc import Iterator
from statistics import median

from airflow_oncall.config import Config
from airflow_oncall.doctor.dependencies import check_dependencies
from airflow_oncall.doctor.findings import Finding, Level
from exporter.checks.doubts import untested_detail
from exporter.checks.freshness import FreshnessVerdicts
from exporter.checks.model import AirflowVerdicts
from exporter.evaluation import Evaluation
from exporter.feed import Reading
from exporter.problems.problem import metric_subject
from exporter.registry import SOURCES, Freshness
from exporter.sources.airflow_common.untested import NEWEST_TESTED
from exporter.stats.statsd import DISTRUST_FACTOR, StatsdVerdicts
from exporter.words import count


def check_sources(config: Config, evaluation: Evaluation) -> Iterator[Finding]:
    if airflow := evaluation.airflow.value:
        yield from _airflow(config, airflow)
        yield from check_dependencies(config, airflow, evaluation)
    else:
        yield _not_read("airflow", evaluation.airflow)
    if statsd := evaluation.statsd and evaluation.statsd.value:
        yield from _statsd(statsd)
    else:
        yield _not_read("statsd", evaluation.statsd)
    if freshness := evaluation.freshness and evaluation.freshness.value:
        yield from _freshness(freshness)
    else:
        yield _not_read("freshness", evaluation.freshness)
    if workers := evaluation.workers and evaluation.workers.value:
        yield Finding(Level.OK, "workers", f"{workers.active} active, and the minimum is {workers.minimum}")
    else:
        yield _not_read("workers", evaluation.workers)


def _not_read(name: str, reading: Reading[object] | None) -> Finding:
    [source] = (each for each in SOURCES if each.name == name)
    if reading is None:
        return Finding(Level.OFF, name, f"not configured, so {source.without}")
    return Finding(Level.FAIL, name, str(reading.error), source.remedy)


def _airflow(config: Config, airflow: AirflowVerdicts) -> Iterator[Finding]:
    if not airflow.dags:
        yield Finding(Level.WARN, "airflow", "there are no DAGs", "see whether Airflow has parsed its DAG folder")
    elif not any(dag.facts.structure for dag in airflow.dags.values()):
        remedy = "on 1.10, set store_serialized_dags = True under [core] for critical paths, end dates and time zones"
        yield Finding(
            Level.WARN, "airflow", "no DAG is serialized, so the dependencies between tasks are unknown", remedy
        )
    else:
        yield Finding(Level.OK, "airflow", f"read {count(len(airflow.dags), 'DAG')}")
    if airflow.untested:
        remedy = f"upgrade airflow-oncall; this one knows Airflow up to {NEWEST_TESTED}"
        yield Finding(Level.WARN, "schema", untested_detail(airflow), remedy)
    yield from _unused_overrides(config, airflow)
    if not config.require_airflow().ui_url:
        yield Finding(Level.WARN, "links", "dashboards and messages cannot link to Airflow", "set airflow.ui_url")


def _unused_overrides(config: Config, airflow: AirflowVerdicts) -> Iterator[Finding]:
    dags = [verdict.dag for verdict in airflow.dags.values()]
    for entry in config.verdicts.dags:
        if dags and not any(map(entry.covers, dags)):
            written = " with ".join(f"{key} {value!r}" for key in ("match", "tag") if (value := getattr(entry, key)))
            names = {tag for dag in dags for tag in dag.tags} if entry.tag else airflow.dags
            typed = entry.tag or entry.match or ""
            near = difflib.get_close_matches(typed, set(names) - {typed}, n=1)
            remedy = f"did you mean {near[0]}?" if near else "correct or remove the entry"
            yield Finding(Level.WARN, "verdicts", f"in verdicts.dags, {written} matches no DAG", remedy)


def _statsd(statsd: StatsdVerdicts) -> Iterator[Finding]:
    skipped = statsd.unknown_timers + statsd.ambiguous_timers
    if not statsd.timers:
        remedy = (
            "see that statsd_exporter is scraped, and set statsd.dag_metric and task_metric to your mapping's names"
        )
        yield Finding(Level.FAIL, "statsd names", "no duration timer was found", remedy)
    elif len(skipped) * 2 > statsd.timers:
        text = f"{len(skipped)} of {count(statsd.timers, 'timer')} fit no single DAG or task, such as {skipped[0]!r}"
        remedy = "use deploy/statsd-mapping.yml, or set statsd.selector if several Airflows share the server"
        yield Finding(Level.WARN, "statsd names", text, remedy)
    else:
        yield Finding(Level.OK, "statsd names", f"found {count(statsd.timers, 'timer')}")

    task_means = [mean for tasks in statsd.tasks.values() for mean in tasks.values()]
    for kind, means in (("DAG", list(statsd.dags.values())), ("task", task_means)):
        if ratios := [mean.ratio for mean in means if mean.ratio is not None]:
            text = f"{kind} durations are {median(ratios):.3g} times the database's"
            if 1 / DISTRUST_FACTOR <= median(ratios) <= DISTRUST_FACTOR:
                yield Finding(Level.OK, "statsd units", text)
            else:
                remedy = "set timer_unit_consistency = True under [metrics], and do not scale timers in the mapping"
                yield Finding(Level.FAIL, "statsd units", text, remedy)


def _freshness(freshness: FreshnessVerdicts) -> Iterator[Finding]:
    for source in freshness.sources:
        if not source.up:
            yield Finding(Level.FAIL, source.source, str(source.error), Freshness.remedy)
    if unreadable := [each for each in freshness.metrics if each.unreadable is not None]:
        which = f"{count(len(unreadable), 'metric')}, such as {metric_subject(unreadable[0])}"
        text = f"the column `latest` cannot be read for {which}"
        remedy = "cast it to a date or a timestamp in the query"
        yield Finding(Level.WARN, "freshness", f"{text}: {unreadable[0].unreadable!r}", remedy)
    if missing := [each for each in freshness.metrics if each.missing and each.unreadable is None]:
        text = f"the query has no row for {count(len(missing), 'metric')}, such as {metric_subject(missing[0])}"
        yield Finding(Level.WARN, "freshness", text, "see whether freshness.projects spells them as the table does")
    elif freshness.metrics and not unreadable:
        projects = {each.project for each in freshness.metrics}
        text = f"{count(len(freshness.metrics), 'metric')} in {count(len(projects), 'project')}"
        yield Finding(Level.OK, "freshness", text)
