"""Which assets a DAG waits for, and whether it has waited for unusually long."""

from collections.abc import Iterator, Mapping

from exporter.checks.stops.model import AssetWait
from exporter.checks.stops.rhythm import ArrivalRhythm
from exporter.model.assets import ALIAS, AssetCondition
from exporter.model.facts import AirflowFacts, DagFacts, RunKind
from exporter.model.gaps import Fact
from exporter.model.retention import LEAST_RUNS
from exporter.model.schedule import ScheduleKind
from exporter.settings import DAY, MINUTE
from exporter.thresholds import Thresholds

_FIRST_RUN_WITHIN = DAY
_CLOCKS_DIFFER = MINUTE
"""A worker dates a task's end, and the scheduler the run that follows from it."""


def assets_arrived(facts: DagFacts, airflow: AirflowFacts, last_stopped: float) -> float | None:
    """Since when the DAG's condition has been met."""
    return facts.assets.met_since(_arrivals(facts, airflow, last_stopped)) if facts.assets else None


def judge_asset_wait(
    facts: DagFacts, airflow: AirflowFacts, thresholds: Thresholds, rhythm: ArrivalRhythm | None, last_stopped: float
) -> AssetWait | None:
    """What came before `last_stopped` was not for this DAG."""
    dag, condition = facts.dag, facts.assets
    on_a_clock = dag.schedule.kind is not ScheduleKind.UNTIMED
    if condition is None or (on_a_clock and not dag.schedule.waits_for_assets):
        return None
    last = next((run.due for run in facts.runs if run.kind is not RunKind.BACKFILL), None)
    certain = Fact.ASSET_ARRIVALS not in airflow.gaps and not _is_partitioned(facts)
    arrivals = _arrivals(facts, airflow, last_stopped)
    awaited = condition.unmet(arrivals)
    if _is_partitioned(facts):
        awaited = condition.unmet(_produced(facts, airflow, last_stopped)) or condition
    if awaited is None:
        return None

    if on_a_clock and dag.next_due is not None:
        expected = dag.next_due
        patience = _longest_wait_after_the_tick(facts) + thresholds.overdue_after
    elif rhythm:
        expected, patience = rhythm.expected, rhythm.late_from - rhythm.expected
    elif certain and arrivals and not facts.runs and not _a_clock_produces(awaited, airflow):
        expected, patience = min(arrivals.values()), _FIRST_RUN_WITHIN
    else:
        return AssetWait(awaited, last, certain=certain)
    afresh = last_stopped + (rhythm.usual_gap if rhythm and not on_a_clock else 0)
    late = airflow.now >= max(expected, afresh) + patience
    return AssetWait(awaited, last, airflow.now - expected if late else 0, certain)


def _longest_wait_after_the_tick(facts: DagFacts) -> float:
    runs = [run for run in facts.runs[:LEAST_RUNS] if run.kind is RunKind.SCHEDULED and not run.clears]
    return max((max(run.started - run.due, 0) for run in runs if run.started is not None), default=0)


def _a_clock_produces(awaited: AssetCondition, airflow: AirflowFacts) -> bool:
    producers = (each for name in awaited.names() for each in airflow.asset_producers.get(name, ()))
    return any(not airflow.dags[each.dag_id].dag.schedule.by_hand_only for each in producers)


def _is_partitioned(facts: DagFacts) -> bool:
    """Its arrivals are kept elsewhere, and each is only for some of its runs."""
    return facts.dag.schedule.text.startswith("Partitioned")


def _arrivals(facts: DagFacts, airflow: AirflowFacts, last_stopped: float) -> Mapping[str, float]:
    if Fact.ASSET_ARRIVALS not in airflow.gaps:
        return airflow.waits.asset_arrivals.get(facts.dag.dag_id, {})
    return {} if _is_partitioned(facts) else _produced(facts, airflow, last_stopped)


def _produced(facts: DagFacts, airflow: AirflowFacts, last_stopped: float) -> dict[str, float]:
    """When a task that produces each asset first succeeded, since the DAG last got a run."""
    if facts.runs:
        since = max(run.queued or run.started or run.due for run in facts.runs) + _CLOCKS_DIFFER
    else:
        since = (facts.structure and facts.structure.stored) or airflow.now
    since = max(since, last_stopped)
    produced = {}
    for name in facts.assets.names() if facts.assets else ():
        producers = airflow.asset_producers.get(name, ())
        ends = [end for dag_id, task_id in producers for end in _successes(airflow.dags[dag_id], task_id, since)]
        # A task need not attach anything to its alias.
        if ends and not name.startswith(ALIAS):
            produced[name] = min(ends)
    return produced


def _successes(facts: DagFacts, task_id: str, since: float) -> Iterator[float]:
    for pk, tasks in facts.tasks.items():
        if (facts.runs_by_id[pk].ended or since) >= since:
            for task in tasks:
                if task.task_id == task_id and task.succeeded and task.ended is not None and task.ended > since:
                    yield task.ended
