"""Calculates mean durations from statsd's timers, and compares them with the means from Airflow's database."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from exporter.checks.model import AirflowVerdicts
from exporter.errors import SourceError
from exporter.model.facts import DagFacts
from exporter.sources.statsd.names import Timer, flatten
from exporter.sources.statsd.pairing import Total
from exporter.sources.statsd.source import StatsdFacts

DISTRUST_FACTOR = 10
_Ids = tuple[str, ...]
"""`(dag_id,)` for a DAG, or `(dag_id, task_id)` for a task."""


class StatsdMean(NamedTuple):
    seconds: float
    ratio: float | None
    """The statsd mean divided by the database's mean. None if the database has no mean."""
    distrusted: bool


@dataclass(frozen=True)
class StatsdVerdicts:
    dags: Mapping[str, StatsdMean]
    tasks: Mapping[str, Mapping[str, StatsdMean]]
    """By DAG id, then task id."""
    timers: int
    timers_without_quantile: int
    unknown_timers: tuple[str, ...]
    ambiguous_timers: tuple[str, ...]


def judge_statsd(facts: StatsdFacts, airflow: AirflowVerdicts | None) -> StatsdVerdicts:
    if airflow is None:
        raise SourceError("timers cannot be matched to DAGs and tasks while Airflow's database is not read")
    senders = _senders(airflow)
    totals: dict[_Ids, Total] = {}
    unknown, ambiguous = [], []
    for timer, total in facts.totals.items():
        match senders.get(timer, []):
            case []:
                unknown.append(timer.ids)
            case [ids]:
                totals[ids] = totals.get(ids, Total()).plus(total)
            case _:
                ambiguous.append(timer.ids)

    dags: dict[str, StatsdMean] = {}
    tasks: dict[str, dict[str, StatsdMean]] = {}
    for (dag_id, *task_id), total in totals.items():
        activity = airflow.dags[dag_id].activity
        if total.runs and task_id:
            tasks.setdefault(dag_id, {})[task_id[0]] = _mean(total, activity.task_mean_durations.get(task_id[0]))
        elif total.runs:
            dags[dag_id] = _mean(total, activity.mean_duration)
    return StatsdVerdicts(
        dags=dags,
        tasks=tasks,
        timers=len(facts.totals),
        timers_without_quantile=len(facts.totals.keys() - facts.with_quantile),
        unknown_timers=tuple(sorted(unknown)),
        ambiguous_timers=tuple(sorted(ambiguous)),
    )


def _mean(total: Total, by_database: float | None) -> StatsdMean:
    seconds = total.seconds / total.runs
    if by_database is None:
        return StatsdMean(seconds, ratio=None, distrusted=False)
    far_off = max(seconds, by_database) > DISTRUST_FACTOR * min(seconds, by_database)
    return StatsdMean(seconds, ratio=seconds / by_database if by_database else None, distrusted=far_off)


def _senders(airflow: AirflowVerdicts) -> Mapping[Timer, list[_Ids]]:
    """Maps each statsd timer that Airflow could send to the DAGs or tasks that would send it."""
    senders = defaultdict(list)
    for dag in airflow.dags.values():
        for ids in _ids(dag.facts):
            # Airflow 3 writes a dot within an id as two underscores.
            spellings = {".".join(ids), ".".join(part.replace(".", "__") for part in ids)}
            for text, flattened in {(text, False) for text in spellings} | {(flatten(t), True) for t in spellings}:
                senders[Timer("task" if ids[1:] else "dag", text, flattened)].append(ids)
    return senders


def _ids(facts: DagFacts) -> Iterator[_Ids]:
    yield (facts.dag.dag_id,)
    task_ids = {task.task_id for tasks in facts.tasks.values() for task in tasks}
    for task_id in task_ids.union(facts.structure.downstream if facts.structure else ()):
        yield facts.dag.dag_id, task_id
