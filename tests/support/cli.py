import atexit
import json
import os
import signal
import subprocess
import sys
import threading
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

from tests.support.servers import wait_for

COMMAND = (sys.executable, "-m", "airflow_oncall")
TIMEOUT = 180
_PREFIX = "AIRFLOW_ONCALL_"
_ONE_REQUEST_AT_A_TIME = threading.Lock()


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


class Forked:
    """`python -m MODULE` in a process of its own, which need not import the program. It is handled like a `Popen`.

    `outputs` are the files that stdout and stderr are added to. `variables` are added to the environment.
    """

    def __init__(self, arguments, cwd, outputs, variables=None, module="airflow_oncall"):
        environment = os.environ | {"COLUMNS": "160", "PYTEST_CURRENT_TEST": ""}
        ours = {name: environment.pop(name) for name in os.environ if name.upper().startswith(_PREFIX)}
        self._starter = _starter(frozenset(environment.items()))
        self.returncode = None
        self.pid = self._ask(
            arguments=list(map(str, arguments)),
            cwd=str(Path(cwd or ".").absolute()),
            module=module,
            variables=ours | (variables or {}),
            outputs=list(map(str, outputs)),
        )

    def poll(self):
        if self.returncode is None:
            self.returncode = self._ask(poll=self.pid)
        return self.returncode

    def wait(self, timeout):
        wait_for(lambda: self.poll() is not None, "the command to end", timeout)
        return self.returncode

    def send_signal(self, number):
        # An ended process keeps its id until `poll` has seen its status, so the signal cannot reach another one.
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def _ask(self, **request):
        with _ONE_REQUEST_AT_A_TIME:
            print(json.dumps(request), file=self._starter.stdin, flush=True)
            return json.loads(self._starter.stdout.readline())


def run_cli(*arguments, cwd=None, **settings):
    """Runs the command in a process of its own. Keyword arguments are settings: `airflow__database_url=...`."""
    with NamedTemporaryFile("r") as stdout, NamedTemporaryFile("r") as stderr:
        variables = {_PREFIX + key.upper(): str(value) for key, value in settings.items()}
        process = Forked(arguments, cwd, (stdout.name, stderr.name), variables)
        try:
            return subprocess.CompletedProcess(arguments, process.wait(TIMEOUT), stdout.read(), stderr.read())
        finally:
            process.kill()
