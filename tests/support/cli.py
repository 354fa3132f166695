import os
import subprocess
import sys

COMMAND = (sys.executable, "-m", "airflow_oncall")


def run_cli(*arguments, cwd=None, **environment):
    """Runs the command as a user would. Keyword arguments are settings: `airflow__database_url=...`."""
    settings = {f"AIRFLOW_ONCALL_{key.upper()}": str(value) for key, value in environment.items()}
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        env=os.environ | {"COLUMNS": "160"} | settings,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=180,
        check=False,
    )
