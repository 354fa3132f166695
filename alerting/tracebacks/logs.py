"""Reads the end of a task's log, from a folder or from Airflow's REST API."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from urllib.parse import quote

import requests

from alerting.settings import TracebackSettings
from alerting.tracebacks.trace import Attempt
from exporter.errors import SourceError, first_line
from exporter.model.facts import Release
from exporter.sources.airflow_api.logins import PlainLogin
from exporter.sources.airflow_api.transport import Transport
from exporter.sources.airflow_common.settings import AirflowSettings

TAIL_BYTES = 500_000
_NO_SUCH_TASK = re.compile(r"(?:Task ?Instance|DAG ?Run) not found", re.IGNORECASE)


def log_server(settings: TracebackSettings, airflow: AirflowSettings | None = None) -> Transport | None:
    """Returns the connection through which task logs are fetched, or None if there is no API to ask.

    It goes to `tracebacks.api_url`, or else to the REST API through which Airflow is read.
    """
    if settings.api_url:
        return Transport(PlainLogin(settings.api_url, settings), settings, follow_redirects=True)
    return Transport.to(airflow) if airflow and airflow.by_api else None


def read_log(settings: TracebackSettings, release: Release, attempt: Attempt, server: Transport | None = None) -> str:
    """Returns the end of a try's log, from `log_dir` or else from the API. Empty if there is no such log."""
    if {attempt.dag_id, attempt.run_id, attempt.task_id} & {".", ".."}:
        return ""
    tail = _from_folder(settings.log_dir, attempt) if settings.log_dir else b""
    if not tail and (server := server or log_server(settings)) and release is not Release.V1_10:
        tail = _from_api(server, release, attempt)
    return _as_text(tail)


def read_file(path: Path) -> str:
    """Returns the end of a log file that the user names. The file may be a pipe."""
    with path.open("rb") as file:
        return _as_text(_end_of(file))


def _end_of(file: BinaryIO) -> bytes:
    if file.seekable():
        file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
        return file.read(TAIL_BYTES)
    tail = b""
    while chunk := file.read(TAIL_BYTES):
        tail = (tail + chunk)[-TAIL_BYTES:]
    return tail


def _as_text(tail: bytes) -> str:
    # A first line that was cut is dropped: it could hold a secret without the label that gets it masked.
    whole_lines = tail.partition(b"\n")[2] if len(tail) == TAIL_BYTES else tail
    return whole_lines.decode("utf-8-sig", errors="replace")


def _paths(attempt: Attempt) -> list[str]:
    """Returns the log's possible paths in both of Airflow's layouts, since old runs keep theirs after an upgrade."""
    mapped = f"map_index={attempt.map_index}/" if attempt.map_index >= 0 else ""
    task_folder = f"dag_id={attempt.dag_id}/run_id={attempt.run_id}/task_id={attempt.task_id}"
    in_loop = [f"{task_folder}/pass={attempt.region_position}/attempt={attempt.try_number}.log"]
    return [
        *(in_loop if attempt.in_loop else []),
        f"{task_folder}/{mapped}attempt={attempt.try_number}.log",
        f"{attempt.dag_id}/{attempt.task_id}/{attempt.execution_date}/{attempt.try_number}.log",
    ]


def _from_folder(folder: Path, attempt: Attempt) -> bytes:
    try:
        for relative in _paths(attempt):
            path = (folder / relative).resolve()
            if path.is_relative_to(folder.resolve()) and path.is_file():
                with path.open("rb") as file:
                    return _end_of(file)
    except (OSError, ValueError) as error:
        raise SourceError(f"tracebacks.log_dir: {first_line(error)}") from error
    return b""


def check_api(server: Transport, release: Release, dag_id: str | None = None) -> str:
    """Checks that the login may read task logs. Returns a line for `doctor`, or raises `SourceError`.

    It asks for a log that does not exist, since Airflow checks permissions first. `dag_id` should name a real DAG,
    because a login that sees only some DAGs is refused for any other.
    """
    nothing = Attempt(dag_id or "oncall_doctor", "oncall_doctor", "none", -1, 1, "")
    with _request_log(server, release, nothing) as response:
        # A wrong URL also gives 404, but that answer does not mention a task.
        if response.status_code == 404 and _NO_SUCH_TASK.search(response.text):
            return f"{server.url} lets us read task logs"
        if response.status_code in (200, 404):
            raise SourceError(f"{server.url} did not answer as the API of Airflow {release} does")
        raise SourceError(f"{server.url} answered {response.status_code} to a request for a log")


def _from_api(server: Transport, release: Release, attempt: Attempt) -> bytes:
    with _request_log(server, release, attempt) as response:
        if response.status_code == 404:
            return b""
        if response.ok:
            return _tail(response, server.url, server.timeout)
        if response.status_code != 400 or attempt.map_index < 0 or "map_index" not in response.text:
            raise SourceError(f"{server.url} answered {response.status_code} to a request for a log")
    # Airflow 2.3 knows no map_index. Without it, it finds the task only if that was mapped over one item.
    if attempt.map_index == 0:
        with suppress(SourceError):
            return _from_api(server, release, attempt._replace(map_index=-1))
    raise SourceError(f"{server.url} serves the logs of mapped tasks only from Airflow 2.4 on: set tracebacks.log_dir")


def _request_log(server: Transport, release: Release, attempt: Attempt) -> requests.Response:
    v3 = release is Release.V3
    dag, run, task = (quote(part, safe="") for part in (attempt.dag_id, attempt.run_id, attempt.task_id))
    path = f"/api/{'v2' if v3 else 'v1'}/dags/{dag}/dagRuns/{run}/taskInstances/{task}/logs/{attempt.try_number}"
    query = {"full_content": "true"} | ({"map_index": str(attempt.map_index)} if attempt.map_index >= 0 else {})
    if attempt.in_loop:
        query |= {"region_id": str(attempt.region_id), "region_index": str(attempt.region_position)}
    return server.get(path, query, accept="application/x-ndjson" if v3 else "text/plain", stream=True)


def _tail(response: requests.Response, url: str, timeout: float) -> bytes:
    """Downloads the whole log and returns only its end, since the API cannot skip to the end."""
    tail, deadline = b"", time.monotonic() + timeout
    try:
        for chunk in response.iter_content(TAIL_BYTES):
            if time.monotonic() > deadline:
                raise SourceError(f"{url} took more than {timeout:g} s to send a log")
            tail = (tail + chunk)[-TAIL_BYTES:]
    except requests.RequestException as error:
        raise SourceError(f"{url} broke off a log: {type(error).__name__}") from error
    return tail
