"""Builds Airflow CLI commands for a person to paste into a shell. We never run them."""

import shlex
from functools import lru_cache

from exporter.model.facts import Release, Run
from exporter.model.links import execution_date


@lru_cache(maxsize=1024)
def clear_command(release: Release, run: Run, only_failed: bool) -> str:
    """Returns the `airflow` command that clears a run.

    With `only_failed`, the command clears only the failed tasks, and does not ask for confirmation.
    """
    date = execution_date(run)
    if release is Release.V1_10:
        words = ["clear", "-s", date, "-e", date, *["--only_failed", "--no_confirm"] * only_failed]
    else:
        # In Airflow 3, a run that was started by an asset or a trigger can lack a logical date.
        which = ["tasks", "clear", "-s", date, "-e", date] if date else ["dags", "clear", f"--run-id={run.run_id}"]
        words = [*which, *["--only-failed", "--yes"] * only_failed]
    return shlex.join(["airflow", *words, *["--"] * run.dag_id.startswith("-"), run.dag_id])
