"""Reads what runs and tasks are waiting for: assets, a paused backfill, a person or a triggerer.

Each table is read only while some run or task may be waiting for it.
"""

from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, Executable, case, column, select, table

from exporter.model.facts import ActiveTask, DagFacts, TaskKey, Waits
from exporter.model.gaps import Fact, Gap
from exporter.sources.airflow.grants import asset_table_name
from exporter.sources.airflow.schema import Expression, Schema
from exporter.sources.airflow.unix_time import as_time
from exporter.sources.airflow_common.waits import has_queued_backfill, name_arrivals


class WaitQueries:
    def __init__(self, schema: Schema) -> None:
        self._arrivals = _select_arrivals(asset_table_name(schema))
        backfill = table("backfill", column("dag_id"), column("is_paused"), column("completed_at"))
        self._paused_backfills = select(backfill.c.dag_id).where(
            backfill.c.is_paused, backfill.c.completed_at.is_(None)
        )
        self._deferred: dict[Fact, Executable] = {}
        if schema.has("task_instance.trigger_id"):
            trigger = table("trigger", column("id"), column("triggerer_id"), column("created_date"))
            owner = select(schema["job.latest_heartbeat"]).where(schema["job.id"] == trigger.c.triggerer_id)
            last_seen = case((trigger.c.triggerer_id.is_(None), trigger.c.created_date), else_=owner.scalar_subquery())
            of_task = select(last_seen).where(trigger.c.id == schema["task_instance.trigger_id"])
            self._deferred[Fact.TRIGGER_OWNERS] = _select_deferred(schema, of_task.scalar_subquery())
        if schema.has("task_instance.id"):
            request = table("hitl_detail", column("ti_id"), column("responded_at"))
            unanswered = (
                select(schema["task_instance.start_date"])
                .select_from(request)
                .where(request.c.ti_id == schema["task_instance.id"], request.c.responded_at.is_(None))
            )
            self._deferred[Fact.APPROVALS] = _select_deferred(
                schema, unanswered.correlate(schema.table("task_instance")).scalar_subquery()
            )

    def read(
        self,
        connection: Connection,
        gaps: Mapping[Fact, Gap],
        dags: Mapping[str, DagFacts],
        active: Sequence[ActiveTask],
    ) -> Waits:
        conditions = {dag_id: facts.assets for dag_id, facts in dags.items() if facts.assets}
        read_arrivals = conditions and Fact.ASSET_ARRIVALS not in gaps
        read_backfills = Fact.PAUSED_BACKFILLS not in gaps and any(map(has_queued_backfill, dags.values()))
        deferred: dict[Fact, dict[TaskKey, float]] = {}
        if any(task.state == "deferred" for task in active):
            for fact in self._deferred.keys() - gaps.keys():
                rows = connection.execute(self._deferred[fact]).all()
                deferred[fact] = {(dag, run, task): since for dag, run, task, since in rows if since is not None}
        return Waits(
            asset_arrivals=name_arrivals(connection.execute(self._arrivals), conditions) if read_arrivals else {},
            paused_backfills=frozenset(connection.scalars(self._paused_backfills) if read_backfills else ()),
            approvals=frozenset(deferred.get(Fact.APPROVALS, ())),
            triggerer_last_seen=deferred.get(Fact.TRIGGER_OWNERS, {}),
        )


def _select_arrivals(word: str) -> Executable:
    spellings = ("name", "uri") if word == "asset" else ("uri",)
    assets = table(word, column("id"), *map(column, spellings))
    queue = table(f"{word}_dag_run_queue", column(f"{word}_id"), column("target_dag_id"), column("created_at"))
    return select(queue.c.target_dag_id, as_time(queue.c.created_at), *assets.c[spellings]).join_from(
        queue, assets, assets.c.id == queue.c[f"{word}_id"]
    )


def _select_deferred(schema: Schema, since: Expression) -> Executable:
    key = (schema[f"task_instance.{name}"] for name in ("dag_id", "run_id", "task_id"))
    return select(*key, as_time(since)).where(schema["task_instance.state"] == "deferred")
