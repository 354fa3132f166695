"""Builds links into Airflow's web UI and ours. A link is empty if `ui_url` or `public_url` is not set."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from urllib.parse import quote, urlencode

from exporter.model.facts import Region, Release, Run

_WITH_GRID = (Release.V2_3, Release.V2_4, Release.V2_7)


@lru_cache(maxsize=4096)
def _segment(text: str) -> str:
    return quote(text, safe="")


def problem_page(public_url: str | None, problem_id: str) -> str:
    return f"{public_url}/problems/{quote(problem_id, safe='')}" if public_url else ""


def execution_date(run: Run) -> str:
    """Returns the run's logical date as Airflow before 2.3 writes it in URLs and log paths, or "" if it has none."""
    return "" if run.logical_date is None else datetime.fromtimestamp(run.logical_date, UTC).isoformat()


@dataclass(frozen=True)
class Links:
    ui_url: str | None
    release: Release
    rbac: bool = False

    def dag(self, dag_id: str) -> str:
        if self.release is Release.V3:
            return self._url("dags", dag_id)
        if self.release in _WITH_GRID:
            return self._url("dags", dag_id, "grid")
        return self._classic("tree", dag_id=dag_id)

    def run(self, run: Run) -> str:
        if self.release is Release.V3:
            return self._url("dags", run.dag_id, "runs", run.run_id)
        if self.release in _WITH_GRID:
            return self._url("dags", run.dag_id, "grid", dag_run_id=run.run_id)
        return self._classic("graph", dag_id=run.dag_id, execution_date=execution_date(run))

    def task_log(
        self, run: Run, task_id: str, map_index: int = -1, try_number: int = 0, region: Region | None = None
    ) -> str:
        if self.release is Release.V3:
            mapped = ("mapped", str(map_index)) if map_index >= 0 else ()
            attempt = {"region_id": region.id, "region_index": str(region.position)} if region else {}
            attempt |= {"try_number": str(try_number)} if try_number else {}
            return self._url("dags", run.dag_id, "runs", run.run_id, "tasks", task_id, *mapped, **attempt)
        index = {"map_index": str(map_index)} if map_index >= 0 and self.release in _WITH_GRID else {}
        # The grid shows logs from 2.6 on, but our schema check cannot tell 2.6 from 2.5. The old log page works in
        # both.
        if self.release is Release.V2_7:
            return self._url("dags", run.dag_id, "grid", dag_run_id=run.run_id, task_id=task_id, tab="logs", **index)
        return self._classic("log", dag_id=run.dag_id, task_id=task_id, execution_date=execution_date(run), **index)

    def _classic(self, page: str, **query: str) -> str:
        prefix = ("admin", "airflow") if self.release is Release.V1_10 and not self.rbac else ()
        return self._url(*prefix, page, **query)

    def _url(self, *path: str, **query: str) -> str:
        if not self.ui_url:
            return ""
        address = "/".join([self.ui_url.rstrip("/"), *map(_segment, path)])
        return f"{address}?{urlencode(query, quote_via=quote)}" if query else address
