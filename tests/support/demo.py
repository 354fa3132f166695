"""The real `airflow-oncall demo`, on free ports."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.cli import COMMAND
from tests.support.servers import free_port, instant_query, program, wait_for

ANY_PORTS = ("--listen", "127.0.0.1:0", "--victoria-metrics-listen", "127.0.0.1:0")


def refusal(done):
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    return line


class Demo:
    """`environment` is added to ours."""

    def __init__(self, folder, scenario="bad-night", fix_after=600, **environment):
        listen, store_listen = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self.exporter_url, self.vm_url = f"http://{listen}", f"http://{store_listen}"
        self.output = folder / "demo-output"
        self.config_path = self.output / "airflow-oncall.yaml"
        self._screen = folder / "screen.txt"
        options = ["--scenario", scenario, "--listen", listen, "--victoria-metrics-listen", store_listen]
        options += ["--fix-after", str(fix_after)]
        with self._screen.open("w") as screen:
            self.process = subprocess.Popen(
                [*COMMAND, "demo", *options],
                cwd=folder,
                env=os.environ | {"COLUMNS": "200"} | environment,
                stdout=screen,
                stderr=subprocess.STDOUT,
            )

    def printed(self):
        return self._screen.read_text()

    def wait_for(self, condition, what, timeout=240):
        try:
            result = wait_for(lambda: self.process.poll() is not None or condition(), what, timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}; the demo printed:\n{self.printed()}") from None
        assert self.process.poll() is None, self.printed()
        return result

    def query(self, expression, **parameters):
        return instant_query(self.vm_url, expression, **parameters)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(60)


@contextmanager
def running_demo(scenario="bad-night"):
    """Yields once VictoriaMetrics holds the backfilled day and a live scrape of every source."""
    program("victoria-metrics", "victoria-metrics")
    with tempfile.TemporaryDirectory(prefix="oncall-demo-") as folder, Demo(Path(folder), scenario) as demo:
        demo.wait_for(lambda: "Ctrl-C" in demo.printed(), "the demo to start")
        # The history has none of these, so they come from a live scrape.
        live = ("dag_failing", "statsd_timers", "product_metric_stale", "workers_short", "on_duty_info")
        for name in live:
            demo.wait_for(lambda name=name: demo.query(f"count(airflow_oncall_{name})"), name, timeout=120)
        yield demo
