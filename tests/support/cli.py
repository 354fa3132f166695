import atexit
import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

COMMAND = (sys.executable, "-m", "airflow_oncall")
_PREFIX = "AIRFLOW_ONCALL_"


@cache
def _starter(environment):
    """One for each environment, because Python and some libraries read it as they start."""
    process = subprocess.Popen(
        [sys.executable, "-m", "tests.support.cli_starter"],
        env=dict(environment),
        cwd=Path(__file__).parents[2],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(process.communicate)
    return process


def run_cli(*arguments, cwd=None, **settings):
    """Runs the command in a process of its own. Keyword arguments are settings: `airflow__database_url=...`."""
    environment = os.environ | {"COLUMNS": "160", "PYTEST_CURRENT_TEST": ""}
    ours = {name: environment.pop(name) for name in os.environ if name.upper().startswith(_PREFIX)}
    starter = _starter(frozenset(environment.items()))
    with NamedTemporaryFile("r") as stdout, NamedTemporaryFile("r") as stderr:
        request = {
            "arguments": list(map(str, arguments)),
            "cwd": str(Path(cwd or ".").absolute()),
            "settings": ours | {_PREFIX + key.upper(): str(value) for key, value in settings.items()},
            "outputs": [stdout.name, stderr.name],
        }
        print(json.dumps(request), file=starter.stdin, flush=True)
        return subprocess.CompletedProcess(arguments, int(starter.stdout.readline()), stdout.read(), stderr.read())
