"""The actions of the demo's simulated people, which use the same code as the `ack` and `silence` commands."""

from alerting.incidents.commands import acknowledge
from alerting.matching import Match
from alerting.routes import Route
from alerting.silences import Silence, add_silence
from alerting.store.records import editing
from alerting.store.state import State
from exporter.settings import HOUR

SILENCED_FOR = 12 * HOUR


def acknowledge_as_on_duty(subjects: tuple[str, ...], route: Route, state: State) -> None:
    """Acknowledges the incidents about `subjects`, such as DAG ids, in the name of the person on duty.

    Incidents that are already acknowledged or snoozed are left alone.
    """
    with editing(state) as records:
        theirs = [each for each in records.ledger.incidents.values() if each.subject in subjects]
        if person := route.on_duty(state.now):
            acknowledge(records.ledger, [each for each in theirs if not each.taken(state.now)], person.name)


def silence(dag_id: str, by: str, reason: str, state: State) -> None:
    add_silence(state, Silence(by, reason, state.now + SILENCED_FOR, state.now, Match.model_validate({"dag": dag_id})))
