"""Prints the demo's instructions, and plays its scripted events in real time."""

import shlex
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from airflow_oncall.service import Service
from exporter.words import duration
from oncall_demo import people, victoria
from oncall_demo.settings import CONFIG_FILE
from oncall_demo.simulator.installation import TICK, Installation
from oncall_demo.world import orders
from oncall_demo.world.scenario import Scenario

Cues = list[tuple[float, Callable[[], object]]]
"""Scripted actions, each with its time in seconds after the start."""

_BY_HAND = "adhoc_extract"
_TO_TRY = (f"explain {orders.ROOT}", "ack board_report", "incidents --days 28", "status")


def where_to_look(scenario: Scenario, url: str, store_url: str | None, folder: Path) -> str:
    """Returns the text that lists the demo's URLs, and some commands to try.

    Nothing follows a URL or a command on its line, so that it is easy to copy.
    """
    # `make demo` runs the program from an environment that is not on PATH, so show its path.
    program = "airflow-oncall" if sys.argv[0].endswith(".py") else _short(Path(sys.argv[0]))
    commands = _TO_TRY if scenario is Scenario.BAD_NIGHT else ("status",)
    to_try = f"\n{'':17}".join(f"{program} {each} --config {_short(folder / CONFIG_FILE)}" for each in commands)
    cascade = f"\nThe cascade      {url}/problems/failing%3A{orders.ROOT}" if scenario is Scenario.BAD_NIGHT else ""
    missing = f"not started, as {victoria.PROGRAM} is not on PATH: no graphs, no statsd"
    return f"""
Web UI           {url}{cascade}
Gauges           {url}/metrics
VictoriaMetrics  {f"{store_url}/vmui" if store_url else missing}
Grafana files    {_short(folder / "grafana")}
Also try         {to_try}
"""


def what_follows(scenario: Scenario, until_the_fix: float, signed_in: bool) -> str:
    if scenario is not Scenario.BAD_NIGHT:
        return "The chat is shown below. Ctrl-C stops everything.\n"
    when = f"in {duration(until_the_fix)}" if until_the_fix > 0 else "now"
    fixed = f"is fixed {when}" + ", or when you press Clear on its page" * (signed_in and until_the_fix > 0)
    return f"The chat is shown below, from the thread of {orders.ROOT}, which {fixed}. Ctrl-C stops everything.\n"


def play(installation: Installation, service: Service, scenario: Scenario) -> None:
    """Advances the simulation in real time, and runs the scenario's scripted actions, until it is interrupted."""
    cues = _bad_night(installation, service) if scenario is Scenario.BAD_NIGHT else []
    if scenario is Scenario.ALL_WELL:
        # With nothing wrong, the chat would otherwise stay empty.
        service.alerting.request_report("freshness")
    began = time.monotonic()
    while True:
        time.sleep(TICK)
        while cues and cues[0][0] <= time.monotonic() - began:
            cues.pop(0)[1]()
        installation.advance_to(time.time())


def _bad_night(installation: Installation, service: Service) -> Cues:
    """Returns the bad-night scenario's scripted actions, such as an `ack`, each with its time after the start.

    They are spaced so that there is time to read each chat message.
    """
    alerting, trigger = service.alerting, installation.simulation.trigger
    quiet = partial(people.silence, _BY_HAND, "team-analytics", "we are trying out a new query")
    return [
        (15, partial(alerting.submit, partial(people.acknowledge_as_on_duty, (orders.ROOT,), alerting.routes.top))),
        (20, partial(trigger, _BY_HAND, error="KeyError: 'customer_id'")),
        (60, partial(alerting.submit, quiet)),
        (100, partial(print, f"Still running at {service.url}\n", flush=True)),
        (120, partial(trigger, _BY_HAND)),
    ]


def _short(path: Path) -> str:
    here = Path.cwd()
    inside = path.is_absolute() and path.is_relative_to(here) and path.parent != here
    return shlex.quote(str(path.relative_to(here) if inside else path))
