"""Checks that Airflow's scheduler, triggerer and DAG processor are alive and working."""

from collections.abc import Iterator, Mapping, Sequence

from exporter.checks.model import (
    AirflowVerdicts,
    DagVerdict,
    Process,
    QueueReason,
)
from exporter.model.facts import (
    ActiveTask,
    AirflowFacts,
    Release,
    RunKind,
)
from exporter.problems import kinds
from exporter.problems.details import (
    SilentDagProcessor,
    SilentProcess,
)
from exporter.problems.problem import Problem, problem_id
from exporter.settings import DAY, MINUTE
from exporter.thresholds import VerdictSettings
from exporter.words import duration

DAGS_WITHOUT_RUNS = 5
"""The scheduler is blamed only if this many DAGs wait for a run. With fewer, the DAGs are likelier at fault."""
_BUNDLE_IGNORED_AFTER = 7 * DAY
"""A bundle that is unparsed for this long is ignored: Airflow 3.0 keeps the DAGs of a removed bundle."""
_DIED_TOGETHER = 2 * MINUTE
_NEXT_HEARTBEAT = 30
"""Seconds to wait before notifying, since the heartbeats of processes that die together stop a few seconds apart."""


def has_no_heartbeat(facts: AirflowFacts, settings: VerdictSettings) -> bool:
    heartbeat = facts.scheduler_heartbeat
    return heartbeat is None or facts.now - heartbeat >= settings.scheduler_silent_after


def scheduler_is_silent(facts: AirflowFacts, settings: VerdictSettings) -> bool:
    """Whether the scheduler shows no sign of life.

    Under load, one scheduler loop can outlast the threshold, so a recently queued task counts as a heartbeat.
    """
    if not has_no_heartbeat(facts, settings):
        return False
    lately = facts.now - settings.scheduler_silent_after
    for task in facts.active_tasks:
        if task.state == "queued" and (task.since or 0) > lately and (dag := facts.dags.get(task.dag_id)):
            run = dag.runs_by_id.get(task.run_pk or 0)
            # Airflow 2's backfill command queues its tasks without the scheduler.
            if run and run.kind is not RunKind.BACKFILL:
                return False
    return True


def starts_no_runs(dags: Mapping[str, DagVerdict], since: float) -> bool:
    """Whether many DAGs wait for a run, while no run of any DAG has started after `since`."""
    return sum(map(_waits_for_the_scheduler, dags.values())) >= DAGS_WITHOUT_RUNS and not any(
        (run.started or 0) > since for verdict in dags.values() for run in verdict.facts.runs
    )


def _waits_for_the_scheduler(verdict: DagVerdict) -> bool:
    if verdict.lateness and (verdict.lateness.overdue or verdict.lateness.unwatched):
        return True
    return verdict.queued_runs is not None and verdict.queued_runs.reason is QueueReason.HAS_ROOM


def scheduler_problems(airflow: AirflowVerdicts) -> Iterator[Problem]:
    if airflow.scheduler_silent:
        heartbeat = airflow.scheduler_heartbeat
        yield Problem(kinds.SCHEDULER, "scheduler", _silence(heartbeat, airflow.now), details=SilentProcess(heartbeat))
    elif airflow.installation.starts_no_runs:
        yield Problem(kinds.SCHEDULER_IDLE, "scheduler", "it has a heartbeat, but starts no run of any DAG")


def scheduler_cause(airflow: AirflowVerdicts) -> str:
    """Returns the id of the scheduler problem to blame when a run does not start: no heartbeat, or else no new runs.

    Whether that problem currently exists is not checked.
    """
    return problem_id(kinds.SCHEDULER if airflow.scheduler_silent else kinds.SCHEDULER_IDLE, "scheduler")


def judge_triggerer(facts: AirflowFacts, work: Sequence[ActiveTask], settings: VerdictSettings) -> Process:
    heartbeat, before = facts.triggerer_heartbeat, facts.now - settings.scheduler_silent_after
    if heartbeat is not None and heartbeat > before:
        return Process(heartbeat, up=True)
    # A triggerer that is started on demand gets `scheduler_silent_after` to come up.
    needed = any(
        task.state == "deferred" and (task.since or 0) <= before and not facts.dags[task.dag_id].dag.paused
        for task in work
    ) or any(dag.rules.watches_assets and not dag.dag.paused for dag in facts.dags.values())
    return Process(heartbeat, up=False if needed else None)


def triggerer_problems(airflow: AirflowVerdicts) -> Iterator[Problem]:
    if (triggerer := airflow.installation.triggerer).down:
        yield Problem(
            kinds.TRIGGERER,
            "triggerer",
            f"{_silence(triggerer.heartbeat, airflow.now)}, and deferred tasks or asset watchers need it",
            details=SilentProcess(triggerer.heartbeat),
            grace=_NEXT_HEARTBEAT,
            cause=_with_the_scheduler(triggerer, airflow),
        )


def judge_dag_processor(facts: AirflowFacts, settings: VerdictSettings) -> Process:
    heartbeat, parsed, silent_after = facts.processor_heartbeat, facts.last_parsed, settings.scheduler_silent_after
    if heartbeat is not None and facts.now - heartbeat >= silent_after:
        # Airflow 2 can go back to parsing inside the scheduler, and the old job stays.
        replaced = facts.release is not Release.V3 and parsed is not None and parsed - heartbeat > silent_after
        if not replaced:
            return Process(heartbeat, up=False)
        heartbeat = None
    # A broken file does not update its DAGs' last parse time, so if all are broken, an old time proves nothing.
    if parsed is None or all(dag.dag.import_error for dag in facts.dags.values()):
        return Process(heartbeat, up=None if heartbeat is None else True)
    if facts.now - parsed >= settings.unparsed_after:
        return Process(heartbeat, up=False, last_work=parsed)
    neglected = {
        bundle: last
        for bundle, last in facts.bundles_parsed.items()
        if settings.unparsed_after <= facts.now - last < _BUNDLE_IGNORED_AFTER
    }
    if neglected:
        return Process(heartbeat, up=False, last_work=max(neglected.values()), bundles=tuple(neglected))
    return Process(heartbeat, up=True, last_work=None if heartbeat else parsed)


def dag_processor_problems(airflow: AirflowVerdicts) -> Iterator[Problem]:
    if not (processor := airflow.installation.dag_processor).down:
        return
    parsed, bundles = processor.last_work, processor.bundles
    if parsed:
        of_which = f" of the bundle{'s' * (len(bundles) > 1)} {', '.join(bundles)}" if bundles else ""
        detail = f"no DAG{of_which} parsed for {duration(airflow.now - parsed)}"
    else:
        detail = _silence(processor.heartbeat, airflow.now)
    yield Problem(
        kinds.DAG_PROCESSOR,
        "DAG processor",
        detail,
        details=SilentDagProcessor(processor.heartbeat, parsed),
        own_runbook="Changes to that bundle's files take no effect."
        " Check that its source can be reached, and read the log of the DAG processor that serves it."
        if bundles
        else "",
        grace=_NEXT_HEARTBEAT,
        cause=_with_the_scheduler(processor, airflow),
    )


def _silence(heartbeat: float | None, now: float) -> str:
    return "has never run" if heartbeat is None else f"silent for {duration(now - heartbeat)}"


def _with_the_scheduler(process: Process, airflow: AirflowVerdicts) -> str | None:
    """Returns the id of the scheduler's problem if `process` stopped together with the scheduler, else None.

    Processes that stop together are reported as one outage of Airflow.
    """
    last_seen = process.last_work or process.heartbeat
    if last_seen is None or airflow.scheduler_heartbeat is None:
        return None
    # A DAG processor with no heartbeat of its own is part of the scheduler.
    together = process.heartbeat is None or abs(last_seen - airflow.scheduler_heartbeat) <= _DIED_TOGETHER
    return problem_id(kinds.SCHEDULER, "scheduler") if together else None
