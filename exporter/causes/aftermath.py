"""The root of what outlives a fault: the runs to clear, in order, or the DAGs that are catching up."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from exporter.causes.dag_runs import EXPECTED
from exporter.causes.graph import EdgeKind
from exporter.causes.origin import Origin, Trouble
from exporter.checks.model import AirflowVerdicts
from exporter.model.commands import clear_command
from exporter.model.facts import Run
from exporter.problems import kinds
from exporter.problems.problem import Problem
from exporter.stats.timing.graph import Graph
from exporter.words import count

_MOST_UNMADE_RUNS = 50


def aftermath_problem(
    dag_id: str, origins: Collection[Origin], failed: Mapping[Run, str], airflow: AirflowVerdicts
) -> Problem:
    """`failed` are the runs that failed because of it, each with the task that waited."""
    fixed = all(origin.run is None or origin.run.finished for origin in origins)
    if any(origin.trouble is Trouble.FIXED for origin in origins):
        state = "fixed" if fixed else "running again"
    else:
        state = "ended later than usual" if fixed else "later than usual"
    runs = [_to_clear(run, failed[run], airflow) for run in _in_order(failed, airflow)]
    dags = count(len({run.dag_id for run in failed}), "DAG")
    return Problem(
        kinds.TO_CLEAR if runs else kinds.CATCHING_UP,
        dag_id,
        f"{state}; clear {count(len(runs), 'run')} of {dags}" if runs else f"{state}; nothing needs clearing",
        airflow.links.dag(dag_id),
        airflow.dags[dag_id].dag,
        details={"runs": runs, "fixed": fixed, "state": state, "cautions": _cautions(failed, airflow)},
    )


def _cautions(failed: Mapping[Run, str], airflow: AirflowVerdicts) -> list[str]:
    """What a person must know before pasting the commands."""
    cautions = set()
    for run, task_id in failed.items():
        if airflow.dags[run.dag_id].dag.paused:
            cautions.add(f"{run.dag_id} is paused: unpause it, or what you clear will not run.")
        if not _has_a_failed_task(run, airflow):
            cautions.add(f"The command for {run.dag_id} repeats the whole run, and asks first: paste it alone.")
        for edge in airflow.graph.waits_of(run.dag_id)[task_id]:
            if edge.kind is EdgeKind.TRIGGER:
                cautions.add(
                    f"Clearing {run.dag_id} triggers {edge.downstream} again."
                    f" To avoid that, first mark {task_id} as a success."
                )
    return sorted(cautions)


def _to_clear(run: Run, task_id: str, airflow: AirflowVerdicts) -> dict[str, Any]:
    return {
        "dag_id": run.dag_id,
        "run_id": run.run_id,
        "task_id": task_id,
        "url": airflow.links.run(run),
        "command": clear_command(airflow.links.release, run, _has_a_failed_task(run, airflow)),
    }


def _has_a_failed_task(run: Run, airflow: AirflowVerdicts) -> bool:
    """A timeout leaves none to go by."""
    return any(task.failed for task in airflow.dags[run.dag_id].facts.tasks.get(run.id, ()))


def _in_order(runs: Collection[Run], airflow: AirflowVerdicts) -> list[Run]:
    """A sensor that is cleared before the run that it waits for would fail again."""
    graph, by_name = airflow.run_graph, {_name(run): run for run in runs}
    followers: dict[str, list[str]] = {name: [] for name in by_name}
    unvisited = list(runs)
    unmade: Counter[str] = Counter()
    while unvisited:
        run = unvisited.pop()
        if run.state == EXPECTED:
            # In a cycle, each run that Airflow has not made can wait for another such.
            unmade[run.dag_id] += 1
            if unmade[run.dag_id] > _MOST_UNMADE_RUNS:
                continue
        for task_id in airflow.graph.waits_of(run.dag_id):
            for other, task_ids, _ in graph.awaited(run, task_id):
                if graph.of(other.dag_id).succeeded_at(other, task_ids) is None:
                    # The way from one failed run to the next can lead through a run that only waits.
                    if _name(other) not in followers:
                        unvisited.append(other)
                    followers.setdefault(_name(other), []).append(_name(run))
    order = Graph({name: tuple(after) for name, after in followers.items()}).order
    return [by_name[name] for name in order if name in by_name]


def _name(run: Run) -> str:
    return f"{run.dag_id} {run.due:015.3f} {run.id}"
