"""Stores a note that somebody writes about a DAG or another subject, in the shell or the web UI."""

from collections.abc import Collection

from alerting.incidents.incident import Incident
from alerting.incidents.lookup import NoSuchIncident, incidents_called
from alerting.incidents.notes import add_note
from alerting.store.records import editing, last_incident_about
from alerting.store.state import State


def note_about(
    state: State, subject: str, by: str, text: str, secrets: Collection[str], problem_id: str = ""
) -> list[Incident]:
    """Adds a note to the open incidents about `subject`, such as a DAG, and returns the incidents that got it.

    With `problem_id`, that problem's incident gets the note instead. If no such incident is open, the subject's most
    recent incident gets it.
    """
    last = last_incident_about(state, subject)
    with editing(state, past=[last] if last else []) as records:
        try:
            incidents = incidents_called(records.ledger, problem_id or subject)
        except NoSuchIncident:
            if last is None:
                raise
            incidents = [last]
        if last and all(each.follows for each in incidents):
            # Only a follow-up is open. Add the note to the failure too, so that it shows when the error recurs.
            incidents.append(last)
        add_note(records.ledger, incidents, by, text, secrets)
    return incidents
