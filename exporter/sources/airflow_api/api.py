"""Calls the endpoints of Airflow's REST API, and hides how they differ between versions.

`/api/v2` ignores a parameter that it does not know, so parameters are chosen by the version and never by trial.
"""

import re
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from operator import itemgetter
from urllib.parse import quote

from exporter.errors import SourceError
from exporter.model.facts import ACTIVE_TASK_STATES, Release
from exporter.model.gaps import Fact, Gap
from exporter.sources.airflow_api.transport import AbsentError, Json, RefusedError, Transport

OLDEST = (2, 6)
ALL = "~"
PAGE = 100
OVERLAP = 5
"""How many rows each page of a list shares with the page before it."""
_NO_LIMIT = 1_000_000
_MOST_REPEATS = 5
_NO_SUCH_DAG = "airflow_oncall_no_such_dag"
_FITS_IN_A_PATH = re.compile(r"(?!\.+$)[\w.:+-]+", re.ASCII)
"""Matches run ids that are safe in a URL's path. Servers decode slashes, clients drop `..`, and `~` means all runs."""

_NEVER = (99, 0)
SHOWN_FROM = {
    Fact.UNRUN_EDGES: _NEVER,
    Fact.PASSED_TICKS: _NEVER,
    Fact.TASK_LIMITS: _NEVER,
    Fact.FIRST_POKES: _NEVER,
    Fact.RESUMPTIONS: _NEVER,
    Fact.EARLIER_CLEARS: _NEVER,
    Fact.CLEARED_FAILURES: _NEVER,
    Fact.TIME_ZONES: _NEVER,
    Fact.TASK_HEARTBEATS: (3, 0),
    Fact.QUEUEING_TIMES: (3, 0),
    Fact.ASSET_ARRIVALS: (2, 9),
}
"""The first version whose API shows each fact. A test compares this with the table in docs/rest-api.md."""

_run_key = itemgetter("dag_id", "dag_run_id")


def instance_key(row: Json) -> tuple[str, str, str, int, str | None, int | None]:
    region = row.get("region_id"), row.get("region_index")
    return row["dag_id"], row["dag_run_id"], row["task_id"], row["map_index"], *region


def to_iso(moment: float) -> str:
    return datetime.fromtimestamp(max(moment, 0), UTC).isoformat()


def _path(*parts: str) -> str:
    return "".join(f"/{quote(part, safe='~')}" for part in parts)


def _find_version(transport: Transport) -> str:
    for prefix in ("/api/v2", "/api/v1"):
        response = transport.get(f"{prefix}/version", {})
        if response.status_code == HTTPStatus.OK:
            break
        # A proxy may block /api/v2 and allow /api/v1, so a refusal here is not final.
        if prefix == "/api/v2" and response.status_code < HTTPStatus.TOO_MANY_REQUESTS:
            continue
        if response.status_code == HTTPStatus.NOT_FOUND:
            raise SourceError(
                f"{transport.url} has neither /api/v1 nor /api/v2; an Airflow before 2.6 needs airflow.database_url"
            )
        break
    return str(transport.read(response, "its version").get("version"))


class Api:
    def __init__(self, transport: Transport, oldest: tuple[int, int] = OLDEST) -> None:
        """Asks Airflow for its version. Raises `SourceError` if that fails, or if the version is before `oldest`."""
        self.transport = transport
        self.version_text = _find_version(transport)[:40]
        if not (numbers := re.match(r"(\d+)\.(\d+)", self.version_text)):
            raise SourceError(f"{transport.url} did not report an Airflow version; is it Airflow's web server?")
        self.version = int(numbers[1]), int(numbers[2])
        if self.version < oldest:
            raise SourceError(
                f"the REST API of Airflow {self.version_text} is too limited; before 2.6, use airflow.database_url"
            )
        self.v2 = self.version >= (3, 0)
        self.date = "run_after" if self.v2 else "execution_date"
        """The name of the only date of a run that has an index. Without a bound on it, a query reads all history."""
        self._prefix = "/api/v2" if self.v2 else "/api/v1"
        self._assets = "assets" if self.v2 else "datasets"

    @property
    def release(self) -> Release:
        if self.v2:
            return Release.V3
        return Release.V2_7 if self.version >= (2, 7) else Release.V2_4

    @property
    def gaps(self) -> dict[Fact, Gap]:
        """The facts that this version's API does not show, whatever the login's rights."""
        return {
            fact: Gap("the REST API does not show it") for fact, first in SHOWN_FROM.items() if self.version < first
        }

    @property
    def active_states(self) -> list[str]:
        """The active task states that this version of Airflow has. Filtering by any other state is an error."""
        unknown = {"shutdown": self.v2, "awaiting_input": self.version < (3, 3)}
        return [state for state in ACTIVE_TASK_STATES if not unknown.get(state)]

    def dated(self, since: float | None, until: float | None = None) -> Json:
        """Returns the query parameters that select runs by `run_after` (`execution_date` on Airflow 2).

        They also select the task instances of those runs. Both bounds are inclusive, and one that is None is left open.
        """
        bounds = {f"{self.date}_gte": since, f"{self.date}_lte": until}
        return {name: to_iso(moment) for name, moment in bounds.items() if moment is not None}

    def health(self) -> tuple[Json, float]:
        """Returns the health endpoint's JSON, with the heartbeats of Airflow's processes, and the web server's time."""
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

    def ping(self) -> None:
        """Raises unless the web server is up, reaches its database and accepts our login."""
        self._get("/dags", "dags", limit=1)

    def dag(self, dag_id: str) -> Json | None:
        try:
            return self._get(_path("dags", dag_id), "a DAG")
        except AbsentError:
            return None

    def sees_all_dags(self) -> bool:
        """Whether our login may read all DAGs. Only such a login gets a 404 for a missing DAG; others are refused."""
        try:
            self.dag(_NO_SUCH_DAG)
        except RefusedError:
            return False
        return True

    def pools(self) -> list[Json]:
        return list(self._pages("/pools", "pools", itemgetter("name"), {"order_by": "id"}))

    def import_errors(self) -> list[Json]:
        """Returns all import errors, working around a paging bug in Airflow 3.1.7 to 3.2.2.

        Those versions count an error once for each DAG of its file, but send it only once, so the number of rows does
        not give the next page's offset. This method jumps ahead, and halves the jump until the page repeats a known
        error, which proves that none was skipped.
        """

        def page_at(offset: int) -> tuple[dict[int, Json], int]:
            order = "id" if self.v2 else "import_error_id"
            page = self._get("/importErrors", "import errors", limit=PAGE, offset=offset, order_by=order)
            rows = {row["import_error_id"]: row for row in page["import_errors"]}
            if not rows and offset < page["total_entries"]:
                raise SourceError(f"{self.transport.url} did not send all the import errors that it counted")
            return rows, page["total_entries"]

        found, total = page_at(0)
        read_to, jump = len(found), PAGE - OVERLAP
        while read_to < total:
            offset = min(read_to + jump, total - 1)
            rows, total = page_at(offset)
            if offset == read_to or not found.keys().isdisjoint(rows):
                found |= rows
                read_to, jump = offset + len(rows), PAGE - OVERLAP
            else:
                jump = (offset - read_to) // 2
        return list(found.values())

    def assets(self) -> list[Json]:
        return list(self._pages(f"/{self._assets}", self._assets, itemgetter("id"), {"order_by": "id"}))

    def arrivals(self, dag_id: str) -> list[Json]:
        """Returns the asset events that are queued for a DAG, and have not started a run yet."""
        path = _path("dags", dag_id, self._assets, "queuedEvents" if self.v2 else "queuedEvent")
        try:
            return self._one_page(path, "queued_events")
        except AbsentError:
            return []

    def backfills(self, dag_id: str) -> list[Json]:
        return list(self._pages("/backfills", "backfills", itemgetter("id"), {"dag_id": dag_id, "order_by": "id"}))

    def definition(self, dag_id: str) -> tuple[Json, list[Json]] | None:
        """Returns a DAG's details and its tasks. None if Airflow has no serialized form of the DAG."""
        try:
            details = self._get(_path("dags", dag_id, "details"), "a DAG")
            return details, self._one_page(_path("dags", dag_id, "tasks"), "tasks")
        except AbsentError:
            return None

    def run(self, dag_id: str, run_id: str, date: float | None = None) -> Json | None:
        """Returns the run, or None if it does not exist. If its id is not safe in a URL, it is found by `date`."""
        if not _FITS_IN_A_PATH.fullmatch(run_id):
            near = {} if date is None else self.dated(date - 1, date + 1)
            return next((row for row in self.runs(dag_id, **near) if row["dag_run_id"] == run_id), None)
        try:
            return self._get(_path("dags", dag_id, "dagRuns", run_id), "a run")
        except AbsentError:
            return None

    def runs(self, dag_id: str, **filters: object) -> Iterator[Json]:
        """Yields the runs of a DAG, or of all DAGs, newest first. Each page is requested only when it is needed."""
        # Airflow 2 returns runs with equal dates in any order, and a date is unique only within a DAG.
        order = "-id" if dag_id == ALL else f"-{self.date}"
        return self._pages(_path("dags", dag_id, "dagRuns"), "dag_runs", _run_key, {"order_by": order, **filters})

    def instances(self, dag_id: str = ALL, run_id: str = ALL, **filters: object) -> list[Json]:
        path = _path("dags", dag_id, "dagRuns", run_id, "taskInstances")
        if self.v2:
            # A retry gets a new id, and so can appear twice: the later row is the newer try.
            rows = self._pages(path, "task_instances", itemgetter("id"), {"order_by": "id", **filters})
            return list({instance_key(row): row for row in rows}.values())
        # Airflow 2 cannot sort task instances, so several pages would repeat some and miss others.
        return self._one_page(path, "task_instances", limit=_NO_LIMIT, **filters)

    def instances_of_runs(self, dag_id: str, dates: Mapping[str, float]) -> list[Json]:
        """Returns the task instances of the runs in `dates`, which maps each run's id to its date.

        The result may include those of other runs in the same range of dates.
        """
        run_id, *others = dates
        if not others and _FITS_IN_A_PATH.fullmatch(run_id):
            # If Airflow 3 does not find the run, the query by date tells a deleted run from a DAG that it cannot load.
            with suppress(AbsentError):
                return self.instances(dag_id, run_id)
        return self.instances(dag_id, **self.dated(min(dates.values()) - 0.001, max(dates.values()) + 0.001))

    def instance(self, dag_id: str, run_id: str, task_id: str, map_index: int) -> Json | None:
        """Returns the task instance, or None if it does not exist or the run's id is not safe in a URL's path."""
        if not _FITS_IN_A_PATH.fullmatch(run_id):
            return None
        mapped = [str(map_index)] if map_index >= 0 else []
        return self._get_if_there(_path("dags", dag_id, "dagRuns", run_id, "taskInstances", task_id, *mapped), "a task")

    def tasks(self, dag_id: str) -> list[Json]:
        return list((self._get_if_there(_path("dags", dag_id, "tasks"), "tasks") or {"tasks": []})["tasks"])

    def newest_version(self, dag_id: str) -> Json | None:
        """Returns the DAG's newest version, or None. Only Airflow 3 has DAG versions."""
        path = _path("dags", dag_id, "dagVersions")
        page = self._get_if_there(path, "DAG versions", order_by="-version_number", limit=1)
        return next(iter(page["dag_versions"]), None) if page else None

    def source(self, dag_id: str) -> str | None:
        """Returns the source code of the DAG's file, or None if Airflow does not have it."""
        key = dag_id if self.v2 else (self.dag(dag_id) or {}).get("file_token")
        answer = self._get_if_there(_path("dagSources", key), "DAG code") if key else None
        return answer["content"] if answer else None

    def events(self, names: Collection[str], filters: Json) -> Iterator[Json]:
        """Yields the audit log's events with these names, newest first. This needs Airflow 2.9 or later."""
        included = sorted(names) if self.v2 else ",".join(sorted(names))
        query = {"included_events": included, "order_by": "-when", **filters}
        return self._pages("/eventLogs", "event_logs", itemgetter("event_log_id"), query)

    def variable(self, key: str) -> str:
        return str(self._get(_path("variables", key), "a Variable")["value"] or "")

    def _get(self, path: str, what: str, **query: object) -> Json:
        return self.transport.read(self.transport.get(self._prefix + path, query), what)

    def _get_if_there(self, path: str, what: str, **query: object) -> Json | None:
        try:
            return self._get(path, what, **query)
        except AbsentError:
            return None

    def _pages(self, path: str, field: str, key: Callable[[Json], Hashable], query: Json) -> Iterator[Json]:
        """Yields all rows of a paged list. Raises `SourceError` if it cannot get them all.

        When rows leave the list between two requests, others move forward past the offset and would be missed. So each
        page must repeat a row of an earlier page, and is requested again from further back if it does not.
        """
        what = field.replace("_", " ")
        seen: set[Hashable] = set()
        offset = repeats = 0
        while True:
            page = self._get(path, what, limit=PAGE, offset=offset, **query)
            rows: Sequence[Json] = page[field]
            if offset and seen.isdisjoint(map(key, rows)):
                if (repeats := repeats + 1) > _MOST_REPEATS:
                    raise SourceError(f"{self.transport.url}: its {what} change faster than their pages can be read")
                offset = max(offset - OVERLAP * 4**repeats, 0)
                continue
            new = [row for row in rows if key(row) not in seen]
            seen.update(map(key, rows))
            yield from new
            # Airflow counts a moment before it reads. So a full page is never taken for the last, and neither is
            # a page with new rows beyond the count.
            missing = page["total_entries"] - offset - len(rows)
            if len(rows) < PAGE and (missing == 0 or (missing < 0 and not new)):
                return
            if len(rows) > 1:
                # Advance by the number of rows received, since the server may have a lower limit.
                offset += len(rows) - min(OVERLAP, len(rows) // 2)
            if not new and (repeats := repeats + 1) > _MOST_REPEATS:
                raise SourceError(f"{self.transport.url} did not send all the {what} that it counted")

    def _one_page(self, path: str, field: str, **query: object) -> list[Json]:
        """Returns all rows of a list that Airflow sends in one response. Raises `SourceError` if rows stay missing."""
        what = field.replace("_", " ")
        for _ in range(_MOST_REPEATS):
            page = self._get(path, what, **query)
            # A row can leave the list between the count and the rows.
            if len(page[field]) >= page["total_entries"]:
                return list(page[field])
        raise SourceError(f"{self.transport.url} did not send all the {what} that it counted")
