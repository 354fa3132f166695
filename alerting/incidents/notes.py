"""Adds a note to an incident, or assigns an incident to a person. Neither acknowledges the incident."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from alerting.incidents.incident import Assignment, EventType, Incident, Note
from alerting.incidents.ledger import Ledger
from exporter.errors import OncallError
from exporter.masking import mask_secrets

LONGEST_NOTE = 500
KEPT_NOTES = 5
"""How many notes an incident keeps for its messages. The history keeps them all."""


def add_note(ledger: Ledger, incidents: Iterable[Incident], by: str, text: str, secrets: Collection[str]) -> None:
    """Adds the note to each incident, open or resolved. Raises `OncallError` if the text is empty or too long."""
    line = as_one_line(text, secrets, "note", LONGEST_NOTE)
    for incident in incidents:
        ledger.put(with_note(ledger, incident, by, line))


def with_note(ledger: Ledger, incident: Incident, by: str, text: str) -> Incident:
    """Returns the incident with the note added, unless it already has that note. Secrets must already be masked."""
    if not text or any((note.by, note.text) == (by, text) for note in incident.notes):
        return incident
    ledger.log(incident, EventType.NOTED, by, text=text)
    return replace(incident, notes=(*incident.notes, Note(by, ledger.now, text))[-KEPT_NOTES:])


def assign(ledger: Ledger, incidents: Iterable[Incident], by: str, name: str, handle: str) -> None:
    """Assigns the open incidents to a person, whom the next step pages in each incident's thread.

    The backup is still paged if nobody acknowledges.
    """
    for incident in incidents:
        if incident.unresolved:
            ledger.put(replace(incident, assignment=Assignment(name, handle, by)))
            ledger.log(incident, EventType.ASSIGNED, by, to=name)


def as_one_line(text: str, secrets: Collection[str], noun: str, longest: int) -> str:
    """Returns a person's text as one line, with secrets masked and control characters removed.

    Raises `OncallError` if the text is empty or over `longest` characters. The error calls the text a `noun`.
    """
    if len(text.strip()) > longest:
        raise OncallError(f"a {noun} has {longest} characters at most, and this one has {len(text.strip())}")
    # Masked first, since some secrets are known by the lines that they span.
    line = " ".join("".join(each if each.isprintable() else " " for each in mask_secrets(text, secrets)).split())
    if not line:
        raise OncallError(f"the {noun} is empty")
    return line
