"""PromQL that means the same on VictoriaMetrics and Prometheus. Every result is safe to use as an operand."""

from exporter.metrics import catalog
from exporter.metrics.metric import Metric

LAST_SCRAPE_WITHIN = "90s"
"""How recent a scrape must be. If the scraper dies, a plain selector returns its last samples for five more minutes."""


def series(metric: Metric, *matchers: str) -> str:
    return metric.name + "{" + ", ".join(['job="$job"', *matchers]) + "}"


def gauge(metric: Metric, *matchers: str, by: str | None = None) -> str:
    """Selects a gauge, merging the replicas into one series. Keeps the labels `by`, or else the metric's own labels."""
    return f"max by ({', '.join(metric.labels) if by is None else by}) ({series(metric, *matchers)})"


def info(metric: Metric, key: str, *matchers: str) -> str:
    """Selects exactly one series for each `key`, as a join requires, even if replicas disagree on the other labels."""
    return f"topk by ({key}) (1, {gauge(metric, *matchers)})"


def where(expr: str, condition: str, on: str = "") -> str:
    return f"({expr} and on ({on}) {condition})"


def unless(expr: str, condition: str, on: str = "") -> str:
    return f"({expr} unless on ({on}) {condition})"


def either(*exprs: str) -> str:
    return f"({' or '.join(exprs)})"


def prefer(best: str, fallback: str, on: str = "") -> str:
    """Returns `best`, plus the series of `fallback` that have no match in `best` on the labels `on`.

    It avoids `or on (...)`, with which VictoriaMetrics can put the right side's values under the left side's labels.
    """
    return either(best, unless(fallback, best, on))


def joined(expr: str, details: str, on: str, labels: str) -> str:
    """`expr` with `labels` copied from the info series `details`."""
    return f"({expr} * on ({on}) group_left ({labels}) {details})"


def labelled(expr: str, label: str, text: str, source: str = "") -> str:
    """Sets `label` to `text`, in which `$1` is the value of the label `source`."""
    return f'label_replace({expr}, "{label}", "{text}", "{source}", "(.*)")'


def or_else(expr: str, label: str, text: str) -> str:
    """Sets `label` to `text` where it is empty."""
    return f'label_replace({expr}, "{label}", "{text}", "{label}", "")'


def chosen(expr: str) -> str:
    """Restricts `expr` to the DAGs that the dashboard's owner and tag filters select."""
    owned = where(expr, series(catalog.DAG_OWNER_INFO, 'owner=~"$owner"'), "dag_id")
    return where(owned, series(catalog.DAG_TAG_INFO, 'tag=~"$tag"'), "dag_id")


def total(expr: str, aggregate: str = "sum") -> str:
    """Aggregates `expr`, giving 0 if it has no series. So use it only in a panel that checks that the source is up."""
    return either(f"{aggregate}({expr})", "vector(0)")


def over_range(rollup: str, selector: str, by: str) -> str:
    """Rolls each series up over the whole time range, so that `topk` picks the same series at every step of a graph."""
    return f"(max by ({by}) ({rollup}({selector}[$__range] @ end())) > 0)"


def sources(*matchers: str, live: bool = True) -> str:
    """Returns a query that is 1 for each source that is up, else 0. With `live`, only recent scrapes count."""
    selector = series(catalog.SOURCE_UP, *matchers)
    scraped = f" and count_over_time({selector}[{LAST_SCRAPE_WITHIN}])" if live else ""
    return f"max by (source) ({selector}{scraped})"


def source_up(source: str, *, live: bool = True) -> str:
    return sources(f'source="{source}"', live=live)


def is_up(source: str, *, live: bool = True) -> str:
    return f"({source_up(source, live=live)} == 1)"


def trusted_mean(metric: Metric, distrusted: Metric, *matchers: str) -> str:
    """Selects a mean duration from statsd, or from the database where statsd's mean is absent or distrusted."""
    key = ", ".join(distrusted.labels)
    statsd = where(gauge(metric, 'source="statsd"', *matchers), is_up("statsd", live=False))
    trusted = unless(statsd, series(distrusted, *matchers), key)
    return prefer(trusted, gauge(metric, 'source="database"', *matchers), key)
