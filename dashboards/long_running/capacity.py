"""The dashboard row that shows whether runs are slow because they wait for pools, workers or the scheduler."""

from dashboards.kit.charts import Series, graph
from dashboards.kit.colours import AIRFLOW_STATES, BLUE, CALM, ORANGE
from dashboards.kit.grafana import Band, Heading, Panel
from dashboards.kit.notices import Notice
from dashboards.kit.promql import chosen, either, gauge
from dashboards.kit.tables import DAG, Column, seconds, table
from exporter.metrics import catalog

_TASK = "dag_id, task_id"


def bands() -> list[Band]:
    demand, queues, pools, workers, heartbeat = _graphs()
    return [
        Band(8, [8, 8, 8], [demand, queues, pools]),
        Band(7, [12, 12], [workers, heartbeat]),
        Band(8, [6, 9, 9], _tables()),
    ]


def _graphs() -> list[Panel]:
    return [
        graph(
            Heading(19, "Queued and running tasks", "Do tasks queue up while the number running stays flat?"),
            [
                Series(state, gauge(catalog.TASKS, f'state="{state}"'), AIRFLOW_STATES[state])
                for state in ("running", "queued")
            ],
        ),
        graph(
            Heading(20, "Oldest queued task", "How long do tasks wait for a worker, in each queue?"),
            [Series("{{queue}}", gauge(catalog.QUEUE_OLDEST))],
            unit="s",
            empty=[Notice("no queue in use")],
        ),
        graph(
            Heading(21, "Pool use", "Which pools run out of slots, and when?"),
            [Series("{{pool}}", f"{gauge(catalog.POOL_USED_SLOTS)} / ({gauge(catalog.POOL_SLOTS)} > 0)")],
            unit="percentunit",
            empty=[Notice("no pool has a limit")],
        ),
        graph(
            Heading(22, "Workers", "Were workers missing when runs were slow?"),
            [
                Series("alive", gauge(catalog.WORKERS_ACTIVE), BLUE),
                Series("minimum", gauge(catalog.WORKERS_MINIMUM), ORANGE, dashed=True),
            ],
            source="workers",
        ),
        graph(
            Heading(23, "Scheduler heartbeat age", "Did the scheduler pause or fall behind?"),
            [Series("age", gauge(catalog.SCHEDULER_HEARTBEAT_AGE), BLUE)],
            unit="s",
            empty=[Notice("no heartbeat")],
        ),
    ]


def _tables() -> list[Panel]:
    retried, lost = gauge(catalog.TASK_RETRIED_RATIO), gauge(catalog.TASK_RETRY_LOST)
    return [
        table(
            Heading(24, "Start delay", "How long after it was due did each DAG's newest scheduled run start?"),
            chosen(gauge(catalog.DAG_START_DELAY)),
            [DAG, seconds("Delay", bar=True)],
            [Notice("No scheduled run has started")],
        ),
        table(
            Heading(25, "Flaky tasks", "Which tasks passed only on a retry in the last 15 runs, and at what cost?"),
            chosen(either(lost, retried)),
            [
                DAG,
                Column("Task", "task_id"),
                Column("Runs retried", expr=retried, key=_TASK, width=110, unit="percentunit", decimals=0),
                seconds("Time lost", lost, _TASK),
            ],
            [Notice("No task is flaky", CALM)],
        ),
        table(
            Heading(26, "Sensors and deferred tasks", "Which tasks are waiting by design, and for how long?"),
            chosen(gauge(catalog.TASK_WAITING)),
            [DAG, Column("Task", "task_id"), Column("Kind", "kind", width=95), seconds("Waiting")],
            [Notice("No task is waiting")],
        ),
    ]
