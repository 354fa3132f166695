"""Reports DAG files that Airflow cannot import, and the runs that their DAGs miss."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from exporter.checks.model import (
    AirflowVerdicts,
    DagVerdict,
)
from exporter.checks.overdue import first_missed_run
from exporter.model.facts import (
    Dag,
    ImportErrorRecord,
)
from exporter.problems import kinds
from exporter.problems.details import (
    BrokenImport,
    MissedRun,
)
from exporter.problems.problem import Problem, problem_id
from exporter.words import count, duration, some_of

NAMED_DAGS = 5
MANY_FILES = 5
"""If this many files have the same import error, they are taken to have a common cause."""
_NAMES_A_MODULE = ("ModuleNotFoundError", "ImportError")
_AIRFLOW_ITSELF = "-packages/airflow/"


def import_problems(airflow: AirflowVerdicts) -> Iterator[Problem]:
    """Yields a problem for each file that Airflow cannot import.

    Among files that fail for the same reason, the first by name is the root cause and the others are its symptoms.
    """
    if not airflow.import_errors:
        return
    broken: dict[str, list[DagVerdict]] = defaultdict(list)
    for verdict in airflow.dags.values():
        if verdict.dag.broken_file and not verdict.dag.paused:
            broken[verdict.dag.broken_file].append(verdict)
    for first, *others in _by_cause(airflow.import_errors):
        verdicts = [verdict for fault in (first, *others) for verdict in broken[fault.file]]
        root = _import_error(first, verdicts, airflow, other_files=len(others))
        yield root
        yield from (replace(_import_error(each, broken[each.file], airflow), cause=root.id) for each in others)


def _by_cause(faults: Iterable[ImportErrorRecord]) -> Iterable[list[ImportErrorRecord]]:
    # Two bundles can have a file of the same name, and a problem's id has only the name.
    by_file = {fault.file: fault for fault in sorted(faults)}
    alike = Counter(fault.message for fault in by_file.values())
    groups: dict[tuple[str, str], list[ImportErrorRecord]] = defaultdict(list)
    for fault in by_file.values():
        if fault.message and (alike[fault.message] >= MANY_FILES or fault.message.startswith(_NAMES_A_MODULE)):
            shared = ""
        elif fault.raised_at and _AIRFLOW_ITSELF not in fault.raised_at:
            shared = fault.raised_at
        else:
            # Airflow raises the same error from the same line for unrelated files, so do not group these files.
            shared = fault.file
        groups[fault.message, shared].append(fault)
    return groups.values()


def _import_error(
    fault: ImportErrorRecord, verdicts: Sequence[DagVerdict], airflow: AirflowVerdicts, other_files: int = 0
) -> Problem:
    dag_ids = sorted(verdict.dag.dag_id for verdict in verdicts)
    detail = "Airflow cannot import this file"
    if other_files:
        detail += f", or {count(other_files, 'other')} with the same error"
    if dag_ids:
        detail += f"; {some_of(dag_ids, NAMED_DAGS)} cannot run"
    return Problem(
        kinds.IMPORT_ERROR,
        fault.file,
        detail,
        dag=_dag_to_route_by(verdicts, airflow),
        details=BrokenImport(fault.message, tuple(dag_ids[:NAMED_DAGS]), len(dag_ids), other_files),
    )


def _dag_to_route_by(verdicts: Sequence[DagVerdict], airflow: AirflowVerdicts) -> Dag | None:
    """Chooses which of a broken file's DAGs decides where the alert about the import error is sent.

    DAGs that have missed a run are preferred. Returns None if the candidates have different owners, so that the alert
    takes the default route.
    """
    missed = [verdict for verdict in verdicts if first_missed_run(verdict, airflow.facts) is not None]
    dags = [verdict.dag for verdict in missed or verdicts]
    return min(dags, key=lambda dag: dag.dag_id) if len({dag.owners for dag in dags}) == 1 else None


def missed_run_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[Problem]:
    dag = verdict.dag
    if dag.import_error and (due := first_missed_run(verdict, airflow.facts)) is not None:
        file = dag.broken_file or "its file"
        reason = next((fault.message for fault in airflow.import_errors if fault.file == dag.broken_file), "")
        yield Problem(
            kinds.NOT_IMPORTED,
            dag.dag_id,
            f"a run was due {duration(airflow.now - due)} ago, and Airflow cannot import {file}",
            airflow.links.dag(dag.dag_id),
            dag,
            details=MissedRun(due, dag.broken_file, reason),
            cause=problem_id(kinds.IMPORT_ERROR, dag.broken_file),
        )
