"""Reports tasks that have waited longer than `approval_after` for a person's approval or input."""

from collections.abc import Iterator

from exporter.checks.model import (
    AirflowVerdicts,
    DagVerdict,
)
from exporter.model.facts import (
    ActiveTask,
    AirflowFacts,
)
from exporter.model.waiting import is_approval
from exporter.problems import kinds
from exporter.problems.details import (
    AwaitedApproval,
)
from exporter.problems.problem import Problem
from exporter.words import duration


def approval_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    """Yields one problem for each run that waits for a person, naming the task that has waited longest."""
    if not verdict.work or not verdict.should_run:
        return
    before = airflow.now - verdict.thresholds.approval_after
    asking = sorted(
        (task.since, task.run_pk, task.task_id)
        for task in verdict.work
        if _asks_a_person(task, airflow.facts) and task.since is not None and task.since <= before and task.run_pk
    )
    longest = {pk: (since, task_id) for since, pk, task_id in reversed(asking)}
    for pk, (since, task_id) in longest.items():
        run = verdict.facts.runs_by_id[pk]
        yield Problem(
            kinds.APPROVAL,
            verdict.dag.dag_id,
            f"{task_id} has waited {duration(airflow.now - since)} for a person",
            airflow.links.task_log(run, task_id),
            verdict.dag,
            run_id=run.run_id,
            task=task_id,
            details=AwaitedApproval(run.run_id, task_id, since),
        )


def _asks_a_person(task: ActiveTask, airflow: AirflowFacts) -> bool:
    if task.state == "deferred":
        return is_approval(task.operator) or (task.dag_id, task.run_id, task.task_id) in airflow.waits.approvals
    return task.state == "awaiting_input"
