import json
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime
from typing import Annotated, Any

import typer
from rich.console import Console

from airflow_oncall.commands.options import ConfigFile
from airflow_oncall.commands.served_state import served_state, settings_from
from airflow_oncall.terminal import plain, plain_table
from alerting.review.figures import Figures, last_days
from alerting.review.flaky import FlakyEntry, stored_flaky_tasks
from alerting.review.history import History, PastIncident
from alerting.review.wording import cost_text, figure_lines, punctuality_text
from alerting.routes import Routes
from alerting.store.pruning import KEPT
from exporter.settings import DAY
from exporter.words import duration

LISTED_INCIDENTS = 50
LISTED_DAGS = 10


def incidents(
    config: ConfigFile = None,
    days: Annotated[int, typer.Option(min=1, max=int(KEPT / DAY), help="How many days to look back.")] = 7,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with every incident.")] = False,
) -> None:
    """Review past incidents: pages, time to acknowledge, time to recover, flaky tasks and late metrics."""
    settings = settings_from(config)
    with closing(Routes(settings)) as routes, served_state(settings) as state:
        history = History.read(state, routes, state.now - days * DAY)
        flaky = stored_flaky_tasks(state, state.now - days * DAY)
    figures = last_days(history, days)
    if as_json:
        print(json.dumps(_as_json(history, figures) | {"flaky_tasks": [each._asdict() for each in flaky]}, indent=2))
    else:
        _print(history, figures)
        _print_flaky_tasks(flaky[:LISTED_DAGS])


def _print(history: History, figures: Figures) -> None:
    def clock(time: float) -> str:
        return f"{datetime.fromtimestamp(time, history.timezone):%a %Y-%m-%d %H:%M}"

    console = Console(highlight=False)
    console.print(plain(f"Since {clock(figures.since)}. Times are in {history.timezone}."))
    console.print(plain_table(("", ""), figure_lines(figures)))
    if shown := figures.incidents[:LISTED_INCIDENTS]:
        rows = ((clock(each.opened), *_cells(each, history)) for each in shown)
        console.print(
            "", plain_table(("Opened", "Kind", "Subject", "Held up", "Pages", "Acknowledged by", "Outcome"), rows)
        )
    if older := len(figures.incidents) - len(shown):
        console.print(f"… and {older} older; --json has all.")
    if notes := [(clock(note.at), each.subject, note.by, note.text) for each in shown for note in each.notes]:
        console.print("", plain_table(("Noted", "Subject", "By", "Note"), notes))
    if costs := [(each.dag_id, cost_text(each)) for each in figures.costliest[:LISTED_DAGS]]:
        console.print("", plain_table(("DAGs that cost most", ""), costs))
    if projects := [(each.project, punctuality_text(each)) for each in figures.projects]:
        console.print("", plain_table(("Project", "Metrics on time, each counted once a day"), projects))


def _print_flaky_tasks(tasks: Sequence[FlakyEntry]) -> None:
    rows = [
        (
            f"{each.dag_id} {each.task_id}",
            f"{each.retried_runs} of {each.runs}",
            "unknown" if each.lost_seconds is None else duration(each.lost_seconds),
            "; ".join(each.errors) or "unknown",
        )
        for each in tasks
    ]
    if rows:
        Console(highlight=False).print("", plain_table(("Flaky tasks", "Runs retried", "Time lost", "Errors"), rows))


def _cells(incident: PastIncident, history: History) -> Sequence[str]:
    waited, lasted = incident.seconds_to_acknowledge, incident.seconds_to_recover
    if lasted is not None and incident.late_since:
        at_risk = incident.late_since - incident.opened
        outcome = f"at risk for {duration(at_risk)}, then late for {duration(lasted - at_risk)}"
    elif lasted is not None:
        outcome = f"resolved in {duration(lasted)}"
    else:
        outcome = {"over": "symptoms remain"}.get(incident.status, incident.status.replace("_", " "))
    taken = "" if waited is None else f"{incident.acknowledged_by} in {duration(waited)}"
    held_up, pages = (str(len(each) or "") for each in (history.held_up(incident), incident.pages))
    return incident.kind.name, incident.subject, held_up, pages, taken, outcome


def _as_json(history: History, figures: Figures) -> dict[str, Any]:
    def iso(time: float | None) -> str | None:
        return None if time is None else datetime.fromtimestamp(time, history.timezone).isoformat(timespec="seconds")

    def incident(each: PastIncident) -> dict[str, Any]:
        plain_fields = ("id", "problem_id", "subject", "severity", "detail", "error", "url", "route", "status")
        answer = ("acknowledged_by", "seconds_to_acknowledge", "seconds_to_recover")
        return {name: getattr(each, name) for name in (*plain_fields, *answer)} | {
            "kind": each.kind.name,
            "opened": iso(each.opened),
            "late_since": iso(each.late_since),
            "ended": iso(each.ended),
            "held_up": list(history.held_up(each)),
            "notes": [{"time": iso(note.at), "by": note.by, "text": note.text} for note in each.notes],
            "pages": [
                {"time": iso(page.time), "who": page.who, "at_night": page.at_night, "escalation": page.escalation}
                for page in each.pages
            ],
        }

    counts = ("opened", "pages", "night_pages", "escalations", "blind_seconds")
    return {
        "since": iso(figures.since),
        "until": iso(figures.until),
        **{name: getattr(figures, name) for name in counts},
        "seconds_to_acknowledge": figures.to_acknowledge and figures.to_acknowledge._asdict(),
        "seconds_to_recover": figures.to_recover and figures.to_recover._asdict(),
        "dags": [each._asdict() for each in figures.costliest],
        "projects": [each._asdict() | {"share": each.share} for each in figures.projects],
        "incidents": list(map(incident, figures.incidents)),
    }
