"""Work that should move and does not: stuck tasks, and runs that fail to start."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from exporter.problems import kinds
from exporter.problems.problem import Problem, problem_id
from exporter.verdicts.model import AirflowVerdicts, DagVerdict, StuckReason, StuckTask
from exporter.words import duration, to_the_minute

NAMED_TASKS = 3
LISTED_TASKS = 50
_SILENT_SCHEDULER = problem_id(kinds.SCHEDULER, "scheduler")
_WHY = {
    StuckReason.LEFTOVER: "left running",
    StuckReason.NO_HEARTBEAT: "no heartbeat",
    StuckReason.QUEUED: "queued, and its queue is not moving,",
    StuckReason.POOL_FULL: "waiting for a full pool",
    StuckReason.SCHEDULED: "scheduled but not started",
    StuckReason.TOO_LONG: "running",
}


def stuck_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    by_run: dict[str, list[StuckTask]] = defaultdict(list)
    for task in verdict.stuck:
        by_run[task.run_id].append(task)
    for run_id, stuck in by_run.items():
        # One that nothing else explains comes first, and makes the problem a root.
        stuck.sort(key=lambda task: (_cause(task, airflow) is not None, list(StuckReason).index(task.reason)))
        tasks = [
            {
                "id": task.task_id,
                "reason": task.reason,
                "since": to_the_minute(airflow.now - task.seconds),
                "url": task.url,
            }
            for task in stuck[:LISTED_TASKS]
        ]
        yield Problem(
            kinds.STUCK,
            verdict.dag.dag_id,
            _stuck_detail(stuck),
            stuck[0].url,
            verdict.dag,
            run_id=run_id,
            task=stuck[0].task_id,
            details={"run_id": run_id, "tasks": tasks, "task_count": len(stuck)},
            cause=_cause(stuck[0], airflow),
        )


def lateness_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    lateness, dag = verdict.lateness, verdict.dag
    if lateness is None:
        yield Problem(
            kinds.UNKNOWN, dag.dag_id, "cannot tell when its next run is due", airflow.links.dag(dag.dag_id), dag
        )
    elif lateness.overdue:
        yield Problem(
            kinds.OVERDUE,
            dag.dag_id,
            f"due {duration(lateness.overdue)} ago, not started",
            airflow.links.dag(dag.dag_id),
            dag,
            details={"due": to_the_minute(airflow.now - lateness.overdue)},
            cause=_SILENT_SCHEDULER,
        )
    elif lateness.blocked:
        detail = f"due {duration(lateness.blocked)} ago, waiting at max_active_runs"
        yield Problem(kinds.BLOCKED, dag.dag_id, detail, airflow.links.dag(dag.dag_id), dag)


def _cause(task: StuckTask, airflow: AirflowVerdicts) -> str | None:
    if task.reason is StuckReason.QUEUED:
        return problem_id(kinds.QUEUE, task.queue)
    return _SILENT_SCHEDULER if task.reason is StuckReason.SCHEDULED and airflow.scheduler_silent else None


def _stuck_detail(stuck: Sequence[StuckTask]) -> str:
    named = [f"{task.task_id}: {_WHY[task.reason]} for {duration(task.seconds)}" for task in stuck[:NAMED_TASKS]]
    return "; ".join(named) + (f"; and {len(stuck) - len(named)} more" if len(stuck) > len(named) else "")
