"""Problems of the monitoring itself."""

from collections.abc import Iterator

from exporter.feed import Reading
from exporter.problems import kinds
from exporter.problems.problem import Problem, problem_id
from exporter.settings import MINUTE
from exporter.snapshot import Snapshot

# A source that has never answered gets about three refreshes at the default pace before anybody is woken.
FIRST_ANSWER = {"airflow": MINUTE, "workers": 2 * MINUTE, "statsd": 4 * MINUTE, "freshness": 15 * MINUTE}
FIRST_READ = 15 * MINUTE
OUTAGE_SHOWS = 2 * MINUTE
"""By then, an outage of Airflow's database has been recognised as blindness."""


def monitoring_problems(snapshot: Snapshot) -> Iterator[Problem]:
    for reading in snapshot.readings:
        if reading.value is None:
            details = {"reason": reading.error or "", "last_success": reading.last_success}
            yield Problem(kinds.BLIND, reading.source, reading.error or "", details=details, grace=_grace(reading))
    for fault in snapshot.rota_faults:
        yield Problem(
            kinds.ROTA,
            fault.name,
            fault.reason,
            details={"reason": fault.reason},
            grace=OUTAGE_SHOWS if fault.out_of_reach else 0,
            cause=problem_id(kinds.BLIND, "airflow") if fault.out_of_reach else None,
        )


def _grace(reading: Reading[object]) -> float:
    if reading.last_success is not None:
        return 0
    return FIRST_READ if reading.refresh_seconds is None else FIRST_ANSWER[reading.source.partition(":")[0]]
