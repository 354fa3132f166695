"""Reads a DAG's definition from the REST API: its tasks, its links to other DAGs, its assets and its time zone.

The API spreads these over the DAG's details, its tasks, the list of assets and the rendered fields of task instances.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import takewhile
from sys import intern

from exporter.model.assets import AssetCondition, parse_condition
from exporter.model.facts import StartRules, Structure, TaskRules
from exporter.model.runbook_link import find_runbook
from exporter.model.schedule import Schedule, last_date
from exporter.sources.airflow_api.answers import to_time
from exporter.sources.airflow_api.api import Api
from exporter.sources.airflow_api.transport import Json
from exporter.sources.airflow_common import edges

RUNS_FOR_A_ZONE = 24
"""How many runs are used to infer a DAG's time zone: a whole day of an hourly schedule."""
_OFFSETS = tuple(timezone(timedelta(minutes=15 * quarters)) for quarters in sorted(range(-48, 57), key=abs))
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
    """All assets, with the tasks that produce them and the DAGs that wait for them."""

    def __init__(self, rows: Iterable[Json] = ()) -> None:
        self.names: dict[int, tuple[str, ...]] = {}
        """Each asset's name and URI by its id, since a consuming DAG may refer to either."""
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


class HeldDefinition:
    """One DAG's tasks, dependencies and settings as the REST API gave them, kept in memory between refreshes."""

    def __init__(self, dag_id: str) -> None:
        self.parsed: Structure | None = None
        """The structure parsed from the DAG's details and tasks. None until then, or if the DAG is not serialized."""
        self.current = False
        """True if the definition has been read, and nothing shows that it has changed since."""
        self.retries: Mapping[str, float] = {}
        self._dag_id = dag_id
        self._unknown_tasks: set[str] = set()
        self._edge_arguments: dict[str, tuple[float, Json]] = {}
        """By task id: the date of the newest run in which the task named another DAG, and its arguments there."""
        self._structure: Structure | None = None
        self._structure_inputs: object = None

    def read(self, api: Api) -> None:
        found = api.definition(self._dag_id)
        self.retries = {task["task_id"]: task["retries"] or 0 for task in found[1]} if found else {}
        if (parsed := _parse_definition(*found, api.version) if found else None) != self.parsed:
            self.parsed = parsed
        self.current = True

    def learn_from(self, instance: Json, run_date: float) -> None:
        """Takes from a task instance what the DAG's details omit: which DAG a sensor or a trigger task refers to.

        If the instance belongs to an unknown task, the definition is marked as out of date.
        """
        task_id = instance["task_id"]
        if self.parsed and task_id not in self.parsed.downstream and task_id not in self._unknown_tasks:
            self._unknown_tasks.add(task_id)
            self.current = False
        if (arguments := _edge_arguments(instance)) and run_date >= self._edge_arguments.get(task_id, (0, None))[0]:
            self._edge_arguments[task_id] = run_date, arguments

    def structure(self, assets: AssetList) -> Structure | None:
        """Returns the DAG's task graph, with its assets and its links to other DAGs. None if the graph is unknown.

        The same object is returned until something in it changes.
        """
        arguments = {task_id: each for task_id, (_, each) in self._edge_arguments.items()}
        if (inputs := (self.parsed, arguments, assets)) != self._structure_inputs:
            structure = _with_edges(self.parsed, self._dag_id, arguments, assets) if self.parsed else None
            if structure != self._structure:
                self._structure = structure
            self._structure_inputs = inputs
        return self._structure


@lru_cache(maxsize=1024)
def with_inferred_zone(schedule: Schedule, dues: tuple[float, ...], configured: tzinfo) -> Schedule:
    """Returns the cron schedule in the time zone that best fits `dues`, the due times of its runs, newest first.

    The zone must be inferred because the API reports Airflow's default zone for every DAG. When the clocks change, the
    inferred offset follows as soon as Airflow sets the first date after the change.
    """

    def explained(candidate: Schedule) -> int:
        return len(list(takewhile(lambda due: candidate.tick_after(due - 1) == due, dues)))

    if explained(schedule) == len(dues):
        return schedule
    return max((schedule._replace(zone=zone) for zone in (schedule.zone, configured, *_OFFSETS)), key=explained)


def _parse_definition(details: Json, tasks: Iterable[Json], version: tuple[int, int]) -> Structure:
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
        runbook_url=find_runbook(details.get("doc_md"), details.get("owner_links")),
    )


def _edge_arguments(instance: Json) -> Json | None:
    """Returns a task instance's rendered arguments if they name another DAG, else None.

    The API shows a task's arguments only as they were rendered for a try.
    """
    rendered = instance.get("rendered_fields") or {}
    if "external_dag_id" not in rendered and "trigger_dag_id" not in rendered:
        return None
    return {"task_type": instance["operator"], **{name: rendered[name] for name in _EDGE_FIELDS if name in rendered}}


def _with_edges(bare: Structure, dag_id: str, arguments: Mapping[str, Json], assets: AssetList) -> Structure:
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
    """Returns a time zone's name, or its seconds ahead of UTC. Some versions show the zone as Python prints it."""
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
    """Returns the task ids in each task group. Groups are recognised by the prefix that they give to task ids."""
    members = defaultdict(list)
    for task_id in sorted(task_ids):
        group = task_id
        while group := group.rpartition(".")[0]:
            members[group].append(task_id)
    return {group: tuple(tasks) for group, tasks in members.items()}
