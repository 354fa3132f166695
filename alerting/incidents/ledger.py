"""The incidents that are still followed, and what must be remembered between two evaluations."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from alerting.incidents.incident import Event, EventType, Incident, Key, Status


class SeenFailure(NamedTuple):
    """A failed run that is no longer news."""

    tries: Mapping[str, int]
    """The try number of each failed task."""
    run_started: float | None
    """None while the run is unfinished. Clearing a run moves its start."""
    first_seen: float


@dataclass(frozen=True)
class Memory:
    serial: int = 0
    """Of the last id that was given out."""
    sources_met: tuple[str, ...] = ()
    """The sources that have been read at least once."""
    paused: tuple[str, ...] | None = None
    """The DAGs that were paused at the last read."""
    horizon: float = 0
    """A failure from before this time is not news, even if we have no record of it."""
    watching_since: float | None = None
    """The first read of Airflow by a release that lists old failed runs."""


@dataclass
class Ledger:
    """A working copy. The values in it are immutable, so the store finds what has changed by comparing two ledgers."""

    now: float = 0
    incidents: dict[str, Incident] = field(default_factory=dict)
    """Oldest first. A closed one stays while a thread lists it, and for an hour to notice flapping."""
    seen: dict[tuple[str, str], SeenFailure] = field(default_factory=dict)
    """By the ids of the DAG and the run."""
    memory: Memory = Memory()
    read_at: Mapping[str, float] = field(default_factory=dict)
    """For each source, when the newest answer that the incidents have seen was read."""
    steady: Mapping[str, object] = field(default_factory=dict)
    """Not stored. For each incident that the last evaluation left as it was: the incident, and what was said of it."""
    events: list[Event] = field(default_factory=list)
    """Those that are not stored yet."""

    def at(self, now: float) -> Self:
        """A copy to work on."""
        return replace(self, now=now, incidents=dict(self.incidents), seen=dict(self.seen), events=[])

    def by_key(self) -> dict[Key, Incident]:
        """The incidents that a problem can still join."""
        return {
            each.key: each
            for each in self.incidents.values()
            if each.closed is None and each.status is not Status.RECOVERED
        }

    def put(self, incident: Incident) -> Incident:
        """Keeps the stored value if nothing has changed, so that later comparisons are by identity."""
        if self.incidents.get(incident.id) != incident:
            self.incidents[incident.id] = incident
        return self.incidents[incident.id]

    def log(self, incident: Incident, what: EventType, by: str = "", **data: object) -> None:
        self.events.append(Event(incident.id, what, self.now, by, data))

    def new_id(self) -> str:
        """The time keeps it apart from the ids of a state that was lost, which the chat may still show."""
        self.memory = replace(self.memory, serial=self.memory.serial + 1)
        return f"incident-{self.now:.0f}-{self.memory.serial}"

    def timer(self, began: float | None) -> float:
        """When a timer began: now, if it was not running or the clock has been set back behind it."""
        return self.now if began is None else min(began, self.now)
