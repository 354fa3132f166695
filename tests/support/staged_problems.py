"""Problems made by hand, with the details that the wall reads."""

from dataclasses import replace
from types import SimpleNamespace

from exporter.causes.chains import with_roots
from exporter.problems import kinds
from exporter.problems.details import MetricAtRisk
from exporter.problems.problem import Problem

_DETAILS = {
    "cause_count": 1,
    "broken_runs": 3,
    "tasks": [{"reason": "queued", "since": 1000}],
    "usual": 600,
    "count": 12,
    "condition": "s3://orders",
    "metric": "revenue",
    "due": 1000,
}


def one_of(kind, subject, owner=None, **fields):
    dag = owner and SimpleNamespace(dag_id=subject, owners=(owner,))
    details = MetricAtRisk("revenue", None, 1000) if kind is kinds.AT_RISK else _DETAILS
    return Problem(kind, subject, "some words", dag=dag, details=details, **fields)


def cascade(held_up):
    """`ingest` holds up those DAGs and makes a metric late. Two more roots hold up nothing."""
    ingest = one_of(kinds.FAILING, "ingest", "platform", task="load")
    return with_roots(
        [
            ingest,
            one_of(kinds.FAILING, "export", "ads", task="load"),
            replace(one_of(kinds.IMPORT_ERROR, "a.py"), details={}),
            *(one_of(kinds.FAILING, dag_id, "shop", cause=ingest.id) for dag_id in held_up),
            one_of(kinds.STALE_METRIC, "shop / revenue", project="shop", cause=ingest.id),
        ]
    )
