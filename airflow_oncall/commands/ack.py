"""The `ack`, `unack`, `note` and `dismiss` commands, with which a person responds to an incident from the shell."""

from typing import Annotated

import typer
from rich.console import Console

from airflow_oncall.commands.options import ConfigFile
from airflow_oncall.commands.served_state import By, name_of, one_line, served_state, settings_from
from airflow_oncall.terminal import plain
from airflow_oncall.wiring import read_once
from alerting.dismissal import dismiss_old_runs
from alerting.dispatch.taking import incidents_to_take
from alerting.incidents.commands import LONGEST_REMARK, acknowledge, unacknowledge
from alerting.noting import note_about
from alerting.store.records import editing
from exporter.errors import OncallError
from exporter.masking import mask_secrets
from exporter.words import count, some_of

# A list, so that `shop / orders` needs no quotes.
Subject = Annotated[
    list[str], typer.Argument(metavar="SUBJECT", help="A DAG, a PROJECT/METRIC, a project, or a problem's id.")
]
_NAMED_RUNS = 10


def ack(
    subject: Subject,
    config: ConfigFile = None,
    by: By = None,
    remark: Annotated[str | None, typer.Option(metavar="TEXT", help="What you are doing about it.")] = None,
) -> None:
    """Acknowledge an incident, so that it stops paging. It pages again if it gets worse."""
    settings, name, lines = settings_from(config), name_of(by), []
    remark = "" if remark is None else mask_secrets(one_line(remark, "--remark", LONGEST_REMARK), settings.secrets())
    with served_state(settings, writing=True) as state, editing(state) as records:
        incidents = incidents_to_take(records.ledger, records.threads, " ".join(subject))
        for incident in incidents:
            before = taken.by if (taken := incident.taken(state.now)) and taken.until is None else None
            does = "already has it" if before == name else f"takes over from {before}" if before else "has it"
            lines.append(f"{name} {does}: {incident.title}")
        acknowledge(records.ledger, incidents, name, remark=remark)
    _say(lines)


def unack(subject: Subject, config: ConfigFile = None, by: By = None) -> None:
    """Undo an acknowledgement or a snooze."""
    name = name_of(by)
    with served_state(settings_from(config), writing=True) as state, editing(state) as records:
        incidents = incidents_to_take(records.ledger, records.threads, " ".join(subject))
        if not (taken := [each for each in incidents if each.taken(state.now)]):
            raise OncallError(f"nobody has acknowledged or snoozed {incidents[0].subject}")
        unacknowledge(records.ledger, taken, name)
    _say([f"Nobody has it now: {incident.title}" for incident in taken])


def note(
    subject: Annotated[str, typer.Argument(metavar="SUBJECT", help="A DAG, a PROJECT/METRIC, or a problem's id.")],
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="What you found, or what fixed it.")],
    config: ConfigFile = None,
    by: By = None,
) -> None:
    """Add a note to SUBJECT's open incident, or to its last incident if none is open.

    The note is shown when the same error recurs.
    """
    settings, name = settings_from(config), name_of(by)
    with served_state(settings, writing=True) as state:
        incidents = note_about(state, subject, name, " ".join(text), settings.secrets())
    _say([f"Noted{'' if each.unresolved else ' on its last incident'}: {each.title}" for each in incidents])


def dismiss(
    subject: Annotated[str, typer.Argument(metavar="SUBJECT", help="A DAG, or a problem's id.")],
    config: ConfigFile = None,
) -> None:
    """Stop listing a DAG's old failed runs. They stay failed in Airflow.

    A failed run can be dismissed only after a later run has succeeded.
    """
    settings = settings_from(config)
    evaluation = read_once(settings)
    with served_state(settings, writing=True) as state, editing(state) as records:
        runs = dismiss_old_runs(records, evaluation, subject)
    names = some_of([f"{dag_id} {run_id}" for dag_id, run_id in runs], _NAMED_RUNS)
    _say([f"No longer listed, though still failed in Airflow: {count(len(runs), 'run')} ({names})."])


def _say(lines: list[str]) -> None:
    Console(soft_wrap=True).print(*map(plain, lines), sep="\n")
