"""How one DAG's fault reaches other DAGs and the metrics."""
