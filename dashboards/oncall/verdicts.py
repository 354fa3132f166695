"""The verdicts that a tile counts and another panel lists."""

from dashboards.kit.promql import chosen, gauge
from exporter.metrics import catalog

FAILING = f"({gauge(catalog.DAG_FAILING)} == 1)"
OVERDUE = chosen(f"({gauge(catalog.DAG_OVERDUE)} > 0)")
STALE = gauge(catalog.PRODUCT_METRIC_STALE)
