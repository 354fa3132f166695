"""Makes the Prometheus samples about statsd timers, the freshness of product metrics, and live workers."""

from collections.abc import Iterator, Mapping

from exporter.checks.freshness import FreshnessVerdicts
from exporter.checks.workers import WorkersVerdict
from exporter.metrics import catalog
from exporter.metrics.metric import Sample
from exporter.stats.statsd import StatsdMean, StatsdVerdicts


def statsd_samples(verdicts: StatsdVerdicts) -> Iterator[Sample]:
    yield catalog.STATSD_TIMERS.sample(verdicts.timers)
    yield catalog.STATSD_TIMERS_WITHOUT_QUANTILE.sample(verdicts.timers_without_quantile)
    yield catalog.STATSD_TIMERS_SKIPPED.sample(len(verdicts.unknown_timers), "unknown")
    yield catalog.STATSD_TIMERS_SKIPPED.sample(len(verdicts.ambiguous_timers), "ambiguous")
    for dag_id, mean in verdicts.dags.items():
        yield catalog.DAG_MEAN_DURATION.sample(mean.seconds, dag_id, "statsd")
        yield catalog.DAG_STATSD_RATIO.sample(mean.ratio, dag_id)
        if mean.distrusted:
            yield catalog.DAG_STATSD_DISTRUSTED.sample(1, dag_id)


def statsd_task_samples(dag_id: str, tasks: Mapping[str, StatsdMean]) -> Iterator[Sample]:
    for task_id, mean in tasks.items():
        yield catalog.TASK_MEAN_DURATION.sample(mean.seconds, dag_id, task_id, "statsd")
        if mean.distrusted:
            yield catalog.TASK_STATSD_DISTRUSTED.sample(1, dag_id, task_id)


def freshness_samples(verdicts: FreshnessVerdicts) -> Iterator[Sample]:
    for verdict in verdicts.metrics:
        yield catalog.PRODUCT_METRIC_STALE.sample(int(verdict.stale), verdict.project, verdict.metric)
        yield catalog.PRODUCT_METRIC_MISSING.sample(int(verdict.missing), verdict.project, verdict.metric)
        yield catalog.PRODUCT_METRIC_OVERDUE.sample(verdict.overdue, verdict.project, verdict.metric)
    for metric in verdicts.unknown:
        yield catalog.PRODUCT_METRIC_UNKNOWN.sample(1, *metric)


def workers_samples(verdict: WorkersVerdict) -> Iterator[Sample]:
    yield catalog.WORKERS_ACTIVE.sample(verdict.active)
    yield catalog.WORKERS_MINIMUM.sample(verdict.minimum)
    yield catalog.WORKERS_SHORT.sample(int(verdict.short))
