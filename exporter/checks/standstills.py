"""Tasks that should move and do not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from exporter.checks.model import AirflowVerdicts, DagVerdict, StuckReason, StuckTask
from exporter.checks.stops.model import UndoneRun
from exporter.problems import kinds
from exporter.problems.details import AwaitedApproval, SkippedWork, StuckRun, StuckRunTask
from exporter.problems.problem import Problem, problem_id
from exporter.settings import MINUTE
from exporter.words import duration, to_the_minute

NAMED_TASKS = 3
LISTED_TASKS = 50
_NEXT_TURN = MINUTE
"""A task that was just cleared looks idle until the scheduler comes round."""
_WHY = {
    StuckReason.LEFTOVER: "left running",
    StuckReason.NO_HEARTBEAT: "no heartbeat",
    StuckReason.QUEUED: "queued, and its queue is not moving,",
    StuckReason.SCHEDULED: "scheduled but not started",
    StuckReason.TOO_LONG: "running",
    StuckReason.NO_TRIGGERER: "deferred, and no triggerer has it,",
    StuckReason.NOT_SCHEDULED: "left alone by the scheduler",
    StuckReason.PASSED_OVER: "queued, while later tasks have started,",
}


def stuck_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    by_run: dict[str, list[StuckTask]] = defaultdict(list)
    for task in verdict.stuck:
        by_run[task.run_id].append(task)
    for run_id, stuck in by_run.items():
        # One that nothing else explains comes first, and makes the problem a root.
        stuck.sort(key=lambda task: (_cause(task, airflow) is not None, list(StuckReason).index(task.reason)))
        tasks = tuple(
            StuckRunTask(
                task.task_id, task.reason, _why(task).rstrip(","), to_the_minute(airflow.now - task.seconds), task.url
            )
            for task in stuck[:LISTED_TASKS]
        )
        yield Problem(
            kinds.STUCK,
            verdict.dag.dag_id,
            _stuck_detail(stuck),
            stuck[0].url,
            verdict.dag,
            run_id=run_id,
            task=stuck[0].task_id,
            details=StuckRun(run_id, tasks, len(stuck)),
            grace=_NEXT_TURN if stuck[0].reason is StuckReason.NOT_SCHEDULED else 0,
            cause=_cause(stuck[0], airflow),
        )


def approval_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    for run, task_id, since in verdict.stops.approvals:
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


def skip_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    if skips := verdict.stops.skips:
        named = [
            f"{each.task_id} was skipped in the last {each.runs} runs, and ran in the {each.ran_before} before"
            for each in skips[:NAMED_TASKS]
        ]
        yield Problem(
            kinds.SKIPPED,
            verdict.dag.dag_id,
            "; ".join(named),
            airflow.links.run(skips[0].first),
            verdict.dag,
            task=skips[0].task_id,
            details=SkippedWork(skips[0].first.run_id, tuple(each.task_id for each in skips)),
        )
    elif undone := verdict.stops.undone_run:
        yield Problem(
            kinds.SKIPPED,
            verdict.dag.dag_id,
            f"{undone.run.run_id} is green, and {_left_undone(undone)}",
            airflow.links.run(undone.run),
            verdict.dag,
            task=undone.blocked,
            details=SkippedWork(undone.run.run_id),
            grace=_NEXT_TURN,
        )


def _left_undone(undone: UndoneRun) -> str:
    if undone.blocked:
        return f"{undone.blocked} did not run: it is upstream_failed, though no task failed"
    return "none of its tasks ran" + (f": it is dated {undone.dated}" if undone.dated else "")


def _cause(task: StuckTask, airflow: AirflowVerdicts) -> str | None:
    """The problem that explains it, if there is one."""
    if task.pool:
        return problem_id(kinds.POOL, task.pool)
    match task.reason:
        case StuckReason.QUEUED:
            return problem_id(kinds.QUEUE, task.queue)
        case StuckReason.NO_TRIGGERER if airflow.installation.triggerer.down:
            return problem_id(kinds.TRIGGERER, "triggerer")
        case StuckReason.SCHEDULED | StuckReason.NOT_SCHEDULED if airflow.scheduler_silent:
            return problem_id(kinds.SCHEDULER, "scheduler")
        case StuckReason.SCHEDULED if airflow.installation.queues_no_tasks and not task.waits_for:
            return problem_id(kinds.PARALLELISM, "scheduler")
        case StuckReason.NOT_SCHEDULED if airflow.installation.starts_no_runs:
            return problem_id(kinds.SCHEDULER_IDLE, "scheduler")
        case StuckReason.EARLIER_RUN if airflow.dags[task.dag_id].failing:
            return problem_id(kinds.FAILING, task.dag_id)
    return None


def _why(task: StuckTask) -> str:
    if task.reason is StuckReason.EARLIER_RUN:
        return f"waiting for the run {task.waits_for} (depends_on_past)"
    if task.reason is StuckReason.POOL_FULL:
        return f"waiting for a full pool ({task.pool})"
    if task.pool:
        return f"waiting for a pool that does not exist ({task.pool})"
    return f"waiting at {task.waits_for}" if task.waits_for else _WHY[task.reason]


def _stuck_detail(stuck: Sequence[StuckTask]) -> str:
    named = [f"{task.task_id}: {_why(task)} for {duration(task.seconds)}" for task in stuck[:NAMED_TASKS]]
    return "; ".join(named) + (f"; and {len(stuck) - len(named)} more" if len(stuck) > len(named) else "")
