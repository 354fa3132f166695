"""Reads from a serialized DAG, of any Airflow version, the rules for when its runs and tasks may start."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from exporter.model.assets import ALIAS, AssetCondition, parse_condition
from exporter.model.facts import StartRules, TaskRules

Json = Mapping[str, Any]


def parse_start_rules(dag: Json, tasks: Mapping[str, Json]) -> StartRules:
    timetable = dag.get("timetable") or {}
    settings = timetable.get("__var") or {}
    condition = settings.get("asset_condition") or settings.get("dataset_condition") or dag.get("dataset_triggers")
    defaults = unwrap(dag.get("default_args")) or {}
    rules = {task_id: _task_rules(task, defaults) for task_id, task in tasks.items()}
    return StartRules(
        assets=_condition(condition),
        watches_assets=any(asset.get("watchers") for asset in _assets(condition)),
        custom_timetable=not timetable.get("__type", "airflow.").startswith("airflow."),
        max_active_tasks=_count(dag.get("max_active_tasks", dag.get("_max_active_tasks", dag.get("_concurrency")))),
        tasks={task_id: each for task_id, each in rules.items() if each != TaskRules()},
        first_task_start=_first_start(tasks, defaults),
    )


def parse_outlets(tasks: Mapping[str, Json]) -> dict[str, tuple[str, ...]]:
    """Returns the tasks that produce each asset, under both its name and its URI, since a consumer may use either."""
    producers = defaultdict(list)
    for task_id, task in sorted(tasks.items()):
        outlets = task.get("outlets") or task.get("_outlets") or task.get("partial_kwargs", {}).get("outlets")
        for name in {name for asset in _assets(outlets) for name in _names(asset)}:
            producers[name].append(task_id)
    return {name: tuple(task_ids) for name, task_ids in producers.items()}


def unwrap(value: Any) -> Any:
    return value["__var"] if isinstance(value, dict) and "__var" in value else value


def _count(value: Any) -> int | None:
    return int(value) if isinstance(value := unwrap(value), int | float) else None


def _first_start(tasks: Mapping[str, Json], defaults: Json) -> float | None:
    starts = [unwrap(task.get("start_date") or defaults.get("start_date")) for task in tasks.values()]
    return min(starts) if starts and all(isinstance(start, int | float) for start in starts) else None


def _task_rules(task: Json, defaults: Json) -> TaskRules:
    own = {**unwrap(task.get("partial_kwargs") or {}), **task}
    # If a task overrides `default_args` with Airflow's own default value, the serialized task may omit that value. For
    # `retry_delay` this can only make us wait longer, so it is the one rule that we take from `default_args`.
    delay = _count(own.get("retry_delay", defaults.get("retry_delay")))
    varies = own.get("retry_exponential_backoff") or own.get("has_retry_policy")
    rules = TaskRules(
        depends_on_past=bool(own.get("depends_on_past") or own.get("wait_for_downstream")),
        wait_for_downstream=bool(own.get("wait_for_downstream")),
        max_active=_count(own.get("max_active_tis_per_dag", own.get("task_concurrency"))),
        max_active_in_run=_count(own.get("max_active_tis_per_dagrun")),
        retry_delay=None if varies else delay,
    )
    return _shared(rules)


@lru_cache(maxsize=256)
def _shared(rules: TaskRules) -> TaskRules:
    """Returns a cached equal object, so that thousands of tasks with the same rules share one object in memory."""
    return rules


def _assets(value: Any) -> Iterator[Json]:
    """Yields each asset, asset alias and asset reference in a serialized list or condition, with its `__type`."""
    if isinstance(value, list):
        for each in value:
            yield from _assets(each)
    elif isinstance(value, dict):
        inner = unwrap(value)
        if isinstance(inner, list) or (isinstance(inner, dict) and "objects" in inner):
            yield from _assets(inner if isinstance(inner, list) else inner["objects"])
        elif isinstance(inner, dict) and str(value.get("__type")).startswith(("asset", "dataset")):
            yield {**inner, "__type": value["__type"]}


def _names(asset: Json) -> list[str]:
    prefix = ALIAS if asset["__type"].endswith("alias") else ""
    return [prefix + asset[key] for key in ("name", "uri") if asset.get(key)]


def _condition(serialized: Any) -> AssetCondition | None:
    return parse_condition(_expression(serialized))


def _expression(value: Any) -> Any:
    if isinstance(value, list):
        return {"all": list(map(_expression, value))}
    if isinstance(value, dict) and (kind := str(value.get("__type"))[-3:]) in ("all", "any"):
        return {kind: list(map(_expression, value.get("objects") or value.get("__var") or ()))}
    return next((name for asset in _assets(value) for name in _names(asset)), None)
