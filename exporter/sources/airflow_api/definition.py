"""A DAG's `Structure`, from its details, its tasks, the list of assets and the rendered fields of its instances."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from sys import intern

from exporter.model.assets import AssetCondition, parse_condition
from exporter.model.facts import StartRules, Structure, TaskRules
from exporter.model.schedule import last_date
from exporter.sources.airflow_api.answers import to_time
from exporter.sources.airflow_api.transport import Json
from exporter.sources.airflow_common import edges

_TEARDOWN = "all_done_setup_success"
"""The trigger rule that every teardown has."""
_EDGE_FIELDS = (
    "external_dag_id",
    "external_task_id",
    "external_task_ids",
    "external_task_group_id",
    "trigger_dag_id",
    "wait_for_completion",
)
_ZONE = re.compile(r"(?:Fixed)?Timezone\((?:'(?P<name>[^']+)'|(?P<seconds>-?\d+)).*")


class AssetList:
    def __init__(self, rows: Iterable[Json] = ()) -> None:
        self.names: dict[int, tuple[str, ...]] = {}
        """By id: the name and the URI, since a consumer may refer to either."""
        self.outlets: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
        self.awaited: dict[str, list[str]] = defaultdict(list)
        self.watching: set[str] = set()
        for row in rows:
            names = self.names[row["id"]] = tuple(dict.fromkeys(filter(None, (row.get("name"), row["uri"]))))
            for task in sorted(row["producing_tasks"], key=lambda task: task["task_id"]):
                outlets = self.outlets[task["dag_id"]]
                outlets |= {name: (*outlets.get(name, ()), task["task_id"]) for name in names}
            for consumer in row.get("scheduled_dags") or row.get("consuming_dags") or ():
                self.awaited[consumer["dag_id"]].append(names[0])
                if row.get("watchers"):
                    self.watching.add(consumer["dag_id"])


def parse_definition(details: Json, tasks: Iterable[Json], version: tuple[int, int]) -> Structure:
    """Without what `completed` adds."""
    by_id = {intern(task["task_id"]): task for task in tasks}
    downstream = {
        task_id: tuple(sorted(intern(child) for child in task["downstream_task_ids"] or () if child in by_id))
        for task_id, task in by_id.items()
    }
    deciding = {task_id for task_id, task in by_id.items() if task["trigger_rule"] != _TEARDOWN}
    return Structure(
        downstream,
        leaves=frozenset(task_id for task_id in deciding if deciding.isdisjoint(downstream[task_id])),
        timezone=_timezone(details["timezone"]),
        start_date=to_time(details["start_date"]),
        end_date=last_date(to_time(details["end_date"]), [to_time(task.get("end_date")) for task in by_id.values()]),
        max_active_runs=details["max_active_runs"],
        rules=StartRules(
            assets=parse_condition(details.get("asset_expression") or details.get("dataset_expression")),
            # The API does not name the timetable's class.
            custom_timetable=True,
            hidden_task_limits=True,
            max_active_tasks=details["max_active_tasks"],
            tasks={task_id: _task_rules(task, version) for task_id, task in by_id.items()},
        ),
        groups=_groups(by_id),
        on_listed_dates=bool(re.fullmatch(r"\d+ events", _summary(details), re.IGNORECASE)),
    )


def edge_arguments(instance: Json) -> Json | None:
    """The API shows a task's arguments only as they were rendered for a try. None unless they name another DAG."""
    rendered = instance.get("rendered_fields") or {}
    if "external_dag_id" not in rendered and "trigger_dag_id" not in rendered:
        return None
    return {"task_type": instance["operator"], **{name: rendered[name] for name in _EDGE_FIELDS if name in rendered}}


def completed(bare: Structure, dag_id: str, arguments: Mapping[str, Json], assets: AssetList) -> Structure:
    known = {task_id: arguments[task_id] for task_id in bare.downstream if task_id in arguments}
    # Before 2.9 there is no expression, and a DAG waits for all its datasets.
    listed = AssetCondition(True, tuple(sorted(assets.awaited[dag_id]))) if dag_id in assets.awaited else None
    return replace(
        bare,
        rules=bare.rules._replace(assets=bare.rules.assets or listed, watches_assets=dag_id in assets.watching),
        outlets=assets.outlets.get(dag_id, {}),
        sensors=edges.sensors(known),
        triggers=edges.triggers(known),
    )


def _summary(details: Json) -> str:
    return str(details.get("timetable_summary") or (details.get("schedule_interval") or {}).get("value"))


def _timezone(shown: str | None) -> str | int | None:
    """Some versions show it as Python prints it."""
    if shown and (printed := _ZONE.fullmatch(shown)):
        return printed["name"] or int(printed["seconds"])
    if shown and (offset := re.fullmatch(r"([+-])(\d\d):(\d\d)", shown)):
        return int(f"{offset[1]}1") * (int(offset[2]) * 3600 + int(offset[3]) * 60)
    return shown


def _task_rules(task: Json, version: tuple[int, int]) -> TaskRules:
    delay = task["retry_delay"]
    # From 3.3 on, a retry policy that the API does not show can set any delay.
    constant = delay and not task["retry_exponential_backoff"] and version < (3, 3)
    return TaskRules(
        depends_on_past=bool(task["depends_on_past"] or task["wait_for_downstream"]),
        wait_for_downstream=bool(task["wait_for_downstream"]),
        retry_delay=timedelta(delay["days"], delay["seconds"]).total_seconds() if constant else None,
    )


def _groups(task_ids: Iterable[str]) -> dict[str, tuple[str, ...]]:
    """By the prefix that a group gives its tasks."""
    members = defaultdict(list)
    for task_id in sorted(task_ids):
        group = task_id
        while group := group.rpartition(".")[0]:
            members[group].append(task_id)
    return {group: tuple(tasks) for group, tasks in members.items()}
