from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated, Any

import typer
from rich.console import Console

from airflow_oncall.commands.options import ConfigFile
from airflow_oncall.commands.served_state import By, name_of, one_line, served_state, settings_from, warn
from airflow_oncall.config import Config
from airflow_oncall.terminal import plain, plain_table
from alerting.inventory import Inventory
from alerting.matching import Labels, Match
from alerting.silence_times import silence_span
from alerting.silences import LONGEST_REASON, Silence, add_silence, end_silence, maintenance_silences, stored_silences
from alerting.store.records import load
from exporter.errors import ConfigError
from exporter.masking import mask_secrets
from exporter.problems import kinds
from exporter.settings import validate
from exporter.words import count, some_of

_NAMED = 5
_NAMED_DOWNSTREAM = 30

app = typer.Typer(help="Stop messages and alerts for a while. The problems stay listed.", no_args_is_help=True)


def _patterns(of: str) -> Any:
    return typer.Option(metavar="PATTERN", help=f"{of}. May contain * and ?. Can be given several times.")


@app.command()
def add(
    config: ConfigFile = None,
    dag: Annotated[list[str] | None, _patterns("A DAG's id")] = None,
    owner: Annotated[list[str] | None, _patterns("A DAG's owner")] = None,
    tag: Annotated[list[str] | None, _patterns("A DAG's tag")] = None,
    project: Annotated[list[str] | None, _patterns("A project of product metrics")] = None,
    kind: Annotated[list[str] | None, typer.Option(help="A kind of problem, as `status` names it.")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Every problem, except unreadable sources: those need --kind blind.")
    ] = False,
    downstream: Annotated[
        bool, typer.Option("--downstream", help="Also silence the DAGs and metrics that these hold up.")
    ] = False,
    length: Annotated[
        str | None, typer.Option("--for", metavar="LENGTH", help="How long, as in 30m, 2h or 3d.")
    ] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="TIME", help="When it starts. Default: now.")] = None,
    end: Annotated[
        str | None, typer.Option("--until", metavar="TIME", help="When it ends: 18:00, a date, or both.")
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why you silence it. Required.", show_default=False)] = "",
    by: By = None,
) -> None:
    """Add a silence, which stops notifications for the problems that match all the options given."""
    patterns = {"dag": dag, "owner": owner, "tag": tag, "project": project, "kind": kind}
    match = _match({key: values for key, values in patterns.items() if values}, everything)
    settings, name, reason = settings_from(config), name_of(by), one_line(reason, "--reason", LONGEST_REASON)
    with served_state(settings, writing=True) as state:
        starts, ends = silence_span(start, length, end, state.now, settings.timezone)
        silence = Silence(name, mask_secrets(reason, settings.secrets()), ends, starts, match, downstream=downstream)
        number = add_silence(state, silence)
        inventory, incidents = Inventory.read(state), load(state).ledger.incidents
    possible = list(inventory.matched_by(match))
    matching = {key for key, each in incidents.items() if each.unresolved and silence.covers(each.labels, starts)}
    quieted = [
        each.title
        for each in incidents.values()
        if each.id in matching or (downstream and each.unresolved and each.cause in matching)
    ]

    begins = f" from {_clock(starts, settings)}" if starts > state.now else ""
    lines = [f"Silence {number}: {match},{begins} until {_clock(ends, settings)}."]
    if possible:
        lines.append(f"It matches {_reach(possible, match)}.")
    if held_up := inventory.downstream_of(match):
        named = f"{count(len(held_up), 'DAG')} ({some_of(held_up, _NAMED_DOWNSTREAM)})"
        lines.append(
            f"It also silences these while a matching DAG holds them up: {named}."
            if downstream
            else f"These still page if a matching DAG holds them up, unless you add --downstream: {named}."
        )
    lines.append(f"Open now: {some_of(quieted, _NAMED, '; ')}." if quieted else "It covers no open incident.")
    Console(soft_wrap=True).print(*map(plain, lines if possible or quieted else lines[:1]), sep="\n")
    if not possible and not quieted:
        warn(f"it matches nothing that the service knows; if it is mistyped: airflow-oncall silence end {number}")


@app.command("list")
def list_silences(config: ConfigFile = None) -> None:
    """List the active and upcoming silences, snoozes and maintenance windows."""
    settings = settings_from(config)
    with served_state(settings) as state:
        now = state.now
        rows = [(str(each.id), str(each.match), each) for each in stored_silences(state)]
        for incident in load(state).ledger.incidents.values():
            if incident.unresolved and (taken := incident.taken(now)) and taken.until:
                rows.append(("snooze", incident.subject, Silence(taken.by, taken.remark or "snoozed", taken.until)))
        rows += [("window", str(each.match), each) for each in maintenance_silences(settings, now)]
    cells = []
    for number, subject, silence in rows:
        begins = _clock(silence.starts, settings) if silence.starts > now else "now"
        reach = f"{subject}, and downstream" if silence.downstream else subject
        cells.append((number, reach, begins, _clock(silence.ends, settings), silence.by, silence.reason))
    table = plain_table(("ID", "Matches", "From", "Until", "By", "Reason"), cells)
    Console().print(table if rows else "Nothing is silenced.")


@app.command()
def end(
    number: Annotated[int, typer.Argument(metavar="ID", help="Its ID in `silence list`.", min=1, max=2**31 - 1)],
    config: ConfigFile = None,
) -> None:
    """End a silence now. Problems that are still open are then notified."""
    with served_state(settings_from(config), writing=True) as state:
        end_silence(state, number)
    print(f"Silence {number} has ended.")


def _match(patterns: dict[str, list[str]], everything: bool) -> Match:
    if everything == bool(patterns):
        raise ConfigError("say what to silence: either any of --dag, --owner, --tag, --project and --kind, or --all")
    return validate(Match, patterns, "the silence")


def _reach(possible: Sequence[Labels], match: Match) -> str:
    def named(names: Iterable[str], noun: str) -> str:
        found = sorted(set(filter(None, names)))
        return f"{count(len(found), noun)} ({some_of(found, _NAMED)})" if found else ""

    others = {each.kind for each in possible if not (each.dag or each.project)}
    parts = [named((each.dag for each in possible), "DAG"), named((each.project for each in possible), "project")]
    if others and match.kind:
        parts.append(named((kind.name for kind in others if kind), "kind"))
    elif others:
        parts.append(f"the installation's own problems, except `{kinds.BLIND.name}`")
    return " and ".join(filter(None, parts))


def _clock(time: float, settings: Config) -> str:
    return f"{datetime.fromtimestamp(time, settings.timezone):%a %Y-%m-%d %H:%M %Z}"
