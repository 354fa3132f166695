"""The endpoints, and all that differs between versions in how they are asked.

`/api/v2` ignores a parameter that it does not know, so each is chosen by the version.
"""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from operator import itemgetter
from urllib.parse import quote

from exporter.errors import SourceError
from exporter.model.facts import ACTIVE_TASK_STATES, Release
from exporter.sources.airflow_api.transport import AbsentError, Json, Transport

OLDEST = (2, 6)
ALL = "~"
PAGE = 100
OVERLAP = 5
_WHOLE = 1_000_000
_SETBACKS = 5

_run_key = itemgetter("dag_id", "dag_run_id")


def instance_key(row: Json) -> tuple[str, str, str, int, str | None, int | None]:
    region = row.get("region_id"), row.get("region_index")
    return row["dag_id"], row["dag_run_id"], row["task_id"], row["map_index"], *region


def stamp(moment: float) -> str:
    return datetime.fromtimestamp(max(moment, 0), UTC).isoformat()


def _path(*parts: str) -> str:
    return "".join(f"/{quote(part, safe='~')}" for part in parts)


def _find_version(transport: Transport) -> str:
    for prefix in ("/api/v2", "/api/v1"):
        response = transport.get(f"{prefix}/version", {})
        if response.status_code == HTTPStatus.OK:
            break
        # A proxy may let only the one API through.
        if prefix == "/api/v2" and response.status_code < HTTPStatus.TOO_MANY_REQUESTS:
            continue
        if response.status_code == HTTPStatus.NOT_FOUND:
            raise SourceError(
                f"{transport.url} has neither /api/v1 nor /api/v2; an Airflow before 2.6 needs airflow.database_url"
            )
        break
    return str(transport.read(response, "its version").get("version"))


class Api:
    def __init__(self, transport: Transport) -> None:
        """Asks for the version."""
        self.transport = transport
        self.version_text = _find_version(transport)[:40]
        if not (numbers := re.match(r"(\d+)\.(\d+)", self.version_text)):
            raise SourceError(f"{transport.url} did not name a version of Airflow")
        self.version = int(numbers[1]), int(numbers[2])
        if self.version < OLDEST:
            raise SourceError(
                f"the REST API of Airflow {self.version_text} tells too little: before 2.6, use airflow.database_url"
            )
        self.v2 = self.version >= (3, 0)
        self.date = "run_after" if self.v2 else "execution_date"
        """The one date of a run that has an index. Without a bound on it, a query reads all history."""
        self._prefix = "/api/v2" if self.v2 else "/api/v1"
        self._assets = "assets" if self.v2 else "datasets"

    @property
    def release(self) -> Release:
        if self.v2:
            return Release.V3
        return Release.V2_7 if self.version >= (2, 7) else Release.V2_4

    @property
    def active_states(self) -> list[str]:
        """A state that it does not know is refused."""
        unknown = {"shutdown": self.v2, "awaiting_input": self.version < (3, 3)}
        return [state for state in ACTIVE_TASK_STATES if not unknown.get(state)]

    def dated(self, since: float | None, until: float | None = None) -> Json:
        bounds = {f"{self.date}_gte": since, f"{self.date}_lte": until}
        return {name: stamp(moment) for name, moment in bounds.items() if moment is not None}

    def health(self) -> tuple[Json, float]:
        """With the web server's time."""
        response = self.transport.get(self._prefix + ("/monitor/health" if self.v2 else "/health"), {})
        health = self.transport.read(response, "its health")
        if health["metadatabase"]["status"] != "healthy":
            raise SourceError(f"{self.transport.url} cannot reach Airflow's database")
        try:
            return health, parsedate_to_datetime(response.headers["Date"]).timestamp()
        except (KeyError, ValueError):
            raise SourceError(f"{self.transport.url} sent no Date header, so its time is unknown") from None

    def dags(self) -> list[Json]:
        everything = {"exclude_stale" if self.v2 else "only_active": "false", "order_by": "dag_id"}
        return list(self._pages("/dags", "dags", itemgetter("dag_id"), everything))

    def pools(self) -> list[Json]:
        return list(self._pages("/pools", "pools", itemgetter("name"), {"order_by": "id"}))

    def import_errors(self) -> list[Json]:
        order = {"order_by": "id" if self.v2 else "import_error_id"}
        return list(self._pages("/importErrors", "import_errors", itemgetter("import_error_id"), order))

    def assets(self) -> list[Json]:
        return list(self._pages(f"/{self._assets}", self._assets, itemgetter("id"), {"order_by": "id"}))

    def arrivals(self, dag_id: str) -> list[Json]:
        path = _path("dags", dag_id, self._assets, "queuedEvents" if self.v2 else "queuedEvent")
        try:
            return list(self._get(path, "queued events")["queued_events"])
        except AbsentError:
            return []

    def backfills(self, dag_id: str) -> list[Json]:
        return list(self._pages("/backfills", "backfills", itemgetter("id"), {"dag_id": dag_id, "order_by": "id"}))

    def definition(self, dag_id: str) -> tuple[Json, list[Json]] | None:
        """A DAG's details and tasks. None if Airflow has no serialized form of it."""
        try:
            details = self._get(_path("dags", dag_id, "details"), "a DAG")
            return details, self._get(_path("dags", dag_id, "tasks"), "tasks")["tasks"]
        except AbsentError:
            return None

    def run(self, dag_id: str, run_id: str) -> Json | None:
        try:
            return self._get(_path("dags", dag_id, "dagRuns", run_id), "a run")
        except AbsentError:
            return None

    def runs(self, dag_id: str, **filters: object) -> Iterator[Json]:
        """Newest first. A page is asked for only when its first row is."""
        # Airflow 2 breaks no ties, and a date is unique only within a DAG.
        order = "-id" if dag_id == ALL else f"-{self.date}"
        return self._pages(_path("dags", dag_id, "dagRuns"), "dag_runs", _run_key, {"order_by": order, **filters})

    def instances(self, dag_id: str = ALL, run_id: str = ALL, **filters: object) -> list[Json]:
        path = _path("dags", dag_id, "dagRuns", run_id, "taskInstances")
        if self.v2:
            # A retry gets a new id, and so moves to the end.
            rows = self._pages(path, "task_instances", itemgetter("id"), {"order_by": "id", **filters})
            return list({instance_key(row): row for row in rows}.values())
        return self._unordered_instances(path, filters)

    def variable(self, key: str) -> str:
        return str(self._get(_path("variables", key), "a Variable")["value"] or "")

    def _get(self, path: str, what: str, **query: object) -> Json:
        return self.transport.read(self.transport.get(self._prefix + path, query), what)

    def _pages(self, path: str, field: str, key: Callable[[Json], Hashable], query: Json) -> Iterator[Json]:
        """Each page must repeat a row of an earlier one. If it does not, rows have left, and others slipped past."""
        seen: set[Hashable] = set()
        offset = setbacks = 0
        while True:
            page = self._get(path, field.replace("_", " "), limit=PAGE, offset=offset, **query)
            rows: Sequence[Json] = page[field]
            if offset and seen.isdisjoint(map(key, rows)):
                if (setbacks := setbacks + 1) > _SETBACKS:
                    raise SourceError(f"{self.transport.url}: its {field} change faster than their pages can be read")
                offset = max(offset - OVERLAP * 4**setbacks, 0)
                continue
            new = [row for row in rows if key(row) not in seen]
            seen.update(map(key, rows))
            yield from new
            # The total is counted a moment before the rows, so a full page is never taken for the last.
            if len(rows) < PAGE and offset + len(rows) >= page["total_entries"]:
                return
            if len(rows) > 1:
                # By the rows received, since the server may have a lower limit.
                offset += len(rows) - min(OVERLAP, len(rows) // 2)
            if not new and (setbacks := setbacks + 1) > _SETBACKS:
                raise SourceError(f"{self.transport.url} did not send all the {field} that it counted")

    def _unordered_instances(self, path: str, filters: Json) -> list[Json]:
        """Airflow 2 cannot sort them, so pages would repeat some and miss others. But it puts no ceiling on one."""
        for _ in range(_SETBACKS):
            page = self._get(path, "task instances", limit=_WHOLE, **filters)
            # One can leave between the count and the rows.
            if len(page["task_instances"]) >= page["total_entries"]:
                return list(page["task_instances"])
        raise SourceError(f"{self.transport.url} did not send all the task instances that it counted")
