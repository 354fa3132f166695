"""Whether the triggerer and the DAG processor are alive, where they are needed."""

from collections.abc import Sequence

from exporter.checks.stops.model import Process
from exporter.model.facts import ActiveTask, AirflowFacts, Release
from exporter.settings import DAY
from exporter.thresholds import VerdictSettings

_BUNDLE_GIVEN_UP = 7 * DAY
"""Airflow 3.0 keeps the DAGs of a bundle that is no longer configured."""


def judge_triggerer(facts: AirflowFacts, work: Sequence[ActiveTask], settings: VerdictSettings) -> Process:
    heartbeat, before = facts.triggerer_heartbeat, facts.now - settings.scheduler_silent_after
    if heartbeat is not None and heartbeat > before:
        return Process(heartbeat, up=True)
    # One that is started on demand gets as long to come up as any other to beat.
    needed = any(
        task.state == "deferred" and (task.since or 0) <= before and not facts.dags[task.dag_id].dag.paused
        for task in work
    ) or any(dag.rules.watches_assets and not dag.dag.paused for dag in facts.dags.values())
    return Process(heartbeat, up=False if needed else None)


def judge_dag_processor(facts: AirflowFacts, settings: VerdictSettings) -> Process:
    heartbeat, parsed, silent_after = facts.processor_heartbeat, facts.last_parsed, settings.scheduler_silent_after
    if heartbeat is not None and facts.now - heartbeat >= silent_after:
        # Airflow 2 can go back to parsing inside the scheduler, and the old job stays.
        replaced = facts.release is not Release.V3 and parsed is not None and parsed - heartbeat > silent_after
        if not replaced:
            return Process(heartbeat, up=False)
        heartbeat = None
    # A file that cannot be imported renews no DAG's date; and if no DAG is left, that is the problem.
    if parsed is None or all(dag.dag.import_error for dag in facts.dags.values()):
        return Process(heartbeat, up=None if heartbeat is None else True)
    if facts.now - parsed >= settings.unparsed_after:
        return Process(heartbeat, up=False, last_work=parsed)
    neglected = {
        bundle: last
        for bundle, last in facts.bundles_parsed.items()
        if settings.unparsed_after <= facts.now - last < _BUNDLE_GIVEN_UP
    }
    if neglected:
        return Process(heartbeat, up=False, last_work=max(neglected.values()), bundles=tuple(neglected))
    return Process(heartbeat, up=True, last_work=None if heartbeat else parsed)
