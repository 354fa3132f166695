"""Failed runs and tasks."""

from collections.abc import Iterator

from exporter.model.links import Links
from exporter.problems import kinds
from exporter.problems.problem import Problem
from exporter.verdicts.model import AirflowVerdicts, DagVerdict, Failure, FailureStatus
from exporter.words import count

NAMED_TASKS = 5


def failure_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    for failure in verdict.failures:
        if failure.status is not FailureStatus.EARLIER:
            yield failure_problem(verdict, failure, airflow.links)


def failure_problem(verdict: DagVerdict, failure: Failure, links: Links) -> Problem:
    run, streak = failure.run, verdict.streak
    what = f"{failure.cause} failed" if failure.causes else "the run failed with no failed task"
    if failure.blocked:
        what += f", blocking {count(failure.blocked_instances, 'task')}"
    if not run.finished:
        history = "the run goes on"
    else:
        history = f"broken for {streak.runs} runs" if streak and streak.runs > 1 else "one-off"
    # An unfinished run is not yet part of the streak that it extends.
    extends = streak is not None and not run.finished and run.due > streak.first.due
    details = {
        "run_id": run.run_id,
        "run_state": run.state,
        "due": run.due,
        "time": failure.time,
        "causes": [
            {"id": task.task_id, "failed": task.failed, "instances": task.instances}
            for task in failure.causes[:NAMED_TASKS]
        ],
        "cause_count": len(failure.causes),
        "blocked": [task.task_id for task in failure.blocked[:NAMED_TASKS]],
        "blocked_count": len(failure.blocked),
        "broken_runs": streak.runs + extends if streak else 0,
        "broken_since": streak.first.run_id if streak else None,
        "url": links.run(run),
        "log_url": failure.url(links) if failure.causes else "",
    }
    return Problem(
        kinds.FAILING if run.finished else kinds.FAILED_TASK,
        verdict.dag.dag_id,
        f"{what}; {history}",
        failure.url(links),
        verdict.dag,
        run_id="" if run.finished else run.run_id,
        task=failure.causes[0].task_id if failure.causes else "",
        details=details,
    )
