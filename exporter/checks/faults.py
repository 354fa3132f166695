"""Keeps an exception in one check from stopping the other checks. What the failed check covers becomes unknown."""

import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from exporter.errors import first_line
from exporter.model.facts import Dag
from exporter.model.links import Links
from exporter.problems import kinds
from exporter.problems.details import CheckError
from exporter.problems.kind import About, Kind, Severity
from exporter.problems.problem import Problem
from exporter.words import count

T = TypeVar("T")
_RUNBOOK = (
    "Problems that this check would find go unnoticed, so look at Airflow yourself."
    " This is a fault of airflow-oncall: report it, with the traceback from the service's log."
)


class Part(NamedTuple):
    """A part of the monitoring, such as the check of pools, that succeeds or fails as a whole."""

    name: str
    """Completes "Monitoring cannot check ..."."""
    kinds: tuple[Kind, ...] = ()
    """The problems that would go unnoticed without this check."""


SCHEDULER = Part("the scheduler", (kinds.SCHEDULER, kinds.SCHEDULER_IDLE, kinds.PARALLELISM))
TRIGGERER = Part("the triggerer", (kinds.TRIGGERER,))
DAG_PROCESSOR = Part("the DAG processor", (kinds.DAG_PROCESSOR,))
WORKERS = Part("workers", (kinds.WORKERS,))
QUEUES = Part("queues", (kinds.QUEUE,))
POOLS = Part("pools", (kinds.POOL,))
IMPORTS = Part("import errors", (kinds.IMPORT_ERROR, kinds.NOT_IMPORTED))
DELETED_DAGS = Part("deleted DAGs", (kinds.DAGS_GONE, kinds.DELETED))
RELEASE = Part("the release of Airflow", (kinds.UNTESTED,))
ROTA = Part("the rota", (kinds.ROTA,))
METRICS = Part("metrics", (kinds.STALE_METRIC, kinds.MISSING_METRIC, kinds.AT_RISK))
FORECASTS = Part("the deadlines of metrics", (kinds.AT_RISK,))
DEPENDENCIES = Part(
    "dependencies",
    (
        kinds.HELD_UP,
        kinds.TO_CLEAR,
        kinds.CATCHING_UP,
        kinds.AT_RISK,
        kinds.FAILED_TASK,
        kinds.FAILED_RUNS,
        kinds.PAUSED,
    ),
)
CHANGES = Part("changes and lost workers", (kinds.LOST_WORKER,))
SOME_DAGS = Part("some DAGs")


class CheckFault(NamedTuple):
    """An exception that one of our own checks raised."""

    part: Part
    error: str
    trace: str
    """The exception's traceback, for the service's log."""
    dag: Dag | None = None
    """The DAG whose check failed, if the failure affects only one DAG."""

    def hides(self, kind: Kind, subject: str) -> bool:
        if self.dag:
            return kind.about is About.DAG and subject == self.dag.dag_id
        return kind in self.part.kinds


class Faults:
    """Collects the exceptions that the checks raise during one evaluation."""

    def __init__(self, earlier: Sequence[CheckFault] = ()) -> None:
        self.found = list(earlier)

    def attempt(self, part: Part, check: Callable[[], T], otherwise: T) -> T:
        try:
            return check()
        except Exception as error:
            self.add(part, error)
            return otherwise

    def add(self, part: Part, error: Exception, dag: Dag | None = None) -> CheckFault:
        trace = "".join(traceback.format_exception(error))
        self.found.append(CheckFault(part, f"{type(error).__name__}: {first_line(error)}", trace, dag))
        return self.found[-1]


def fault_problems(faults: Sequence[CheckFault], links: Links | None) -> Iterator[Problem]:
    """Yields one problem for each part or DAG whose check raised an exception.

    Several such DAGs share one page, since the fault is in this service and not in the DAGs.
    """
    first: Mapping[tuple[Part, str], CheckFault] = {
        (fault.part, fault.dag.dag_id if fault.dag else ""): fault for fault in reversed(faults)
    }
    of_dags = [(fault.dag, fault) for fault in first.values() if fault.dag]
    yield from (_check_failed(fault, "the check failed") for fault in first.values() if not fault.dag)
    cause = None
    if len(of_dags) > 1:
        root = _check_failed(of_dags[0][1], f"a check failed for {count(len(of_dags), 'DAG')}")
        cause = root.id
        yield root
    for dag, fault in of_dags:
        yield Problem(
            kinds.UNKNOWN,
            dag.dag_id,
            f"airflow-oncall's check of this DAG failed with {_error_type(fault)}",
            links.dag(dag.dag_id) if links else "",
            dag,
            details=CheckError(fault.error),
            own_runbook=_RUNBOOK,
            own_severity=None if dag.paused else Severity.PAGE,
            cause=cause,
        )


def _check_failed(fault: CheckFault, what: str) -> Problem:
    detail = f"{what} with {_error_type(fault)}"
    return Problem(kinds.CHECK_FAILED, fault.part.name, detail, details=CheckError(fault.error), own_runbook=_RUNBOOK)


def _error_type(fault: CheckFault) -> str:
    """Returns the exception's type alone. Its message can quote Airflow's data, and the web UI may have no login."""
    return fault.error.partition(":")[0]
