"""The `dismiss` command, which stops listing old failed runs that nobody means to clear."""

from collections.abc import Collection, Sequence

from alerting.store.records import Records
from exporter.errors import OncallError, SourceError
from exporter.evaluation import Evaluation
from exporter.problems.failed_runs import FailedRun, OldFailedRuns, RunName, RunsToClear
from exporter.problems.problem import Problem


def dismiss_old_runs(records: Records, evaluation: Evaluation, typed: str) -> list[RunName]:
    """Stops listing the old failed runs of the DAG or problem id in `typed`, and returns those runs.

    A failed run is old once a success has followed it. Raises an error that says why if there are none.
    """
    if evaluation.airflow.value is None:
        raise SourceError(f"Airflow cannot be read, so its failed runs are unknown: {evaluation.airflow.error}")
    wanted = typed.strip()
    problems = [each for each in evaluation.problems if wanted in (each.subject, each.id)] or [
        each for each in evaluation.problems if wanted.casefold() in (each.subject.casefold(), each.id.casefold())
    ]
    if runs := _dismiss(records, evaluation, problems):
        return runs
    if reason := _why_not_dismissible(problems):
        raise OncallError(f"nothing was dismissed: {reason}")
    raise OncallError(f"no old failed runs are listed for {wanted[:250]!r}; `airflow-oncall status` shows the list")


def dismiss_runs_of(records: Records, evaluation: Evaluation, dag_ids: Collection[str]) -> list[RunName]:
    """Stops listing the old failed runs of these DAGs, for `dismiss` in a chat thread, and returns those runs.

    A failed run is old once a success has followed it. Raises an error that says why if there are none.
    """
    if evaluation.airflow.value is None:
        raise SourceError("Airflow cannot be read, so its failed runs are unknown")
    problems = [each for each in evaluation.problems if each.subject in dag_ids]
    if runs := _dismiss(records, evaluation, problems):
        return runs
    raise OncallError(_why_not_dismissible(problems) or "no old failed runs are listed for the DAGs of this thread")


def _dismiss(records: Records, evaluation: Evaluation, problems: Sequence[Problem]) -> list[RunName]:
    listings = (each.details for each in problems if isinstance(each.details, RunsToClear | OldFailedRuns))
    if runs := sorted({run for listing in listings for run in listing.old_runs}):
        records.dismissed = frozenset(run for run in records.dismissed if evaluation.is_still_failed(*run)) | set(runs)
    return runs


def _why_not_dismissible(problems: Sequence[Problem]) -> str:
    """Returns why `dismiss` is refused if one of `problems` is a failure with no later success, and otherwise ""."""
    live = next((each for each in problems if isinstance(each.details, FailedRun | RunsToClear)), None)
    advice = "Clear or mark the run in Airflow, or acknowledge the failure with `ack`"
    return f"{live.title}, and no success has followed that. {advice}" if live else ""
