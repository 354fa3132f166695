"""The `grafana build`, `retire` and `push` commands, which install our dashboards and rules, or remove the rules.

They import grafanalib only when they run, to keep its 7 MB out of the service.
"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from airflow_oncall.commands.options import ConfigFile
from airflow_oncall.config import load_config
from exporter.errors import OncallError
from exporter.words import count


def build(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Created if missing. Other files in it are kept.")],
    config: ConfigFile = None,
) -> None:
    """Write the dashboards and alert rules as files.

    Grafana's files go to DIR/dashboards and DIR/provisioning. The alert rules also go to DIR/prometheus, in
    Prometheus's format.
    """
    from airflow_oncall.grafana.build import build_files

    os.umask(0o022)  # Grafana reads the files as a user of its own, and they hold no secret.
    build = build_files(load_config(config), directory)
    for path in build.files:
        print(path)
    if build.still_to_do:
        print(f"note: {build.still_to_do}", file=sys.stderr)


def retire(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Grafana's provisioning/alerting/JOB-rules.yaml.")],
) -> None:
    """Remove provisioned alert rules: rewrite FILE so that Grafana pauses and deletes them at its next start."""
    from airflow_oncall.grafana.build import retire_rules

    print(f"{file} now retires {count(retire_rules(file), 'rule')}. Restart Grafana, and then delete the file.")


def push(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check, and list the changes, but make none.")] = False,
    config: ConfigFile = None,
) -> None:
    """Create or update the dashboards, their folder and the alert rules through the API at grafana.url."""
    from airflow_oncall.grafana.api import GrafanaApi
    from airflow_oncall.grafana.checks import check_watchdog_notifies
    from airflow_oncall.grafana.push import plan_push

    loaded = load_config(config)
    api = GrafanaApi(loaded.grafana)
    for write in plan_push(api, loaded):
        if not dry_run:
            api.send(write.method, write.path, write.body)
        print(f"would {write.action}" if dry_run else write.action)
    try:
        print(check_watchdog_notifies(loaded.grafana))
    except OncallError as error:
        print(f"warning: {error}", file=sys.stderr)
