"""Reports when fewer workers are alive than `workers.minimum`."""

from collections.abc import Iterator
from typing import NamedTuple

from exporter.problems import kinds
from exporter.problems.details import WorkerCount
from exporter.problems.problem import Problem


class WorkersVerdict(NamedTuple):
    active: int
    minimum: int

    @property
    def short(self) -> bool:
        return self.active < self.minimum


def workers_problems(workers: WorkersVerdict) -> Iterator[Problem]:
    if workers.short:
        detail = f"{workers.active} of {workers.minimum} active"
        yield Problem(kinds.WORKERS, "workers", detail, details=WorkerCount(workers.active, workers.minimum))
