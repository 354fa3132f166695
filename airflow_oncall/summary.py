"""What is wrong now, in words, for the terminal, for JSON and for the status page."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from exporter.metrics.catalog import SOURCES
from exporter.snapshot import Snapshot
from exporter.verdicts.model import AirflowVerdicts, DagVerdict, FailureStatus, StuckReason
from exporter.words import count, duration

_STUCK = {
    StuckReason.LEFTOVER: "left running",
    StuckReason.NO_HEARTBEAT: "no heartbeat",
    StuckReason.QUEUED: "queued, and its queue is not moving,",
    StuckReason.POOL_FULL: "waiting for a full pool",
    StuckReason.SCHEDULED: "scheduled but not started",
    StuckReason.TOO_LONG: "running",
}
_URGENT = ("scheduler", "workers", "failing", "failed task", "import error")
_ORDER = (*_URGENT, "stuck", "running long", "overdue", "missing metric", "stale metric", "blocked", "unknown")


class SourceState(NamedTuple):
    name: str
    state: str
    """`up`, `down` or `not configured`."""
    error: str | None


class Problem(NamedTuple):
    kind: str
    subject: str
    detail: str
    owners: str = ""
    url: str = ""

    @property
    def urgent(self) -> bool:
        return self.kind in _URGENT


@dataclass(frozen=True)
class Summary:
    sources: list[SourceState]
    problems: list[Problem]
    dags: int | None

    @property
    def blind(self) -> list[str]:
        return [source.name for source in self.sources if source.state == "down"]

    @property
    def headline(self) -> str:
        found = count(len(self.problems), "problem")
        if self.blind:
            return f"BLIND: cannot read {', '.join(self.blind)}" + (f"; {found} known" if self.problems else "")
        return f"{found if self.problems else 'Nothing wrong'} in {count(self.dags or 0, 'DAG')}"


def summarize(snapshot: Snapshot) -> Summary:
    readings = {reading.source: reading for reading in snapshot.readings}
    sources = [
        SourceState(name, "up" if readings[name].up else "down", readings[name].error)
        if name in readings
        else SourceState(name, "not configured", None)
        for name in SOURCES
    ]
    airflow = snapshot.airflow.value
    problems = [*(_airflow_problems(airflow) if airflow else ()), *_other_problems(snapshot)]
    problems.sort(key=lambda problem: _ORDER.index(problem.kind))
    return Summary(sources, problems, len(airflow.dags) if airflow else None)


def _airflow_problems(airflow: AirflowVerdicts) -> Iterator[Problem]:
    if airflow.scheduler_silent:
        heartbeat = airflow.scheduler_heartbeat
        silence = "has never run" if heartbeat is None else f"silent for {duration(airflow.now - heartbeat)}"
        yield Problem("scheduler", "scheduler", silence)
    for fault in airflow.import_faults:
        yield Problem("import error", fault.file, "Airflow cannot import this file")
    for verdict in airflow.dags.values():
        for kind, detail, url in _dag_problems(verdict, airflow):
            yield Problem(kind, verdict.dag.dag_id, detail, ", ".join(verdict.dag.owners), url)


def _dag_problems(verdict: DagVerdict, airflow: AirflowVerdicts) -> Iterator[tuple[str, str, str]]:
    links = airflow.links
    for failure in verdict.failures:
        what = f"{failure.cause} failed" if failure.causes else "the run failed with no failed task"
        if failure.blocked:
            what += f", blocking {count(failure.blocked_instances, 'task')}"
        if failure.status is FailureStatus.FAILING and verdict.streak:
            history = "one-off" if verdict.streak.runs == 1 else f"broken for {verdict.streak.runs} runs"
            yield "failing", f"{what}; {history}", failure.url(links)
        elif failure.status is FailureStatus.UNFINISHED:
            yield "failed task", f"{what}; the run goes on", failure.url(links)
    for stuck in verdict.stuck:
        yield "stuck", f"{stuck.task_id}: {_STUCK[stuck.reason]} for {duration(stuck.seconds)}", stuck.url
    for running in verdict.timing.running:
        if running.long:
            usual = "no baseline" if running.usual is None else f"usually {duration(running.usual)}"
            yield "running long", f"{duration(running.elapsed)} so far, {usual}", links.run(running.run)
    if verdict.overdue:
        yield "overdue", f"due {duration(verdict.overdue)} ago, not started", links.dag(verdict.dag.dag_id)
    if verdict.lateness is None:
        yield "unknown", "cannot tell when its next run is due", links.dag(verdict.dag.dag_id)
    elif verdict.lateness.blocked:
        due = duration(verdict.lateness.blocked)
        yield "blocked", f"due {due} ago, waiting at max_active_runs", links.dag(verdict.dag.dag_id)


def _other_problems(snapshot: Snapshot) -> Iterator[Problem]:
    if (workers := snapshot.workers and snapshot.workers.value) and workers.short:
        yield Problem("workers", "workers", f"{workers.active} of {workers.minimum} active")
    freshness = snapshot.freshness and snapshot.freshness.value
    for metric in freshness.metrics if freshness else ():
        subject = f"{metric.project} / {metric.metric}"
        if metric.missing:
            yield Problem("missing metric", subject, "no data at all")
        elif metric.stale:
            yield Problem("stale metric", subject, f"late by {duration(metric.overdue)}")
