"""Queries that several panels of the on-call dashboard share."""

from dashboards.kit.promql import chosen, gauge, unless
from exporter.metrics import catalog

FAILING = f"({gauge(catalog.DAG_FAILING)} == 1)"
OVERDUE = chosen(f"({gauge(catalog.DAG_OVERDUE)} > 0)")
NEXT_RUN_UNKNOWN = chosen(unless(gauge(catalog.DAG_INFO, by="dag_id"), gauge(catalog.DAG_OVERDUE), "dag_id"))
STALE = gauge(catalog.PRODUCT_METRIC_STALE)
SOME_METRICS_UNKNOWN = "(" + gauge(catalog.SOURCE_UP, 'source=~"freshness:.+"') + " == 0)"
"""PromQL that has a series while one of the named freshness sources cannot be read."""
