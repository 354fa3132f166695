"""Reads the REST API's lists of DAGs, import errors and pools, in full on every refresh.

Airflow filters these lists by the login's rights, without saying so. So a DAG that leaves the list is not forgotten: it
counts as deleted if Airflow says that it does not exist, and as unreadable otherwise.
"""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from exporter.errors import SourceError
from exporter.model.facts import GoneDag
from exporter.model.gaps import Fact, Gap
from exporter.model.retention import HISTORY
from exporter.settings import UTC
from exporter.sources.airflow_api.answers import to_time
from exporter.sources.airflow_api.api import ALL, Api
from exporter.sources.airflow_api.parts import Part, Parts
from exporter.sources.airflow_api.transport import Json, RefusedError
from exporter.sources.airflow_common.dag_list import DagRecord, DagRow, Inventory, take_inventory

_PROCESSES = ("scheduler", "triggerer", "dag_processor")
_DELTAS = {"TimeDelta": "timedelta", "RelativeDelta": "relativedelta"}
_HIDDEN = "our login no longer sees the DAG; if that is intended, restart airflow-oncall to stop watching it"
_UNREAD_TRACE = "the error itself cannot be read through the REST API"

_File = tuple[str, str | None]
"""A file's name, and its bundle on Airflow 3."""


class _Entry(NamedTuple):
    """One DAG in the API's list of DAGs, with its tags."""

    record: DagRecord
    tags: Sequence[str]


class InventoryReader:
    def __init__(self, parts: Parts) -> None:
        self.sees_all_dags: bool | None = None
        """Whether our login may read all DAGs, or None if unknown. Set this to None to have it checked again."""
        self._parts = parts
        self._last: Inventory | None = None
        self._records: dict[str, DagRecord] = {}
        """The last record that was read of each DAG in `_last.dags`."""
        self._traces: Mapping[_File, str] = {}

    @property
    def gaps(self) -> dict[Fact, Gap]:
        hidden = Gap("our login may read only some DAGs", "the right to read all DAGs")
        gaps = {
            Fact.HIDDEN_DAGS: hidden if self.sees_all_dags is False else self._parts.gap(Part.RIGHTS),
            Fact.IMPORT_ERRORS: self._parts.gap(Part.IMPORT_ERRORS),
            Fact.POOLS: self._parts.gap(Part.POOLS),
        }
        return {fact: gap for fact, gap in gaps.items() if gap}

    def read(self, api: Api, health: Json, now: float) -> Inventory:
        """Reads Airflow's DAGs, import errors and pools. Raises if the list of DAGs cannot be read at all.

        If one DAG's entry in that list cannot be read, its last known values are used.
        """
        parts = self._parts
        # Read import errors before and after the DAGs. If a file broke or was fixed in between, a single read would
        # make its DAGs look deleted.
        traces_before = parts.attempt(Part.IMPORT_ERRORS, ALL, partial(_read_traces, api))
        listed = {row["dag_id"]: row for row in api.dags()}
        traces_after = parts.attempt(Part.IMPORT_ERRORS, ALL, partial(_read_traces, api))
        pools = parts.attempt(Part.POOLS, ALL, partial(_read_pools, api))

        known = self._last.dags if self._last else {}
        missing = [dag_id for dag_id in known if dag_id not in listed]
        self._check_rights(api, listed, missing)
        entries, unreadable = self._read_entries(api, listed, missing)
        records = [entry.record for entry in entries.values()]

        if traces_before is None or traces_after is None:
            self._traces = self._traces_of_flagged_dags(records, now)
        else:
            self._traces = traces_before | traces_after
        inventory = take_inventory(
            records,
            {dag_id: entry.tags for dag_id, entry in entries.items()},
            [(file, bundle, trace) for (file, bundle), trace in self._traces.items()],
            pools or (),
            [to_time((health.get(name) or {}).get(f"latest_{name}_heartbeat")) for name in _PROCESSES],
        )
        dags = {dag_id: known.get(dag_id) or _empty_row(dag_id) for dag_id in unreadable} | dict(inventory.dags)
        removed = self._removed_dags({*entries, *unreadable}, now)
        self._last = inventory._replace(
            dags=dict(sorted(dags.items())),
            gone_dags=tuple(sorted((*inventory.gone_dags, *removed), key=lambda gone: gone.dag.dag_id)),
        )
        self._records |= {record.dag_id: record for record in records}
        self._records = {dag_id: record for dag_id, record in self._records.items() if dag_id in dags}
        return self._last

    def _check_rights(self, api: Api, listed: Collection[str], missing: Collection[str]) -> None:
        """Checks whether our login may read all DAGs, if that is unknown or if DAGs have left the list.

        Raises `SourceError` if the list is empty and the login is not known to see all DAGs.
        """
        if missing or self.sees_all_dags is None:
            self.sees_all_dags = self._parts.attempt(Part.RIGHTS, ALL, api.sees_all_dags)
        if not listed and not self.sees_all_dags:
            raise SourceError(f"{api.transport.url} lists no DAGs for our login; give the login the Viewer role")

    def _read_entries(
        self, api: Api, listed: Mapping[str, Json], missing: Sequence[str]
    ) -> tuple[dict[str, _Entry], list[str]]:
        """Parses the listed DAGs, and asks Airflow for each DAG that has gone missing from the list.

        Returns the entries by DAG id, and the ids of the DAGs that cannot be read. A deleted DAG is in neither.
        """

        def read(dag_id: str) -> _Entry | None:
            row = listed.get(dag_id) or api.dag(dag_id)
            return _Entry(_dag_record(row), [str(tag["name"]) for tag in row["tags"] or ()]) if row else None

        if self.sees_all_dags is False:
            for dag_id in missing:
                self._parts.fail(Part.ENTRY, dag_id, RefusedError(_HIDDEN))
        entries = {each: self._parts.attempt(Part.ENTRY, each, partial(read, each)) for each in (*listed, *missing)}
        return (
            {dag_id: entry for dag_id, entry in entries.items() if entry},
            [dag_id for dag_id in entries if self._parts.error(Part.ENTRY, dag_id)],
        )

    def _removed_dags(self, present: set[str], now: float) -> list[GoneDag]:
        """Returns the DAGs that we saw earlier, and that Airflow no longer lists even as inactive."""
        if self._last is None:
            return []
        just_deleted = (
            GoneDag(row.to_dag(None, UTC), record.parsed or now, record.path or "")
            for dag_id, row in self._last.dags.items()
            if dag_id not in present and (record := self._records.get(dag_id))
        )
        earlier = (gone for gone in self._last.gone_dags if gone.dag.dag_id not in present)
        return [*just_deleted, *(gone for gone in earlier if gone.last_parsed > now - HISTORY)]

    def _traces_of_flagged_dags(self, records: Iterable[DagRecord], now: float) -> dict[_File, str]:
        """Maps the file of each DAG with `has_import_errors` to its last known traceback, or to a placeholder.

        This stands in for an unreadable list of import errors, so that broken DAGs do not look deleted.
        """

        def is_broken(record: DagRecord) -> bool:
            # Airflow leaves the flag on when the broken file is deleted.
            lately = record.dag_id in self._last.dags if self._last else (record.parsed or 0) > now - HISTORY
            return bool(record.flagged and (record.exists or lately))

        files = {(each.relative_path or each.path or "", each.bundle) for each in filter(is_broken, records)}
        return {file: self._traces.get(file, _UNREAD_TRACE) for file in files}


def _read_traces(api: Api) -> dict[_File, str]:
    return {(str(row["filename"]), row.get("bundle_name")): str(row["stack_trace"]) for row in api.import_errors()}


def _read_pools(api: Api) -> list[tuple[str, int, bool]]:
    pools = [(str(row["name"]), int(row["slots"]), bool(row.get("include_deferred"))) for row in api.pools()]
    # `default_pool` cannot be deleted, so a list without it is filtered. The hidden pools would seem not to exist.
    if all(name != "default_pool" for name, _, _ in pools):
        raise RefusedError(f"{api.transport.url} shows our login only some of its pools")
    return pools


def _empty_row(dag_id: str) -> DagRow:
    return DagRow(
        dag_id,
        paused=False,
        owners=None,
        tags=(),
        schedule=None,
        next_due=None,
        max_active_runs=None,
        import_error=False,
    )


def _dag_record(row: Json) -> DagRecord:
    v2 = "is_stale" in row
    return DagRecord(
        dag_id=row["dag_id"],
        exists=not row["is_stale"] if v2 else row["is_active"],
        parsed=to_time(row["last_parsed_time"]),
        flagged=row["has_import_errors"],
        path=row["fileloc"],
        relative_path=row.get("relative_fileloc"),
        bundle=row.get("bundle_name"),
        paused=row["is_paused"] or row.get("scheduling_state") == "draining",
        is_subdag=row.get("is_subdag"),
        owners=",".join(row["owners"]),
        schedule=row["timetable_summary"] if v2 else json.dumps(_stored_schedule(row["schedule_interval"])),
        next_due=to_time(row["next_dagrun_run_after" if v2 else "next_dagrun_create_after"]),
        max_active_runs=_number(row["max_active_runs"]),
        assets=None,
        max_active_tasks=_number(row["max_active_tasks"]),
        pauses_after=_number(row.get("max_consecutive_failed_dag_runs")),
        marked_at_limit=None,
        periodic=row.get("timetable_periodic"),
    )


def _number(value: Any) -> int | None:
    return None if value is None else int(value)


def _stored_schedule(shown: Json | None) -> Any:
    """Converts the API's `schedule_interval` to the form that Airflow 2 stores in its database."""
    if shown is None or shown["__type"] not in _DELTAS:
        return shown and shown["value"]
    return {"type": _DELTAS[shown["__type"]], "attrs": {key: shown[key] for key in shown if key != "__type"}}
