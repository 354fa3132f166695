"""Reports DAGs that are started by assets or by triggers, and have waited unusually long for their next run."""

from collections.abc import Iterator, Mapping

from exporter.checks.model import (
    AirflowVerdicts,
    AssetWait,
    DagVerdict,
)
from exporter.model.assets import ALIAS, AssetCondition
from exporter.model.facts import (
    AirflowFacts,
    DagFacts,
    RunKind,
)
from exporter.model.gaps import Fact
from exporter.model.retention import LEAST_RUNS
from exporter.model.schedule import ScheduleKind
from exporter.problems import kinds
from exporter.problems.details import (
    AwaitedAssets,
    MissedTrigger,
)
from exporter.problems.problem import Problem, problem_id
from exporter.settings import DAY, MINUTE
from exporter.stats.rhythm import ArrivalRhythm
from exporter.thresholds import Thresholds
from exporter.words import duration

_FIRST_RUN_WITHIN = DAY
_CLOCKS_DIFFER = MINUTE
"""The allowed clock skew: a worker dates a task's end, and the scheduler dates the run that follows."""


def has_ended(facts: DagFacts, now: float) -> bool:
    return facts.structure is not None and facts.structure.end_date is not None and now > facts.structure.end_date


def assets_arrived(facts: DagFacts, airflow: AirflowFacts, last_stopped: float) -> float | None:
    """Returns the time since which the DAG's asset condition has been met, or None if it is not met."""
    return facts.assets.met_since(_arrivals(facts, airflow, last_stopped)) if facts.assets else None


def judge_asset_wait(
    facts: DagFacts, airflow: AirflowFacts, thresholds: Thresholds, rhythm: ArrivalRhythm | None, last_stopped: float
) -> AssetWait | None:
    """Returns which assets the DAG waits for and how late they are, or None if it waits for none.

    Assets that were produced before `last_stopped`, while the DAG was paused or broken, do not count.
    """
    dag, condition = facts.dag, facts.assets
    on_a_clock = dag.schedule.kind is not ScheduleKind.UNTIMED
    if condition is None or not _needs_its_assets(facts, airflow.now):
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
    elif certain and arrivals and not facts.runs and not _has_an_automatic_producer(awaited, airflow):
        expected, patience = min(arrivals.values()), _FIRST_RUN_WITHIN
    else:
        return AssetWait(awaited, last, certain=certain)
    afresh = last_stopped + (rhythm.usual_gap if rhythm and not on_a_clock else 0)
    late = airflow.now >= max(expected, afresh) + patience
    return AssetWait(awaited, last, airflow.now - expected if late else 0, certain)


def _needs_its_assets(facts: DagFacts, now: float) -> bool:
    """Returns False if the DAG is past its `end_date`, or if its schedule starts runs without waiting for assets."""
    schedule = facts.dag.schedule
    return not has_ended(facts, now) and (schedule.kind is ScheduleKind.UNTIMED or schedule.waits_for_assets)


def asset_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    dag, wait = verdict.dag, verdict.asset_wait
    if wait and wait.late:
        since = "it has never run" if wait.since is None else f"a run was expected {duration(wait.late)} ago"
        yield Problem(
            kinds.WAITING_FOR_ASSET,
            dag.dag_id,
            f"{'waits' if wait.certain else 'probably waits'} for {wait.awaited.text}; {since}",
            airflow.links.dag(dag.dag_id),
            dag,
            details=AwaitedAssets(tuple(wait.awaited.names()), wait.awaited.text, wait.since),
            cause=problem_id(kinds.TRIGGERER, "triggerer") if verdict.facts.rules.watches_assets else None,
        )


def trigger_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    """Reports a DAG with no schedule that used to be triggered regularly, and whose next trigger is late."""
    dag, facts, rhythm, now = verdict.dag, verdict.facts, verdict.rhythm, airflow.now
    # Whatever triggers the DAG may wait for the previous run, so report nothing while a run is unfinished.
    if rhythm is None or not rhythm.steady or facts.assets or facts.unfinished_runs or has_ended(facts, now):
        return
    has_had_time = now - verdict.seen.stopped >= rhythm.late_from - rhythm.last
    if has_had_time and rhythm.late_from <= now < rhythm.late_from + verdict.thresholds.unscheduled_failing_for:
        yield Problem(
            kinds.NOT_TRIGGERED,
            dag.dag_id,
            f"last triggered {duration(now - rhythm.last)} ago, usually every {duration(rhythm.usual_gap)}",
            airflow.links.dag(dag.dag_id),
            dag,
            details=MissedTrigger(rhythm.last, rhythm.usual_gap),
        )


def _longest_wait_after_the_tick(facts: DagFacts) -> float:
    runs = [run for run in facts.runs[:LEAST_RUNS] if run.kind is RunKind.SCHEDULED and not run.clears]
    return max((max(run.started - run.due, 0) for run in runs if run.started is not None), default=0)


def _has_an_automatic_producer(awaited: AssetCondition, airflow: AirflowFacts) -> bool:
    producers = (each for name in awaited.names() for each in airflow.asset_producers.get(name, ()))
    return any(not airflow.dags[each.dag_id].dag.schedule.by_hand_only for each in producers)


def _is_partitioned(facts: DagFacts) -> bool:
    """Whether the DAG has a partitioned timetable.

    Airflow keeps such a DAG's asset events in other tables, and each event serves only some of its runs.
    """
    return facts.dag.schedule.text.startswith("Partitioned")


def _arrivals(facts: DagFacts, airflow: AirflowFacts, last_stopped: float) -> Mapping[str, float]:
    if Fact.ASSET_ARRIVALS not in airflow.gaps:
        return airflow.waits.asset_arrivals.get(facts.dag.dag_id, {})
    return {} if _is_partitioned(facts) else _produced(facts, airflow, last_stopped)


def _produced(facts: DagFacts, airflow: AirflowFacts, last_stopped: float) -> dict[str, float]:
    """Returns, for each asset that the DAG needs, when a producing task first succeeded after the DAG's newest run."""
    if facts.runs:
        since = max(run.queued or run.started or run.due for run in facts.runs) + _CLOCKS_DIFFER
    else:
        since = (facts.structure and facts.structure.stored) or airflow.now
    since = max(since, last_stopped)
    produced = {}
    for name in facts.assets.names() if facts.assets else ():
        producers = airflow.asset_producers.get(name, ())
        ends = [end for dag_id, task_id in producers for end in _successes(airflow.dags[dag_id], task_id, since)]
        # A task can succeed without attaching an asset to its alias, so its success proves nothing for an alias.
        if ends and not name.startswith(ALIAS):
            produced[name] = min(ends)
    return produced


def _successes(facts: DagFacts, task_id: str, since: float) -> Iterator[float]:
    for pk, tasks in facts.tasks.items():
        if (facts.runs_by_id[pk].ended or since) >= since:
            for task in tasks:
                if task.task_id == task_id and task.succeeded and task.ended is not None and task.ended > since:
                    yield task.ended
