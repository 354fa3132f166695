"""The `clear` command: lists the failed Airflow runs to clear, and clears them once the user confirms."""

import sys
import time
from contextlib import closing, suppress
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from airflow_oncall.commands.options import ConfigFile
from airflow_oncall.commands.served_state import By, name_of, settings_from, warn
from airflow_oncall.terminal import plain
from airflow_oncall.wiring import open_store, read_once
from alerting.routes import Routes
from alerting.templates.renderer import Renderer
from exporter.errors import ConfigError, OncallError

if TYPE_CHECKING:
    from alerting.clearing.plan import Plan
    from alerting.clearing.service import Clearing


def clear(
    subject: Annotated[str, typer.Argument(metavar="SUBJECT", help="A DAG, or a problem's id.")],
    config: ConfigFile = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the plan.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Carry out the plan without asking.")] = False,
    choices: Annotated[
        list[str] | None,
        typer.Option(
            "--with",
            metavar="OFFER",
            help="Also clear a run that the plan lists as optional: give its number, DAG/RUN, or all.",
        ),
    ] = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop the plan that is clearing this DAG.")] = False,
    by: By = None,
) -> None:
    """Clear a DAG's failed run in Airflow, then the runs of other DAGs that failed because of it.

    Shows the plan and asks first. Exits with 1 unless all the cleared runs succeed.
    """
    settings = settings_from(config)
    if settings.actions is None:
        raise ConfigError("`clear` needs `actions` in the config; `explain` prints Airflow's own commands instead")
    if cancel and (dry_run or choices):
        raise ConfigError("--cancel cannot be combined with --dry-run or --with")
    from alerting.clearing.plan import Plan
    from alerting.clearing.service import Clearing

    name = "" if dry_run else name_of(by)
    renderer = Renderer(settings.timezone, settings.chat.templates_dir if settings.chat else None)
    with open_store(settings) as store, closing(Routes(settings)) as routes:
        clearing = Clearing(settings.actions, store, routes, renderer, settings.public_url, lambda: read_once(settings))
        if cancel:
            _cancel(clearing, subject, name)
            return
        plan = clearing.make(Plan(name, store.now(), (subject,), tuple(choices or ())))
        _show(plan)
        if dry_run:
            return
        if not plan.steps or not (yes or _is_confirmed(plan)):
            raise OncallError("nothing was cleared")
        with store.transaction() as state:
            plan = clearing.plans.confirm(state, clearing.plans.add(state, plan), name)
        plan = _carry_out(clearing, plan)
    _say(plan.outcome)
    raise typer.Exit(0 if plan.succeeded else 1)


def _say(text: str, style: str = "") -> None:
    Console(soft_wrap=True).print(plain(text, style))


def _show(plan: "Plan") -> None:
    _say(f"Plan for {plan.cause}: clear {plan.extent if plan.steps else 'nothing'}", "bold")
    for number, step in enumerate(plan.steps, 1):
        _say(f"{number:>3}. {step.name}")
        for line in filter(None, [step.task_names(len(step.tasks)), "; ".join(step.particulars), step.url]):
            _say(f"     {line}")
    if plan.left_out:
        _say("Left out", "bold")
    for sentence in plan.left_out:
        _say(f"     {sentence}")
    if plan.offers:
        _say("Only if you select it, as in --with 1 or --with all", "bold")
    for number, offer in enumerate(plan.offers, 1):
        _say(f"{number:>3}. {offer.text}{' (selected)' * offer.selected}.")


def _is_confirmed(plan: "Plan") -> bool:
    if not sys.stdin.isatty():
        raise ConfigError("nothing was cleared: there is no terminal to ask, so confirm with --yes")
    return typer.confirm(f"Clear {plan.extent}?")


def _carry_out(clearing: "Clearing", plan: "Plan") -> "Plan":
    """Clears a confirmed plan's runs in order, prints their progress, and returns the finished plan.

    Ctrl-C cancels the plan. A running `serve` that shares the state database also works on the plan, and continues it
    if this process dies.
    """
    from alerting.clearing import plans, runner, service

    _say(f"Plan {plan.code} is confirmed. Ctrl-C cancels it.")
    try:
        while not plan.outcome:
            with suppress(runner.PlanChanged):
                clearing.advance(plan)
            with clearing.store.transaction() as state:
                before, plan = plan, plans.find(state, plan.code) or _lost(plan)
            for old, step in zip(before.steps, plan.steps, strict=True):
                if old.progress != step.progress:
                    _say(f"{step.name}: {step.progress}")
            if not plan.outcome:
                if plan.reason not in ("", before.reason):
                    warn(f"waiting for Airflow's API: {plan.reason}")
                time.sleep(service.LOOK_EVERY)
    except KeyboardInterrupt:
        with clearing.store.transaction() as state:
            plan = plans.find(state, plan.code) or _lost(plan)
            return plan if plan.outcome else clearing.plans.cancel(state, plan, plan.confirmed_by)
    return plan


def _lost(plan: "Plan") -> "Plan":
    raise OncallError(f"plan {plan.code} is no longer in the state database, so nothing more will be cleared")


def _cancel(clearing: "Clearing", subject: str, by: str) -> None:
    from alerting.clearing import plans

    with clearing.store.transaction() as state:
        running = plans.under_way(state)
        if not (meant := [plan for plan in running if subject.casefold() in (plan.cause.casefold(), plan.code)]):
            others = f"; under way: {', '.join(plan.cause for plan in running)}" * bool(running)
            raise OncallError(f"no plan is clearing {subject[:250]!r}{others}")
        outcome = clearing.plans.cancel(state, meant[0], by).outcome
    _say(outcome)
