"""What stops the work of many DAGs at once, so that it is told once."""

from collections import Counter
from collections.abc import Iterator, Mapping

from exporter.checks.model import DagVerdict, PoolUse, StuckReason
from exporter.checks.stops.departures import judge_departures
from exporter.checks.stops.model import Installation, Process, QueueReason, StalledPool
from exporter.checks.stops.processes import judge_dag_processor
from exporter.checks.stops.slots import HOLDING_STATES, holding_states
from exporter.model.facts import AirflowFacts
from exporter.thresholds import VerdictSettings

DAGS_WITHOUT_RUNS = 5
DAGS_WITHOUT_SLOTS = 2


def judge_installation(
    facts: AirflowFacts,
    dags: Mapping[str, DagVerdict],
    pools: Mapping[str, PoolUse],
    triggerer: Process,
    settings: VerdictSettings,
) -> Installation:
    without_slots = {
        task.dag_id
        for verdict in dags.values()
        for task in verdict.stuck
        if task.reason is StuckReason.SCHEDULED and not task.pool and not task.waits_for
    }
    return Installation(
        triggerer=triggerer,
        dag_processor=judge_dag_processor(facts, settings),
        departures=judge_departures(facts, settings),
        stalled_pools=tuple(_stalled_pools(facts, dags, pools)),
        starts_no_runs=_starts_no_runs(dags, facts.now - settings.overdue_after),
        queues_no_tasks=len(without_slots) >= DAGS_WITHOUT_SLOTS,
        busy_slots=sum(task.state in HOLDING_STATES for task in facts.active_tasks),
        gaps=facts.gaps,
    )


def _starts_no_runs(dags: Mapping[str, DagVerdict], since: float) -> bool:
    waiting = sum(
        bool(verdict.overdue or (verdict.stops.queued and verdict.stops.queued.reason is QueueReason.HAS_ROOM))
        for verdict in dags.values()
    )
    return waiting >= DAGS_WITHOUT_RUNS and not any(
        (run.started or 0) > since for verdict in dags.values() for run in verdict.facts.runs
    )


def _stalled_pools(
    facts: AirflowFacts, dags: Mapping[str, DagVerdict], pools: Mapping[str, PoolUse]
) -> Iterator[StalledPool]:
    stuck = Counter(task.pool for verdict in dags.values() for task in verdict.stuck if task.pool)
    for name in sorted(stuck):
        states = holding_states(pools.get(name))
        holders = [task for task in facts.active_tasks if task.pool == name and task.state in states]
        holders.sort(key=lambda task: (task.since or facts.now, task.dag_id, task.task_id))
        keys = tuple(dict.fromkeys((task.dag_id, task.run_id, task.task_id) for task in holders))
        if pool := pools.get(name):
            yield StalledPool(name, pool.slots, pool.waiting, keys)
        else:
            yield StalledPool(name, None, stuck[name], keys)
