"""Reads what helps explain a failure from the REST API: the audit log, DAG code and DAG versions.

An event's `extra` and a DAG's source code can hold secrets, so only a name or a hash is kept of them.
"""

import hashlib
import json
import math
import re
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from typing import TypeVar

from exporter.errors import SourceError
from exporter.model.audit_events import SETTING_ACTIONS
from exporter.model.facts import TaskKey
from exporter.model.gaps import Gap
from exporter.model.records import MOST_EVENTS, ChangeKind, Event, NotShownError, Placement, Stamp
from exporter.sources.airflow_api.answers import to_time
from exporter.sources.airflow_api.api import ALL, Api, to_iso
from exporter.sources.airflow_api.parts import BAD_ANSWER, bad_answer
from exporter.sources.airflow_api.transport import Json, RefusedError, Transport
from exporter.sources.airflow_common.settings import AirflowSettings

T = TypeVar("T")

AUDIT_LOGS, DAG_CODE, DAG_VERSIONS, TASKS = "audit logs", "DAG code", "DAG versions", "runs and tasks"
"""The things that a login may lack the right to read, as messages name them."""
READ_SOURCE_OFF = Gap("the REST API shows it only with the source text", "airflow.read_source: true")
_FILTERS_EVENTS_FROM = (2, 9)
_HIDES_SETTINGS_FROM = (3, 4)
_ALWAYS_WRITTEN = ("cli_scheduler", "cli_api_server", "cli_dag_processor", *SETTING_ACTIONS)
"""Events without a DAG, of which any Airflow has some."""
_WITHHELD_SOURCE = "REDACTED - "
_STABLE_FIELDS = (
    "task_id",
    "class_ref",
    "downstream_task_ids",
    "trigger_rule",
    "retries",
    "execution_timeout",
    "pool",
    "queue",
)
"""The fields of a task that are compared to notice a change, since Airflow 2's API shows no hash of a DAG."""
_NAME_KEYS = {
    ChangeKind.VARIABLE: ("variable_key", "key"),
    ChangeKind.CONNECTION: ("connection_id", "conn_id"),
    ChangeKind.POOL: ("pool_name", "name", "pool"),
}
_NAME = re.compile(r"\w[\w.:/-]{0,249}", re.ASCII)
_NAME_IN_A_COMMAND = re.compile(
    r"\['[^']*', '(?:variables|connections|pools)', '(?:set|add|delete)', "
    rf"(?:'(?:-j|--json)', )?'({_NAME.pattern})'[],]",
    re.ASCII,
)


class ApiRecords:
    """Asks the REST API for what helps explain a failure: the audit log, DAG code and DAG versions.

    It shares `transport` with `ApiReader`. `api` is a function that returns that reader's current `Api`.
    """

    dags_per_refresh = 1

    def __init__(self, transport: Transport, api: Callable[[], Api], settings: AirflowSettings) -> None:
        self._transport, self._api, self._settings = transport, api, settings
        self._refused_at: dict[str, float] = {}
        self._stamp_gaps: dict[ChangeKind, Gap] = {}

    def within(self, seconds: float) -> AbstractContextManager[None]:
        return self._transport.within(seconds)

    def stamps(self, dag_ids: Collection[str]) -> Mapping[str, Mapping[ChangeKind, Stamp]]:
        stamps: dict[str, dict[ChangeKind, Stamp]] = {dag_id: {} for dag_id in dag_ids}
        self._stamp_gaps = {}
        for dag_id in dag_ids:
            for kind, read in ((ChangeKind.STRUCTURE, self._structure), (ChangeKind.CODE, self._code)):
                try:
                    if found := read(dag_id):
                        stamps[dag_id][kind] = found
                except NotShownError as error:
                    self._stamp_gaps[kind] = error.gap
        return stamps

    def stamp_gap(self, kind: ChangeKind) -> Gap | None:
        return self._stamp_gaps.get(kind)

    def commit(self, dag_id: str, run_id: str) -> str | None:
        # Take the commit from the run itself, since Airflow overwrites the commit in `dag_versions`.
        api = self._api()
        return self._ask(TASKS, lambda: (api.run(dag_id, run_id) or {}).get("bundle_version")) if api.v2 else None

    def latest_commit(self, dag_id: str) -> str | None:
        return self._ask(TASKS, lambda: (self._api().dag(dag_id) or {}).get("bundle_version"))

    def repository_url(self, dag_id: str) -> str | None:
        def read() -> str | None:
            version = self._api().newest_version(dag_id) or {}
            url, commit = version.get("bundle_url"), version.get("bundle_version")
            return url.replace(commit, "{version}") if url and commit and commit in url else None

        try:
            return self._ask(DAG_VERSIONS, read)
        except NotShownError:
            return None

    def placement(self, task: TaskKey, map_index: int) -> Placement | None:
        def read() -> Placement | None:
            row = self._api().instance(*task, map_index)
            if row is None:
                return None
            return Placement(row["hostname"] or "", row["queue"] or "", row["pool"] or "", row["try_number"])

        return self._ask(TASKS, read)

    def silent_tasks(self, since: float) -> Sequence[tuple[str, str]]:
        def read() -> list[tuple[str, str]]:
            # On Airflow 3 each heartbeat updates the task's row. Airflow 2's API shows no heartbeat.
            rows = self._api().instances(ALL, state="running", updated_at_lte=to_iso(since)) if self._api().v2 else []
            return [(row["hostname"] or "", row["dag_id"]) for row in rows]

        try:
            return self._ask("the tasks of all DAGs", read)
        except NotShownError:
            return []

    def events(self, names: Collection[str], since: float, until: float, dag_id: str) -> Sequence[Event]:
        filters = {"after": to_iso(since), "before": to_iso(until)} | ({"dag_id": dag_id} if dag_id else {})
        return self._events(names, MOST_EVENTS, filters)

    def setting_events(self, since: float, until: float) -> Sequence[Event]:
        events = self.events(SETTING_ACTIONS, since, until, "")
        if not events and self._api().version >= _HIDES_SETTINGS_FROM and not self._events(_ALWAYS_WRITTEN, 1, {}):
            reason = "our login may read only the audit log's events about DAGs"
            raise NotShownError(Gap(reason, "the right to read all audit logs"))
        return events

    def _events(self, names: Collection[str], most: int, filters: Json) -> list[Event]:
        api = self._api()
        if api.version < _FILTERS_EVENTS_FROM:
            raise NotShownError(
                Gap("before Airflow 2.9 the REST API cannot search the audit log", "airflow.database_url")
            )
        return self._ask(AUDIT_LOGS, lambda: [_to_event(row) for row in islice(api.events(names, filters), most)])

    def _structure(self, dag_id: str) -> Stamp | None:
        def of_airflow_3() -> Stamp | None:
            version = self._api().newest_version(dag_id)
            return Stamp(str(version["id"]), to_time(version["created_at"])) if version else None

        def of_airflow_2() -> Stamp | None:
            tasks = sorted(json.dumps(_stable_fields(task), sort_keys=True) for task in self._api().tasks(dag_id))
            return Stamp(_hash("\n".join(tasks)), None) if tasks else None

        return self._ask(DAG_VERSIONS, of_airflow_3) if self._api().v2 else self._ask(TASKS, of_airflow_2)

    def _code(self, dag_id: str) -> Stamp | None:
        if not self._settings.read_source:
            raise NotShownError(READ_SOURCE_OFF)
        source = self._ask(DAG_CODE, partial(self._api().source, dag_id))
        if source and source.startswith(_WITHHELD_SOURCE):
            raise NotShownError(Gap("its file has DAGs that our login may not read", "the right to read those DAGs"))
        return Stamp(_hash(source), None) if source else None

    def _ask(self, right: str, read: Callable[[], T]) -> T:
        """Returns the result of `read`. Raises `NotShownError` if our login lacks the permission `right`.

        A refusal is remembered for the `airflow.reconcile` interval, except for tasks, whose permissions differ by DAG.
        """
        refused = NotShownError(Gap(f"our login may not read {right}", f"the right to read {right}"))
        if time.monotonic() < self._refused_at.get(right, -math.inf) + self._settings.reconcile:
            raise refused
        try:
            return read()
        except RefusedError:
            try:
                self._api().ping()
            except RefusedError as error:
                raise SourceError(str(error)) from None
            # Rights to runs and tasks differ from DAG to DAG.
            if right != TASKS:
                self._refused_at[right] = time.monotonic()
            raise refused from None
        except BAD_ANSWER as error:
            raise bad_answer(self._transport.url, error) from None


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _stable_fields(task: Json) -> Json:
    return {name: task.get(name) for name in _STABLE_FIELDS} | {
        "downstream_task_ids": sorted(task["downstream_task_ids"])
    }


def _to_event(row: Json) -> Event:
    action = SETTING_ACTIONS.get(row["event"])
    return Event(
        to_time(row["when"]) or 0,
        row["event"],
        row["owner"] or "",
        row["dag_id"],
        row["task_id"],
        row.get("run_id"),
        row.get("map_index"),
        row.get("try_number"),
        has_logical_date=bool(row.get("execution_date") or row.get("logical_date")),
        name=changed_name(action.kind, row["extra"]) if action else None,
    )


def changed_name(kind: ChangeKind, extra: str | None) -> str:
    """Returns the name of the Variable, connection or pool in an audit event's `extra`, or "" if it has none.

    Only fields that cannot hold a secret value are read. deploy/reader-role-names.sql does the same in the database.
    """
    try:
        fields = json.loads(extra or "")
    except (ValueError, RecursionError):
        return ""
    if not isinstance(fields, dict):
        return ""
    if isinstance(command := fields.get("full_command"), str):
        return found[1] if (found := _NAME_IN_A_COMMAND.match(command)) else ""
    name = next((fields[key] for key in _NAME_KEYS[kind] if key in fields), None)
    return name if isinstance(name, str) and _NAME.fullmatch(name) else ""
