"""Works out which DAGs exist, which have import errors and which have disappeared, from Airflow's DAG records."""

import difflib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta, timezone, tzinfo
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from exporter.errors import ConfigError, SourceError
from exporter.model.assets import AssetCondition, parse_condition
from exporter.model.facts import Dag, GoneDag, ImportErrorRecord, Pool, Structure
from exporter.model.retention import HISTORY
from exporter.model.schedule import Schedule, ScheduleKind, parse_schedule
from exporter.settings import MINUTE, UTC
from exporter.sources.airflow_common.runs import clamp_time
from exporter.words import did_you_mean

_LONGEST_ERROR = 500
_GROUP_MARGIN = re.compile(r"^ +\| ?", re.MULTILINE)
_FRAME = re.compile(r' +File ".*", line \d+')
_ONE_PARSE = 10 * MINUTE
"""DAGs whose last parse times are this close count as having come from the same parse of their file."""


class DagRecord(NamedTuple):
    """One row of the `dag` table, or one entry in the REST API's list of DAGs, before any interpretation."""

    dag_id: str
    exists: bool | None
    parsed: float | None
    flagged: bool | None
    path: str | None
    relative_path: str | None
    bundle: str | None
    paused: bool | None
    is_subdag: bool | None
    owners: str | None
    schedule: str | None
    next_due: float | None
    max_active_runs: int | None
    assets: str | None
    max_active_tasks: int | None
    pauses_after: int | None
    marked_at_limit: bool | None
    periodic: bool | None


class DagRow(NamedTuple):
    """A DAG as the `dag` table describes it. `to_dag` adds the time zone, which is in the serialized DAG."""

    dag_id: str
    paused: bool
    owners: str | None
    tags: tuple[str, ...]
    schedule: str | None
    next_due: float | None
    max_active_runs: int | None
    import_error: bool
    assets: str | None = None
    max_active_tasks: int | None = None
    pauses_after: int = 0
    marked_at_limit: bool = False
    periodic: bool = True
    broken_file: str = ""

    def to_dag(self, structure: Structure | None, default_zone: tzinfo) -> Dag:
        owners = tuple(sorted({name for owner in (self.owners or "").split(",") if (name := owner.strip())}))
        limit = self.max_active_runs
        if limit is None and structure:
            limit = structure.max_active_runs
        schedule = parse_schedule(self.schedule, _zone(structure) or default_zone)
        may_have_no_date = not self.periodic or (structure is not None and structure.on_listed_dates)
        if schedule.kind is ScheduleKind.UNKNOWN and self.next_due is None and may_have_no_date:
            schedule = Schedule(text=schedule.text)
        return Dag(
            self.dag_id,
            self.paused,
            owners,
            self.tags,
            schedule,
            self.next_due,
            # Airflow accepts a negative `max_active_runs`, and then starts no run, as with 0.
            limit and max(limit, 0),
            self.import_error,
            assets=_condition(self.assets),
            max_active_tasks=self.max_active_tasks,
            pauses_after=self.pauses_after,
            marked_at_limit=self.marked_at_limit,
            broken_file=self.broken_file,
            runbook_url=structure.runbook_url if structure else "",
        )


@lru_cache(maxsize=1024)
def _condition(stored: str | None) -> AssetCondition | None:
    try:
        return parse_condition(json.loads(stored or "null"))
    except ValueError:
        return None


def _zone(structure: Structure | None) -> tzinfo | None:
    zone = structure.timezone if structure else None
    try:
        if isinstance(zone, int):
            return timezone(timedelta(seconds=zone))
        return ZoneInfo(zone) if zone else None
    except (ValueError, ZoneInfoNotFoundError):
        return None


class Inventory(NamedTuple):
    """Airflow's DAGs, pools, import errors and heartbeats: the short lists that each refresh reads in full."""

    dags: Mapping[str, DagRow]
    pools: tuple[Pool, ...]
    import_errors: tuple[ImportErrorRecord, ...]
    scheduler_heartbeat: float | None
    triggerer_heartbeat: float | None
    processor_heartbeat: float | None
    last_parsed: float | None
    bundles_parsed: Mapping[str, float]
    gone_dags: tuple[GoneDag, ...]


def take_inventory(
    records: Sequence[DagRecord],
    tags: Mapping[str, Sequence[str]],
    import_errors: Sequence[tuple[str, str | None, str | None]],
    pools: Iterable[tuple[str | None, int | None, bool | None]],
    heartbeats: Sequence[float | None],
) -> Inventory:
    """Builds the `Inventory` from what a reader has fetched from Airflow.

    Each of `import_errors` is (file, bundle, traceback). `heartbeats` are those of the scheduler, the triggerer and the
    DAG processor, in that order.
    """
    rows = _to_rows(records, tags, {(bundle, file) for file, bundle, _ in import_errors})
    scheduler, triggerer, processor = heartbeats
    last_parsed = max(filter(None, (each.parsed for each in records)), default=None)
    gone = [each for each in records if not each.exists and not rows[each.dag_id].import_error]
    for_gone = {each.dag_id: rows.pop(each.dag_id) for each in gone}
    return Inventory(
        dags=rows,
        pools=tuple(sorted(Pool(name, -1 if size is None else size, bool(flag)) for name, size, flag in pools if name)),
        import_errors=tuple(
            sorted(
                ImportErrorRecord(file or "", exception_line(trace or ""), last_frame(trace or ""))
                for file, _, trace in import_errors
            )
        ),
        scheduler_heartbeat=scheduler,
        triggerer_heartbeat=triggerer,
        processor_heartbeat=processor,
        last_parsed=last_parsed,
        bundles_parsed=_bundles_parsed(records, rows),
        gone_dags=tuple(
            GoneDag(for_gone[each.dag_id].to_dag(None, UTC), each.parsed, each.path or "")
            for each in sorted(gone, key=lambda each: each.dag_id)
            if each.parsed and last_parsed and each.parsed > last_parsed - HISTORY and not each.is_subdag
        ),
    )


def _to_rows(
    records: Sequence[DagRecord], tags: Mapping[str, Sequence[str]], broken_files: set[tuple[str | None, str]]
) -> dict[str, DagRow]:
    broken = _with_import_errors(records, broken_files)
    # Inactive DAGs with no parse time cannot be reported as having disappeared, so report the source as unreadable.
    if records and not broken and not any(each.exists or each.parsed for each in records):
        raise SourceError("Airflow has marked all its DAGs inactive; see whether its DAG processor is running")
    return {
        each.dag_id: DagRow(
            each.dag_id,
            bool(each.paused),
            each.owners,
            tuple(sorted(tags.get(each.dag_id, ()))),
            # A SubDAG has a schedule, but only its parent starts it.
            None if each.is_subdag else each.schedule,
            clamp_time(each.next_due),
            each.max_active_runs,
            each.dag_id in broken,
            each.assets,
            each.max_active_tasks,
            each.pauses_after or 0,
            bool(each.marked_at_limit),
            each.periodic is None or bool(each.periodic),
            _broken_file(each, broken_files) if each.dag_id in broken else "",
        )
        for each in sorted(records, key=lambda each: each.dag_id)
    }


def _bundles_parsed(records: Sequence[DagRecord], rows: Mapping[str, DagRow]) -> dict[str, float]:
    parsed: dict[str, float] = {}
    in_use = set()
    for each in records:
        if each.bundle and each.parsed:
            parsed[each.bundle] = max(each.parsed, parsed.get(each.bundle, 0))
            if (row := rows.get(each.dag_id)) and not row.paused and not row.import_error:
                in_use.add(each.bundle)
    return {bundle: parsed[bundle] for bundle in sorted(in_use)}


def _parsed_last(records: Sequence[DagRecord]) -> list[DagRecord]:
    newest = max((each.parsed or 0 for each in records), default=0)
    return [each for each in records if (each.parsed or 0) >= newest - _ONE_PARSE]


def _with_import_errors(records: Sequence[DagRecord], broken_files: set[tuple[str | None, str]]) -> set[str]:
    """Returns the ids of the DAGs whose file has an import error.

    Airflow 2 and 3 mark these DAGs inactive, just like DAGs that were removed from the file long ago. So a DAG counts
    only if it came from the file's last successful parse, or if it is active and has `has_import_errors` set.
    """
    by_file = defaultdict(list)
    for each in records if broken_files else ():
        if _broken_file(each, broken_files):
            by_file[each.path].append(each)
    lately_in_it = {each.dag_id for same_file in by_file.values() for each in _parsed_last(same_file)}
    return lately_in_it | {each.dag_id for each in records if each.exists and each.flagged}


def _broken_file(record: DagRecord, broken_files: set[tuple[str | None, str]]) -> str:
    names = (name for path in (record.path, record.relative_path) if path for name in (path, _archive_of(path)))
    return next((name for name in names if {(record.bundle, name), (None, name)} & broken_files), "")


def _archive_of(path: str) -> str:
    return path.partition(".zip/")[0] + ".zip"


def exception_line(trace: str) -> str:
    """Returns the first line of the traceback's last exception. Later lines are usually advice, SQL or a link.

    Airflow 1.10 stores only the message, without frames.
    """
    lines = _GROUP_MARGIN.sub("", trace).splitlines()
    last_frame = max((number for number, line in enumerate(lines) if _FRAME.match(line)), default=None)
    if last_frame is not None:
        start = next((number for number in range(last_frame, len(lines)) if lines[number][:1].strip()), last_frame)
        lines = lines[start:]
    first, *rest = [line.strip() for line in lines if line.strip()] or [""]
    return (f"{first} {rest[0]}" if rest and first.endswith(":") else first)[:_LONGEST_ERROR]


def last_frame(trace: str) -> str:
    frames = _FRAME.findall(_GROUP_MARGIN.sub("", trace))
    return frames[-1].strip() if frames else ""


def no_such_dag(dag_id: str, known: Iterable[str]) -> ConfigError:
    near = difflib.get_close_matches(dag_id, known, n=3)
    return ConfigError(f"there is no DAG {dag_id!r}" + did_you_mean(near))
