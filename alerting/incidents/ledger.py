"""The ledger: the open and recently closed incidents, and what must be remembered between two evaluations."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from alerting.incidents.incident import Event, EventType, Incident, Key, Status


class SeenFailure(NamedTuple):
    """A failed run as it was last seen, kept so that the same failure is not posted twice."""

    tries: Mapping[str, int]
    """The try number of each failed task."""
    run_started: float | None
    """None while the run is unfinished. Clearing a run moves its start."""
    first_seen: float


@dataclass(frozen=True)
class Memory:
    serial: int = 0
    """The number in the last id that was given out."""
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
    """The incidents and the failures already seen, as one step or command reads and changes them.

    Its values are immutable, so the store finds what has changed by comparing the ledger with an earlier copy.
    """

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
    """The history events that are not stored yet."""

    def at(self, now: float) -> Self:
        """Returns a copy of the ledger, with the time `now`, that can be changed without affecting this one."""
        return replace(self, now=now, incidents=dict(self.incidents), seen=dict(self.seen), events=[])

    def by_key(self) -> dict[Key, Incident]:
        """Returns the incidents that a new problem can join (neither closed nor recovered), by kind and subject."""
        return {
            each.key: each
            for each in self.incidents.values()
            if each.closed is None and each.status is not Status.RECOVERED
        }

    def put(self, incident: Incident) -> Incident:
        """Stores the incident under its id, and returns the stored object.

        If an equal incident is already stored, that object is kept, so that later comparisons are quick.
        """
        if self.incidents.get(incident.id) != incident:
            self.incidents[incident.id] = incident
        return self.incidents[incident.id]

    def log(self, incident: Incident, what: EventType, by: str = "", **data: object) -> None:
        self.events.append(Event(incident.id, what, self.now, by, data))

    def new_id(self) -> str:
        """Returns a new id for an incident or a thread.

        The id holds the time, so it cannot repeat an id from a lost state file whose messages are still in the chat.
        """
        self.memory = replace(self.memory, serial=self.memory.serial + 1)
        return f"incident-{self.now:.0f}-{self.memory.serial}"

    def timer(self, began: float | None) -> float:
        """Returns the start of a timer: `began`, or now if that is None or the clock has been set back before it."""
        return self.now if began is None else min(began, self.now)
