"""Builds PromQL that means the same on VictoriaMetrics and Prometheus. Each result can be nested in another query."""

from exporter.metrics import catalog
from exporter.metrics.metric import Metric

LAST_SCRAPE_WITHIN = "90s"
"""How recent a scrape must be. If the scraper dies, a plain selector returns its last samples for five more minutes."""


def series(metric: Metric, *matchers: str) -> str:
    return metric.name + "{" + ", ".join(['job="$job"', *matchers]) + "}"


def gauge(metric: Metric, *matchers: str, by: str | None = None) -> str:
    """Returns PromQL for a gauge, with the series of the exporter's replicas merged by `max`.

    The result keeps the labels in `by`, or all the metric's own labels if `by` is None.
    """
    return f"max by ({', '.join(metric.labels) if by is None else by}) ({series(metric, *matchers)})"


def info(metric: Metric, key: str, *matchers: str) -> str:
    """Returns PromQL for an info metric with exactly one series for each value of the labels in `key`.

    A join needs that, and replicas of the exporter can disagree on the other labels.
    """
    return f"topk by ({key}) (1, {gauge(metric, *matchers)})"


def where(expr: str, condition: str, on: str = "") -> str:
    return f"({expr} and on ({on}) {condition})"


def unless(expr: str, condition: str, on: str = "") -> str:
    return f"({expr} unless on ({on}) {condition})"


def either(*exprs: str) -> str:
    return f"({' or '.join(exprs)})"


def prefer(best: str, fallback: str, on: str = "") -> str:
    """Returns PromQL for `best or on (<on>) fallback`: the series of `best`, with gaps filled from `fallback`.

    It is written with `unless`, because with `or on (...)` VictoriaMetrics can put the right side's values under the
    left side's labels.
    """
    return either(best, unless(fallback, best, on))


def joined(expr: str, details: str, on: str, labels: str) -> str:
    """Returns PromQL that copies `labels` onto `expr` from the info metric `details`, joined on the labels `on`."""
    return f"({expr} * on ({on}) group_left ({labels}) {details})"


def labelled(expr: str, label: str, text: str, source: str = "") -> str:
    """Returns PromQL that sets `label` to `text` on `expr`. In `text`, `$1` is the value of the label `source`."""
    return f'label_replace({expr}, "{label}", "{text}", "{source}", "(.*)")'


def or_else(expr: str, label: str, text: str) -> str:
    """Returns PromQL that sets `label` to `text` on the series of `expr` that lack that label."""
    return f'label_replace({expr}, "{label}", "{text}", "{label}", "")'


def chosen(expr: str) -> str:
    """Restricts `expr` to the DAGs that the dashboard's owner and tag filters select."""
    owned = where(expr, series(catalog.DAG_OWNER_INFO, 'owner=~"$owner"'), "dag_id")
    return where(owned, series(catalog.DAG_TAG_INFO, 'tag=~"$tag"'), "dag_id")


def total(expr: str, aggregate: str = "sum") -> str:
    """Returns PromQL that aggregates `expr`, and gives 0 if `expr` has no series.

    Use it only in a panel that checks that its source is up. Otherwise missing data would look like zero.
    """
    return either(f"{aggregate}({expr})", "vector(0)")


def over_range(rollup: str, selector: str, by: str) -> str:
    """Returns PromQL that applies `rollup`, such as `avg_over_time`, over the dashboard's whole time range.

    The value is the same at every step of a graph, so `topk` picks the same series throughout. Zeros are dropped.
    """
    return f"(max by ({by}) ({rollup}({selector}[$__range] @ end())) > 0)"


def sources(*matchers: str, live: bool = True) -> str:
    """Returns PromQL that is 1 for each data source that the exporter can read, and 0 for each that it cannot.

    With `live`, there is no series unless the exporter was scraped recently.
    """
    selector = series(catalog.SOURCE_UP, *matchers)
    scraped = f" and count_over_time({selector}[{LAST_SCRAPE_WITHIN}])" if live else ""
    return f"max by (source) ({selector}{scraped})"


def source_up(source: str, *, live: bool = True) -> str:
    return sources(f'source="{source}"', live=live)


def is_up(source: str, *, live: bool = True) -> str:
    return f"({source_up(source, live=live)} == 1)"


def trusted_mean(metric: Metric, distrusted: Metric, *matchers: str) -> str:
    """Returns PromQL for the mean duration `metric`, as measured by statsd or else by Airflow's database.

    The database's mean is used if statsd is down or has no mean. It is also used for the DAGs or tasks that the gauge
    `distrusted` marks, because their two means are too far apart.
    """
    key = ", ".join(distrusted.labels)
    statsd = where(gauge(metric, 'source="statsd"', *matchers), is_up("statsd", live=False))
    trusted = unless(statsd, series(distrusted, *matchers), key)
    return prefer(trusted, gauge(metric, 'source="database"', *matchers), key)
