"""Routes, rotas and silences as plain values, with the arithmetic that says whom they wake. Nothing of the product."""

from dataclasses import dataclass
from typing import NamedTuple

DAY = 86400


class Match(NamedTuple):
    key: str
    """`dag`, `owner` or `tag`."""
    value: str

    def fits(self, dag):
        """`dag` is None for a problem of the monitoring itself."""
        return dag is not None and self.value in {"dag": [dag.dag_id], "owner": [dag.owner], "tag": dag.tags}[self.key]


class DailySpan(NamedTuple):
    """In seconds after midnight, UTC."""

    start: int
    length: int

    def includes(self, clock):
        return (clock - self.start) % DAY < self.length


ALWAYS, NEVER = DailySpan(0, DAY), DailySpan(0, 0)


class Shift(NamedTuple):
    start: float
    end: float
    who: str


class Rota(NamedTuple):
    name: str
    shifts: tuple[Shift, ...]
    backup: str | None

    def on_duty(self, clock):
        return next((shift.who for shift in self.shifts if shift.start <= clock < shift.end), None)


class Route(NamedTuple):
    name: str
    match: Match | None
    """None for the top level."""
    channel: str
    rota: Rota
    hours: DailySpan
    escalate_after: int


class Window(NamedTuple):
    """A maintenance window."""

    match: Match
    span: DailySpan
    downstream: bool


class Config(NamedTuple):
    routes: tuple[Route, ...]
    """The top level comes last."""
    windows: tuple[Window, ...]

    def __str__(self):
        routes = (f"{each.name or 'top'} to {each.channel}, rota {each.rota.name}" for each in self.routes)
        return "; ".join([*routes, *(f"maintenance for {window.match.value}" for window in self.windows)])

    def route_of(self, dag):
        return next(route for route in self.routes if route.match is None or route.match.fits(dag))


@dataclass
class Silence:
    number: int
    match: Match
    starts: float
    ends: float
    downstream: bool
    has_ended: bool = False
    """Once it has, a clock that is set back may or may not bring it back."""


class Message(NamedTuple):
    """A post or an edit, as the chat received it."""

    channel: str
    message_id: str
    thread_id: str
    text: str
    mentioned: tuple[str, ...]
    """Empty for an edit, which notifies nobody."""
    is_edit: bool
