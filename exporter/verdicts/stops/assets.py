"""Which assets a DAG waits for, and whether it has waited for unusually long."""

from collections.abc import Iterable

from exporter.model.assets import AssetCondition
from exporter.model.facts import AirflowFacts, DagFacts, RunKind
from exporter.model.gaps import Fact
from exporter.model.retention import LEAST_RUNS
from exporter.model.schedule import ScheduleKind
from exporter.settings import DAY
from exporter.verdicts.stops.model import AssetWait
from exporter.verdicts.stops.rhythm import Rhythm
from exporter.verdicts.thresholds import Thresholds

_FIRST_RUN_WITHIN = DAY


def assets_arrived(facts: DagFacts, airflow: AirflowFacts) -> float | None:
    """Since when the DAG's condition has been met."""
    return facts.assets.met_since(airflow.waits.asset_arrivals.get(facts.dag.dag_id, {})) if facts.assets else None


def judge_asset_wait(
    facts: DagFacts, airflow: AirflowFacts, thresholds: Thresholds, rhythm: Rhythm | None, let_go: float
) -> AssetWait | None:
    """`let_go` is when the DAG was last seen paused, broken or absent; what came before that was not for it."""
    dag, condition = facts.dag, facts.assets
    on_a_clock = dag.schedule.kind is not ScheduleKind.UNTIMED
    if condition is None or (on_a_clock and not dag.schedule.waits_for_assets):
        return None
    last = next((run.due for run in facts.runs if run.kind is not RunKind.BACKFILL), None)
    # A partitioned DAG's arrivals are kept elsewhere.
    certain = Fact.ASSET_ARRIVALS not in airflow.gaps and not dag.schedule.text.startswith("Partitioned")
    arrivals = airflow.waits.asset_arrivals.get(dag.dag_id, {})
    if certain:
        awaited = condition.unmet(arrivals)
    else:
        awaited = condition.unmet(_produced_since(condition.names(), last or 0, airflow)) or condition
    if awaited is None:
        return None

    if on_a_clock and dag.next_due is not None:
        expected = dag.next_due
        patience = _longest_wait_after_the_tick(facts) + thresholds.overdue_after
    elif rhythm:
        expected, patience = rhythm.expected, rhythm.late_from - rhythm.expected
    elif arrivals and not facts.runs and not _a_clock_produces(awaited, airflow):
        expected, patience = min(arrivals.values()), _FIRST_RUN_WITHIN
    else:
        return AssetWait(awaited, last, certain=certain)
    afresh = let_go + (rhythm.usual_gap if rhythm and not on_a_clock else 0)
    late = airflow.now >= max(expected, afresh) + patience
    return AssetWait(awaited, last, airflow.now - expected if late else 0, certain)


def _longest_wait_after_the_tick(facts: DagFacts) -> float:
    runs = [run for run in facts.runs[:LEAST_RUNS] if run.kind is RunKind.SCHEDULED and not run.clears]
    return max((max(run.started - run.due, 0) for run in runs if run.started is not None), default=0)


def _a_clock_produces(awaited: AssetCondition, airflow: AirflowFacts) -> bool:
    producers = (each for name in awaited.names() for each in airflow.asset_producers.get(name, ()))
    return any(not airflow.dags[each.dag_id].dag.schedule.by_hand_only for each in producers)


def _produced_since(names: Iterable[str], since: float, airflow: AirflowFacts) -> set[str]:
    return {
        name
        for name in names
        for dag_id, task_id in airflow.asset_producers.get(name, ())
        if _succeeded_since(airflow.dags[dag_id], task_id, since)
    }


def _succeeded_since(facts: DagFacts, task_id: str, since: float) -> bool:
    return any(
        task.task_id == task_id and task.succeeded and (task.ended or 0) > since
        for pk, tasks in facts.tasks.items()
        if (facts.runs_by_id[pk].ended or since) >= since
        for task in tasks
    )
