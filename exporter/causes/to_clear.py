"""Lists the runs that are still failed after a fault has gone, in the order in which to clear them.

A later success does not do an earlier run's work. Such runs are reported as `failed runs`, or as `to clear` if another
DAG's runs failed waiting for them.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from exporter.causes.graph import EdgeKind
from exporter.causes.origins import Origin, Trouble
from exporter.causes.walk import Walk, step
from exporter.checks.model import AirflowVerdicts, Failure
from exporter.model.commands import clear_command
from exporter.model.facts import Run
from exporter.model.packed_tasks import any_failed
from exporter.problems import kinds
from exporter.problems.failed_runs import NAMED_RUNS, OldFailedRuns, RunName, RunsToClear, RunToClear
from exporter.problems.problem import Problem
from exporter.words import count

_OLD_RUNS_RUNBOOK = (
    "Later runs have passed, but they did not do the work of these runs."
    " For the commands, in order: airflow-oncall explain {0}. If the runs are not needed: airflow-oncall dismiss {0}"
)


@dataclass
class Leftovers:
    """The runs that a past fault in one DAG has left failed, in that DAG and in others."""

    origins: set[Origin] = field(default_factory=set)
    """The DAG's fixed or late runs that explain a current problem or wait."""
    old_origins: set[Origin] = field(default_factory=set)
    """The causes in this DAG of other DAGs' old failures, which no longer page."""
    runs: dict[Run, str] = field(default_factory=dict)
    """The runs to clear, each with the id of the task to show beside it."""
    old: dict[Run, Failure] = field(default_factory=dict)
    """The runs in `runs` that are old failures, each with its failure."""


class ClearingOrder(Walk):
    """Sorts runs so that awaited runs come first. A sensor that is cleared before its awaited run would fail again."""

    def sort(self, runs: Collection[Run]) -> list[Run]:
        place = {dag_id: position for position, dag_id in enumerate(self.graph.order)}
        upstream_first = sorted(runs, key=lambda run: (place.get(run.dag_id, 0), run.due, run.id))
        return sorted(upstream_first, key=self._runs_before)

    @step(unknown=lambda _: 0)
    def _runs_before(self, run: Run) -> int:
        """Returns the length of the longest chain of upstream runs that must still succeed before this run can."""
        awaited = (each for _, each in self.waits_before(run))
        unmet = (other for other, ids, _ in awaited if self.runs.of(other.dag_id).succeeded_at(other, ids) is None)
        return max((1 + self._runs_before(other) for other in unmet), default=0)


def leftovers_problem(dag_id: str, leftovers: Leftovers, order: ClearingOrder) -> Problem:
    """Returns the problem for what a past fault in this DAG has left behind.

    That is `to clear` if failed runs remain, and `catching up` if other DAGs are only delayed.
    """
    airflow, only_old = order.airflow, not leftovers.origins
    origins = leftovers.origins or leftovers.old_origins
    fixed = all(origin.run is None or origin.run.finished for origin in origins)
    state = _state(origins, fixed)
    runs = tuple(_run_to_clear(run, leftovers.runs[run], airflow) for run in order.sort(leftovers.runs))
    dags = count(len({run.dag_id for run in runs}), "DAG")
    followed = (failure.recovered_by or failure.run for failure in leftovers.old.values())
    details = RunsToClear(
        runs,
        fixed,
        state,
        _cautions(leftovers.runs, airflow),
        old_runs=_names(leftovers.old),
        followed_at=max(run.ended or run.due for run in followed) if only_old else None,
    )
    return Problem(
        kinds.TO_CLEAR if runs else kinds.CATCHING_UP,
        dag_id,
        f"{state}; clear {count(len(runs), 'run')} of {dags}" if runs else f"{state}; nothing needs clearing",
        airflow.links.dag(dag_id),
        airflow.dags[dag_id].dag,
        details=details,
        own_runbook=_OLD_RUNS_RUNBOOK.format(dag_id) if only_old else "",
    )


def old_runs_problem(failures: Sequence[Failure], airflow: AirflowVerdicts) -> Problem:
    """Returns the `failed runs` problem, which lists one DAG's runs that no longer page but are still failed.

    `failures` must be newest first.
    """
    newest, dag_id = failures[0], failures[0].run.dag_id
    where = f" in {newest.cause}" if newest.causes else ""
    if len(failures) == 1:
        detail = f"{newest.run.run_id} is still failed{where}"
    else:
        detail = f"{len(failures)} runs are still failed; the newest is {newest.run.run_id}{where and ','}{where}"
    named = tuple(_run_to_clear(each.run, first_failed_task(each), airflow) for each in failures[:NAMED_RUNS])
    details = OldFailedRuns(len(failures), named, _names([each.run for each in failures]))
    return Problem(kinds.FAILED_RUNS, dag_id, detail, named[0].url, airflow.dags[dag_id].dag, details=details)


def first_failed_task(failure: Failure) -> str:
    return failure.causes[0].task_id if failure.causes else ""


def _names(runs: Collection[Run]) -> tuple[RunName, ...]:
    return tuple(sorted((run.dag_id, run.run_id) for run in runs))


def _state(origins: Collection[Origin], fixed: bool) -> str:
    """Returns a few words on the state of the upstream DAG that held up others, such as "fixed" or "running again"."""
    if failed := {origin.run for origin in origins if origin.trouble is Trouble.FAILED}:
        return f"passes again, with {count(len(failed), 'earlier run')} still failed"
    if any(origin.trouble is Trouble.FIXED for origin in origins):
        return "fixed" if fixed else "running again"
    return "ended later than usual" if fixed else "later than usual"


def _cautions(runs: dict[Run, str], airflow: AirflowVerdicts) -> tuple[str, ...]:
    """Returns the warnings to show beside the commands that clear these runs, such as that a DAG is paused."""
    cautions = set()
    for run, task_id in runs.items():
        if airflow.dags[run.dag_id].dag.paused:
            cautions.add(f"{run.dag_id} is paused: unpause it, or what you clear will not run.")
        if _repeats_the_whole_run(run, airflow):
            cautions.add(f"The command for {run.dag_id} repeats the whole run, and asks first: paste it alone.")
        for edge in airflow.graph.waits_of(run.dag_id).get(task_id, ()):
            if edge.kind is EdgeKind.TRIGGER:
                cautions.add(
                    f"Clearing {run.dag_id} triggers {edge.downstream} again."
                    f" To avoid that, first mark {task_id} as a success."
                )
    return tuple(sorted(cautions))


def _run_to_clear(run: Run, task_id: str, airflow: AirflowVerdicts) -> RunToClear:
    command = clear_command(airflow.links.release, run, only_failed=not _repeats_the_whole_run(run, airflow))
    return RunToClear(run.dag_id, run.run_id, task_id, airflow.links.run(run), command)


def _repeats_the_whole_run(run: Run, airflow: AirflowVerdicts) -> bool:
    """Whether the whole run must be cleared, because no task failed, as after a run timeout."""
    return not any_failed(airflow.dags[run.dag_id].facts.tasks.get(run.id, ()))
