"""Reports DAGs that a person has paused, or that Airflow has paused after repeated failures."""

from collections.abc import Iterator
from dataclasses import replace

from exporter.checks.model import (
    AirflowVerdicts,
    DagVerdict,
)
from exporter.model.facts import (
    NO_STATE,
    Run,
    RunKind,
    newest_finished,
)
from exporter.model.retention import HISTORY
from exporter.problems import kinds
from exporter.problems.details import (
    FailureLimit,
    PausedDag,
)
from exporter.problems.kind import Severity
from exporter.problems.problem import Problem
from exporter.words import count, duration


def pause_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    dag, facts = verdict.dag, verdict.facts
    if verdict.paused_by_airflow:
        # The failed run is shown as a symptom of this problem, so this problem names the failed task.
        last = (each for each in verdict.failures if each.run == newest_finished(facts.runs) and each.causes)
        failed = "".join(f"{failure.cause} failed; " for failure in last)
        runs = count(dag.pauses_after, "failed run")
        yield Problem(
            kinds.PAUSED_BY_AIRFLOW,
            dag.dag_id,
            f"{failed}Airflow paused it after {runs} (max_consecutive_failed_dag_runs)",
            airflow.links.dag(dag.dag_id),
            dag,
            details=FailureLimit(dag.pauses_after),
        )
    elif dag.paused and (facts.unfinished_runs or (facts.runs and facts.runs[0].due >= airflow.now - HISTORY)):
        yield paused_problem(verdict, airflow)


def paused_problem(verdict: DagVerdict, airflow: AirflowVerdicts) -> Problem:
    dag, last = verdict.dag, newest_finished(verdict.facts.runs)
    ended = (last.ended or last.due) if last else None
    parts = ["paused"]
    if last and ended:
        outcome = "failed" if last.state == "failed" else "ended"
        parts.append(f"its last run {outcome} {duration(max(airflow.now - ended, 0))} ago")
    if waiting := _triggered_while_paused(verdict, airflow.now):
        parts.append(f"{count(len(waiting), 'triggered run')} cannot start")
    elif unfinished := verdict.facts.unfinished_runs:
        parts.append(f"{count(len(unfinished), 'run')} cannot finish")
    url = airflow.links.dag(dag.dag_id)
    problem = Problem(kinds.PAUSED, dag.dag_id, "; ".join(parts), url, dag, details=PausedDag(ended), stops_work=True)
    if not waiting:
        return problem
    return replace(
        problem,
        own_severity=Severity.NOTICE,
        own_runbook="Triggered runs are waiting. Unpause the DAG, which starts them all,"
        " or delete them and stop whatever triggers it.",
    )


def _triggered_while_paused(verdict: DagVerdict, now: float) -> list[Run]:
    """Returns the triggered runs that cannot start because the DAG is paused.

    A triggering DAG that does not wait for these runs stays green, so nothing else would show them.
    """
    oldest, newest = now - verdict.thresholds.unscheduled_failing_for, now - verdict.thresholds.overdue_after
    return [
        run
        for run in verdict.facts.unfinished_runs
        if run.kind is RunKind.TRIGGERED
        and oldest <= max(run.queued or 0, run.due) <= newest
        # Until Airflow 2.1.3 a new run was `running` at once.
        and (run.state == "queued" or all(task.state == NO_STATE for task in verdict.facts.tasks.get(run.id, ())))
    ]
