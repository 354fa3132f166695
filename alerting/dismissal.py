"""Stops listing old failed runs that nobody means to clear."""

from alerting.store.records import Records
from exporter.errors import OncallError, SourceError
from exporter.evaluation import Evaluation
from exporter.problems.failed_runs import FailedRun, OldFailedRuns, RunName, RunsToClear


def dismiss_old_runs(records: Records, evaluation: Evaluation, typed: str) -> list[RunName]:
    """`typed` is a DAG or a problem's id. Returns the runs, and raises if there is none that may be dismissed."""
    if evaluation.airflow.value is None:
        raise SourceError(f"Airflow cannot be read, so its failed runs are unknown: {evaluation.airflow.error}")
    wanted = typed.strip()
    problems = [each for each in evaluation.problems if wanted in (each.subject, each.id)] or [
        each for each in evaluation.problems if wanted.casefold() in (each.subject.casefold(), each.id.casefold())
    ]
    listings = (each.details for each in problems if isinstance(each.details, RunsToClear | OldFailedRuns))
    runs = sorted({run for listing in listings for run in listing.old_runs})
    if not runs:
        if live := next((each for each in problems if isinstance(each.details, FailedRun | RunsToClear)), None):
            raise OncallError(
                f"nothing was dismissed: {live.title}, and no success has followed that."
                " Clear or mark the run in Airflow, or take it with `ack`"
            )
        raise OncallError(f"no old failed runs are listed for {wanted[:250]!r}; `airflow-oncall status` shows the list")
    records.dismissed = frozenset(run for run in records.dismissed if evaluation.is_still_failed(*run)) | set(runs)
    return runs
