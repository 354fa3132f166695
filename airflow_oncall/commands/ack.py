from typing import Annotated

import typer
from rich.console import Console

from airflow_oncall.commands.options import ConfigFile
from airflow_oncall.commands.served_state import By, name_of, served_state, settings_from
from airflow_oncall.terminal import plain
from alerting.incidents.answers import acknowledge, snooze_of, unacknowledge
from alerting.incidents.ledger import Ledger
from alerting.incidents.lookup import incidents_called, title_of
from exporter.errors import OncallError

# A list, so that `shop / orders` needs no quotes.
Subject = Annotated[
    list[str], typer.Argument(metavar="SUBJECT", help="A DAG, a PROJECT/METRIC, a project, or a problem's id.")
]


def ack(subject: Subject, config: ConfigFile = None, by: By = None) -> None:
    """Take an incident, so that it mentions nobody again until it ends or gets worse."""
    name = name_of(by)
    with served_state(settings_from(config), writing=True) as state:
        ledger, lines = Ledger(state), []
        incidents = incidents_called(ledger, " ".join(subject))
        for incident in incidents:
            before = incident.acknowledged_by
            taken = "already has it" if before == name else f"takes over from {before}" if before else "has it"
            lines.append(f"{name} {taken}: {title_of(incident)}")
        acknowledge(ledger, incidents, name)
    _say(lines)


def unack(subject: Subject, config: ConfigFile = None, by: By = None) -> None:
    """Undo an acknowledgement or a snooze."""
    name = name_of(by)
    with served_state(settings_from(config), writing=True) as state:
        ledger = Ledger(state)
        incidents = incidents_called(ledger, " ".join(subject))
        if not (taken := [each for each in incidents if each.acknowledged_by or snooze_of(each, state.now)]):
            raise OncallError(f"nobody has acknowledged or snoozed {incidents[0].subject}")
        unacknowledge(ledger, taken, name)
        lines = [f"Nobody has it now: {title_of(incident)}" for incident in taken]
    _say(lines)


def _say(lines: list[str]) -> None:
    Console(soft_wrap=True).print(*map(plain, lines), sep="\n")
