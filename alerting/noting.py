"""Keeps a note that names its subject, as the shell and the web UI do."""

from collections.abc import Collection

from alerting.incidents.incident import Incident
from alerting.incidents.lookup import NoSuchIncident, incidents_called
from alerting.incidents.notes import add_note
from alerting.store.records import editing, last_incident_about
from alerting.store.state import State


def note_about(
    state: State, subject: str, by: str, text: str, secrets: Collection[str], problem_id: str = ""
) -> list[Incident]:
    """With the subject's open incidents, or only that of `problem_id`, or else with its last one. Returns them."""
    last = last_incident_about(state, subject)
    with editing(state, past=[last] if last else []) as records:
        try:
            incidents = incidents_called(records.ledger, problem_id or subject)
        except NoSuchIncident:
            if last is None:
                raise
            incidents = [last]
        if last and all(each.follows for each in incidents):
            # What is left to clear has no error of its own for the note to come back with.
            incidents.append(last)
        add_note(records.ledger, incidents, by, text, secrets)
    return incidents
