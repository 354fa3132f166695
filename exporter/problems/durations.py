"""Runs and DAGs that take longer than they should."""

from collections.abc import Iterator

from exporter.problems import kinds
from exporter.problems.problem import Problem
from exporter.verdicts.model import AirflowVerdicts, DagVerdict
from exporter.words import duration


def duration_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    dag, timing, links = verdict.dag, verdict.timing, airflow.links
    long_runs = []
    for running in timing.running:
        if running.long:
            run = running.run
            usual = "no baseline" if running.usual is None else f"usually {duration(running.usual)}"
            details = {
                "run_id": run.run_id,
                "started": run.started,
                "usual": running.usual,
                "limit": running.limit,
                "task": running.current_task,
            }
            long_runs.append(
                Problem(
                    kinds.RUNNING_LONG,
                    dag.dag_id,
                    f"{duration(running.elapsed)} so far, {usual}",
                    links.run(run),
                    dag,
                    run_id=run.run_id,
                    task=running.current_task or "",
                    details=details,
                )
            )
    yield from long_runs
    if timing.about_to_overrun:
        detail = "a run is expected to end after the next is due"
        cause = long_runs[0].id if long_runs else None
        yield Problem(kinds.ABOUT_TO_OVERRUN, dag.dag_id, detail, links.dag(dag.dag_id), dag, cause=cause)
    if timing.getting_slower:
        detail = f"its recent runs take {timing.habits.trend:.1f} times as long as its earlier ones"
        yield Problem(kinds.GETTING_SLOWER, dag.dag_id, detail, links.dag(dag.dag_id), dag)
