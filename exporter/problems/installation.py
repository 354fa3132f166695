"""Problems that belong to no one DAG: Airflow's processes, its queues and its files."""

from collections.abc import Iterator

from exporter.problems import kinds
from exporter.problems.problem import Problem
from exporter.snapshot import Snapshot
from exporter.words import duration, to_the_minute


def installation_problems(snapshot: Snapshot) -> Iterator[Problem]:
    if (workers := snapshot.workers and snapshot.workers.value) and workers.short:
        detail = f"{workers.active} of {workers.minimum} active"
        yield Problem(kinds.WORKERS, "workers", detail, details=workers._asdict())
    if (airflow := snapshot.airflow.value) is None:
        return
    if airflow.scheduler_silent:
        heartbeat = airflow.scheduler_heartbeat
        silence = "has never run" if heartbeat is None else f"silent for {duration(airflow.now - heartbeat)}"
        yield Problem(kinds.SCHEDULER, "scheduler", silence, details={"heartbeat": heartbeat})
    for queue in airflow.queues:
        if queue.stalled:
            detail = f"nothing starts, and the oldest task has waited {duration(queue.oldest)}"
            yield Problem(kinds.QUEUE, queue.name, detail, details={"since": to_the_minute(airflow.now - queue.oldest)})
    for fault in airflow.import_faults:
        detail = "Airflow cannot import this file"
        yield Problem(kinds.IMPORT_ERROR, fault.file, detail, details={"reason": fault.message})
