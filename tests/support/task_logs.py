"""Logs of tasks that failed in real Airflows. Their paths held a `:`, so they are stored by task and laid out anew."""

import json
import lzma

from tests.support.recordings import FOLDER

FAILURES = FOLDER / "failures/logs.jsonl.xz"
BASH = "Bash command failed. The command returned a non-zero exit code 1."


def raised(message):
    frame = '  File "/venv/site-packages/airflow/operator.py", line 1, in execute'
    return f"Traceback (most recent call last):\n{frame}\nairflow.exceptions.AirflowException: {message}"


def task_log(output, message=None):
    """A made-up log of Airflow 2. Without the message of an exception, the task succeeds."""
    lines = [f"[2026-01-05T03:00:00] {{operator.py:1}} INFO - {line}" for line in output]
    end = f"ERROR - Task failed with exception\n{raised(message)}" if message else "INFO - Marking task as SUCCESS."
    return "\n".join([*lines, f"[2026-01-05T03:00:01] {{taskinstance.py:1}} {end}"])


def recorded_log(release, task_id):
    return (FOLDER / "logs" / release / f"{task_id}.log").read_text()


def recorded_failures():
    """For each fault planted in a real tool: its name, its label, the logs of two failures and perhaps a good log."""
    with lzma.open(FAILURES, "rt") as file:
        return [json.loads(line) for line in file]


def lay_out_log(folder, release, task_id, dag_id, run_id, date, map_index=-1):
    mapped = f"map_index={map_index}/" if map_index >= 0 else ""
    path = folder / (
        f"{dag_id}/{task_id}/{date}/1.log"
        if release.startswith("1.")
        else f"dag_id={dag_id}/run_id={run_id}/task_id={task_id}/{mapped}attempt=1.log"
    )
    path.parent.mkdir(parents=True)
    path.write_text(recorded_log(release, task_id))
    return path
