"""Reports problems of the monitoring itself: a source that cannot be read, or a broken rota."""

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from exporter.feed import Reading
from exporter.problems import kinds
from exporter.problems.details import BrokenRota, UnreadSource
from exporter.problems.problem import Problem, problem_id
from exporter.settings import MINUTE

# A source that has never answered gets about three refreshes at the default pace before anybody is woken.
FIRST_ANSWER = {"airflow": MINUTE, "workers": 2 * MINUTE, "statsd": 4 * MINUTE, "freshness": 15 * MINUTE}
FIRST_READ = 15 * MINUTE
OUTAGE_REPORTED_AFTER = 2 * MINUTE
"""After this long, an outage of Airflow's database has been reported as a problem of its own."""


class RotaState(Enum):
    """What is wrong with an on-call rota, and what the effect is. Each value is the text that the user sees."""

    NONE = "It cannot be read and there is no earlier copy, so it puts nobody on duty."
    LAST_GOOD = "It cannot be read, so the last good copy is in use, and a mention may reach the wrong person."
    UNREACHABLE_PEOPLE = (
        "It names somebody whom the chat cannot mention. Correct the handle, or add them to the channel."
    )


class RotaFault(NamedTuple):
    name: str
    """`rota` for the top-level rota, or a name that says which route the rota belongs to."""
    reason: str
    out_of_reach: bool = False
    """True if the rota is kept in Airflow's database, and the database did not answer."""
    state: RotaState = RotaState.NONE


def blind_problems(readings: Iterable[Reading[object]]) -> Iterator[Problem]:
    for reading in readings:
        if reading.value is None:
            details = UnreadSource(reading.error or "", reading.last_success, reading.source_name)
            yield Problem(kinds.BLIND, reading.source, reading.error or "", details=details, grace=_grace(reading))


def rota_problems(faults: Iterable[RotaFault]) -> Iterator[Problem]:
    for fault in faults:
        yield Problem(
            kinds.ROTA,
            fault.name,
            fault.reason,
            details=BrokenRota(fault.reason),
            own_runbook=f"{fault.state.value} For the cause: airflow-oncall doctor",
            grace=OUTAGE_REPORTED_AFTER if fault.out_of_reach else 0,
            cause=problem_id(kinds.BLIND, "airflow") if fault.out_of_reach else None,
        )


def _grace(reading: Reading[object]) -> float:
    if reading.last_success is not None:
        return 0
    return FIRST_READ if reading.refresh_seconds is None else FIRST_ANSWER[reading.source.partition(":")[0]]
