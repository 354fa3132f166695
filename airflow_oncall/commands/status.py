import json
import logging
import time
from typing import Annotated

import typer

from airflow_oncall.commands.options import ConfigFile
from airflow_oncall.config import load_config
from airflow_oncall.logs import set_up_logging
from airflow_oncall.reasons import find_reasons, reason_as_json
from airflow_oncall.status_view import print_status
from airflow_oncall.summary import summarize
from airflow_oncall.wiring import read_with_overview


def status(
    config: ConfigFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with links.")] = False,
    every_symptom: Annotated[
        bool, typer.Option("--all", help="List every symptom, instead of grouping them by kind.")
    ] = False,
) -> None:
    """Show what is wrong now, root causes first. Exits with 1 if Airflow or another source cannot be read."""
    settings = load_config(config)
    # Do not log errors: the output itself says why a source is down.
    set_up_logging(settings, logging.CRITICAL)
    evaluation, overview = read_with_overview(settings)
    summary = summarize(evaluation)
    answers = overview.of(evaluation, time.time())
    shown = [each for each in evaluation.problems if as_json or each.cause is None]
    reasons = find_reasons(settings, evaluation.airflow.value, shown, overview.records.ledger)
    if as_json:
        whole = summary.as_json(answers, settings.timezone)
        for problem in whole["problems"] or ():
            problem |= reason_as_json(reasons.get(problem["id"]))
        print(json.dumps(whole, indent=2))
    else:
        print_status(evaluation, settings.timezone, every_symptom, answers, reasons=reasons, secrets=settings.secrets())
    raise typer.Exit(1 if summary.blind else 0)
