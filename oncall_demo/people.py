"""What the people of the demo do, through the same code as the commands."""

from alerting.incidents.answers import acknowledge
from alerting.incidents.ledger import Ledger, is_unresolved
from alerting.matching import Match
from alerting.routes import Route
from alerting.silences import Silence, add_silence
from alerting.store.state import State
from exporter.settings import HOUR

SILENCED_FOR = 12 * HOUR


def take(subjects: tuple[str, ...], route: Route, state: State) -> None:
    """Whoever is on duty acknowledges these, unless a visitor has."""
    ledger = Ledger(state)
    live = filter(is_unresolved, ledger.live.values())
    if person := route.on_duty(state.now):
        acknowledge(
            ledger, [each for each in live if each.subject in subjects and not each.acknowledged_by], person.name
        )


def silence(dag_id: str, by: str, reason: str, state: State) -> None:
    add_silence(state, Silence(by, reason, state.now + SILENCED_FOR, state.now, Match.model_validate({"dag": dag_id})))
