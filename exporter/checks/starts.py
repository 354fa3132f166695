"""Runs that are not created, or not started."""

from collections.abc import Iterator

from exporter.checks.installation import scheduler_cause
from exporter.checks.model import AirflowVerdicts, DagVerdict
from exporter.checks.stops.model import AssetWait, Deadlock, QueuedRuns, QueueReason
from exporter.model.gaps import Fact
from exporter.problems import kinds
from exporter.problems.details import AwaitedAssets, DeadlockedRuns, MissedTrigger, OverdueRun, UnstartedRuns
from exporter.problems.problem import Problem, problem_id
from exporter.words import count, duration, to_the_minute


def start_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    dag, stops, queued = verdict.dag, verdict.stops, verdict.stops.queued
    at_limit = _wait_at_the_limit(verdict)
    if verdict.overdue:
        yield _overdue(verdict, airflow)
    elif queued and queued.reason is not QueueReason.AT_LIMIT:
        yield _not_starting(verdict, queued, airflow)
    elif why := _why_it_cannot_start(verdict, at_limit):
        yield Problem(kinds.NOT_STARTING, dag.dag_id, why, airflow.links.dag(dag.dag_id), dag)
    if stops.deadlock:
        yield _deadlock(verdict, stops.deadlock, airflow)
    elif at_limit and dag.max_active_runs != 0 and not stops.future_run:
        yield _blocked(verdict, at_limit, airflow)
    if stops.asset_wait and stops.asset_wait.late:
        yield _waiting_for_asset(verdict, stops.asset_wait, airflow)
    if rhythm := stops.untriggered:
        yield Problem(
            kinds.NOT_TRIGGERED,
            dag.dag_id,
            f"last triggered {duration(airflow.now - rhythm.last)} ago, usually every {duration(rhythm.usual_gap)}",
            airflow.links.dag(dag.dag_id),
            dag,
            details=MissedTrigger(rhythm.last, rhythm.usual_gap),
        )


def _waiting_for_asset(verdict: DagVerdict, wait: AssetWait, airflow: AirflowVerdicts) -> Problem:
    dag = verdict.dag
    return Problem(
        kinds.WAITING_FOR_ASSET,
        dag.dag_id,
        _asset_detail(wait),
        airflow.links.dag(dag.dag_id),
        dag,
        details=AwaitedAssets(tuple(wait.awaited.names()), wait.awaited.text, wait.since),
        cause=problem_id(kinds.TRIGGERER, "triggerer") if verdict.facts.rules.watches_assets else None,
    )


def _wait_at_the_limit(verdict: DagVerdict) -> str:
    """Empty if no run waits at `max_active_runs`."""
    if verdict.lateness and verdict.lateness.blocked:
        return f"due {duration(verdict.lateness.blocked)} ago"
    queued = verdict.stops.queued
    return _queued_for(queued) if queued and queued.reason is QueueReason.AT_LIMIT else ""


def _why_it_cannot_start(verdict: DagVerdict, at_limit: str) -> str:
    """Empty unless waiting will not help."""
    if at_limit and verdict.dag.max_active_runs == 0:
        return f"{at_limit}, and max_active_runs is below 1"
    if at_limit and (run := verdict.stops.future_run):
        return f"{at_limit}, waiting at max_active_runs for {run.run_id}, which is dated in the future: delete that run"
    if verdict.stops.start_date_moves:
        return "its start_date moves on with each parse, so no run is ever due: give it a fixed one"
    return ""


def _asset_detail(wait: AssetWait) -> str:
    since = "it has never run" if wait.since is None else f"a run was expected {duration(wait.late)} ago"
    return f"{'waits' if wait.certain else 'probably waits'} for {wait.awaited.text}; {since}"


def _overdue(verdict: DagVerdict, airflow: AirflowVerdicts) -> Problem:
    dag, queued = verdict.dag, verdict.stops.queued
    if queued and queued.reason is QueueReason.HAS_ROOM:
        why = f": {count(queued.runs, 'run')} queued, with room to start"
    elif dag.marked_at_limit:
        why = ": Airflow takes it to be at max_active_runs, which it is not"
    elif verdict.stops.assets_arrived is not None:
        inferred = Fact.ASSET_ARRIVALS in airflow.installation.gaps
        why = (
            ", though the tasks that produce its assets have succeeded"
            if inferred
            else ", though its assets have arrived"
        )
    elif dag.next_due is not None and dag.next_due > airflow.now - verdict.overdue + 1:
        why = ", and Airflow has moved its next date on"
    else:
        why = ""
    return Problem(
        kinds.OVERDUE,
        dag.dag_id,
        f"due {duration(verdict.overdue)} ago, not started{why}",
        airflow.links.dag(dag.dag_id),
        dag,
        details=OverdueRun(to_the_minute(airflow.now - verdict.overdue), why.lstrip(":, ")),
        cause=scheduler_cause(airflow),
    )


def _queued_for(queued: QueuedRuns) -> str:
    return f"{count(queued.runs, 'run')} queued for {'up to ' * (queued.runs > 1)}{duration(queued.seconds)}"


def _not_starting(verdict: DagVerdict, queued: QueuedRuns, airflow: AirflowVerdicts) -> Problem:
    cause = None
    if queued.reason is QueueReason.ORPHANED_BACKFILL:
        why = "and the scheduler does not start a backfill's: run the backfill command again"
    elif verdict.dag.max_active_runs == 0:
        why = "and max_active_runs is below 1"
    else:
        why, cause = "with room to start", scheduler_cause(airflow)
    return Problem(
        kinds.NOT_STARTING,
        verdict.dag.dag_id,
        f"{_queued_for(queued)}, {why}",
        airflow.links.run(queued.first),
        verdict.dag,
        details=UnstartedRuns(queued.first.run_id, queued.runs, to_the_minute(airflow.now - queued.seconds), why),
        cause=cause,
    )


def _deadlock(verdict: DagVerdict, deadlock: Deadlock, airflow: AirflowVerdicts) -> Problem:
    earlier, holder = deadlock.earlier.run_id, deadlock.holder.run_id
    waits = f"waits for it in {deadlock.task_id} (depends_on_past)" if deadlock.task_id else "does nothing"
    return Problem(
        kinds.DEADLOCK,
        verdict.dag.dag_id,
        f"{earlier} waits at max_active_runs={verdict.dag.max_active_runs} for {holder}, which {waits}."
        f" Clear {holder}, so that the earlier run goes first",
        airflow.links.run(deadlock.holder),
        verdict.dag,
        task=deadlock.task_id,
        details=DeadlockedRuns(earlier, holder, deadlock.since),
        cause=None if deadlock.task_id else problem_id(kinds.SCHEDULER, "scheduler"),
    )


def _blocked(verdict: DagVerdict, what: str, airflow: AirflowVerdicts) -> Problem:
    dag, unfinished = verdict.dag, verdict.facts.unfinished_runs
    ahead = [run.run_id for run in unfinished if run.state == "running"] or [run.run_id for run in unfinished]
    detail = f"{what}, waiting at max_active_runs for {ahead[-1]}"
    stuck_runs = [task.run_id for task in verdict.stuck if task.run_id in ahead]
    cause = problem_id(kinds.STUCK, dag.dag_id, stuck_runs[0]) if stuck_runs else None
    url = airflow.links.dag(dag.dag_id)
    return Problem(
        kinds.BLOCKED, dag.dag_id, detail, url, dag, cause=cause or problem_id(kinds.NOT_STARTING, dag.dag_id)
    )
