"""Simulates Airflow's duration timers, both as statsd datagrams and as the summaries that statsd_exporter serves."""

from collections.abc import Iterable
from typing import NamedTuple

from oncall_demo.world.simulation import Timer
from oncall_demo.world.specs import MINUTE, NEVER

QUANTILE_MAX_AGE = 10 * MINUTE
_QUANTILES = ("0.5", "0.9", "0.99")


def _as_sent(name: str) -> str:
    return name.replace(".", "__")


def datagram(timer: Timer) -> bytes:
    if timer.task_id:
        name = f"dag.{_as_sent(timer.dag_id)}.{_as_sent(timer.task_id)}.duration"
    else:
        name = f"dagrun.duration.{'failed' if timer.failed else 'success'}.{_as_sent(timer.dag_id)}"
    return f"airflow.{name}:{timer.seconds * 1000:.6f}|ms".encode()


def _series(timer: Timer) -> tuple[str, str]:
    """Returns the timer's metric name, as Airflow's Helm chart maps it, and its labels."""
    labels = f'dag_id="{_as_sent(timer.dag_id)}"'
    if timer.task_id:
        return "airflow_task_duration", f'{labels},task_id="{_as_sent(timer.task_id)}"'
    return "airflow_dagrun_failed" if timer.failed else "airflow_dagrun_duration", labels


class _Summary(NamedTuple):
    runs: int = 0
    seconds: float = 0
    last_seconds: float = 0
    last_time: float = -NEVER


class Summaries:
    """Imitates statsd_exporter: adds up Airflow's timers, and renders them as Prometheus summaries."""

    def __init__(self, started: float) -> None:
        self._started = started
        self._summaries: dict[tuple[str, str], _Summary] = {}

    def add(self, timers: Iterable[Timer]) -> None:
        for timer in timers:
            old = self._summaries.get(series := _series(timer), _Summary())
            self._summaries[series] = _Summary(old.runs + 1, old.seconds + timer.seconds, timer.seconds, timer.time)

    def exposition(self, now: float) -> str:
        lines = [f"process_start_time_seconds {self._started}"]
        # Iterate over a copy, because another thread may be adding timers.
        for (name, labels), summary in sorted(self._summaries.copy().items()):
            value = summary.last_seconds if now - summary.last_time < QUANTILE_MAX_AGE else "NaN"
            lines += [f'{name}{{{labels},quantile="{quantile}"}} {value}' for quantile in _QUANTILES]
            lines += [f"{name}_sum{{{labels}}} {summary.seconds}", f"{name}_count{{{labels}}} {summary.runs}"]
        return "\n".join(lines) + "\n"
