"""Problems made by hand, with the details that the wall reads."""

from dataclasses import replace
from types import SimpleNamespace

from exporter.causes.chains import with_roots
from exporter.problems import kinds
from exporter.problems.details import (
    AwaitedAssets,
    GoneDags,
    LateMetric,
    LongRun,
    MetricAtRisk,
    OverdueRun,
    StuckRun,
    StuckRunTask,
)
from exporter.problems.failed_runs import FailedTask
from exporter.problems.problem import Problem
from tests.support.facts import airflow_facts, dag_facts, judge, run
from tests.support.gauges import evaluation_of

_FAILURE = evaluation_of(judge(airflow_facts(dag_facts([run("failed")])))).problems[0].details
_THREE_RUNS = replace(_FAILURE, time=1000, tasks=(FailedTask("load", 1, 1, 1, -1, None),), broken_runs=3)
_DETAILS = {
    kinds.FAILING: _THREE_RUNS,
    kinds.FAILED_TASK: _THREE_RUNS,
    kinds.STUCK: StuckRun("run", (StuckRunTask("load", "queued", "queued", 1000, ""),), 1),
    kinds.RUNNING_LONG: LongRun("run", 1000, 600, 900, None, None, None),
    kinds.OVERDUE: OverdueRun(1000, ""),
    kinds.DAGS_GONE: GoneDags(12, ()),
    kinds.WAITING_FOR_ASSET: AwaitedAssets(("s3://orders",), "s3://orders", None),
    kinds.STALE_METRIC: LateMetric("revenue", None),
    kinds.MISSING_METRIC: LateMetric("revenue", None),
    kinds.AT_RISK: MetricAtRisk("revenue", None, 1000),
}


def one_of(kind, subject, owner=None, **fields):
    dag = owner and SimpleNamespace(dag_id=subject, owners=(owner,))
    return Problem(kind, subject, "some words", dag=dag, details=_DETAILS.get(kind), **fields)


def cascade(held_up):
    """`ingest` holds up those DAGs and makes a metric late. Two more roots hold up nothing."""
    ingest = one_of(kinds.FAILING, "ingest", "platform", task="load")
    return with_roots(
        [
            ingest,
            one_of(kinds.FAILING, "export", "ads", task="load"),
            one_of(kinds.IMPORT_ERROR, "a.py"),
            *(one_of(kinds.FAILING, dag_id, "shop", cause=ingest.id) for dag_id in held_up),
            one_of(kinds.STALE_METRIC, "shop / revenue", project="shop", cause=ingest.id),
        ]
    )
