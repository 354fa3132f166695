import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Annotated

import typer

from airflow_oncall.commands.options import ConfigFile
from airflow_oncall.commands.served_state import served_state
from airflow_oncall.config import Config, load_config
from airflow_oncall.logs import set_up_logging
from airflow_oncall.wiring import build
from alerting.chat.markup import plain_text
from alerting.reports.reporter import Report
from alerting.service import AlertingService
from exporter.words import count

NOTHING_TO_SAY = {
    Report.HOURLY: "All is well, so there is nothing to post.",
    Report.FRESHNESS: "Today's report is up to date, so there is nothing to post.",
    Report.HANDOVER: "There is nothing to hand over.",
    Report.WEEKLY: "There is no week to report on yet.",
}


def report(
    name: Annotated[Report, typer.Argument(case_sensitive=False, help="The report to post.")],
    config: ConfigFile = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the report. Needs no chat.")] = False,
) -> None:
    """Post the hourly check, the freshness report, the handover note or the weekly review now."""
    settings = load_config(config)
    set_up_logging(settings, logging.ERROR)
    if name is Report.WEEKLY:
        # The weekly report comes from the state alone. Refuse a state that no service uses, which would look like a
        # quiet week.
        with served_state(settings):
            pass
    if dry_run:
        with _alerting(settings, name) as alerting:
            print("\n\n".join(map(plain_text, alerting.preview_report(name))) or NOTHING_TO_SAY[name])
    else:
        with _alerting(settings, name) as alerting:
            messages = alerting.post_report_now(name)
        print(f"{count(messages, 'message')} posted or updated." if messages else NOTHING_TO_SAY[name])


@contextmanager
def _alerting(settings: Config, name: Report) -> Iterator[AlertingService]:
    monitor, alerting = build(settings, read_only=True)
    with closing(monitor):
        try:
            alerting.routes.refresh_rotas(save=False)
            if name is not Report.WEEKLY:
                monitor.refresh_all()
            yield alerting
        finally:
            alerting.stop()
