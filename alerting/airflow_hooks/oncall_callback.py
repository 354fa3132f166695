"""Sends a failed task's traceback to airflow-oncall. Copy this file to $AIRFLOW_HOME/config.

It reads AIRFLOW_ONCALL_URL, and AIRFLOW_ONCALL_HOOK_TOKEN or AIRFLOW_ONCALL_HOOK_TOKEN_FILE.
"""

import importlib
import json
import logging
import os
import queue
import re
import subprocess
import threading
import traceback
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from typing import Any, Dict, List, Mapping, Optional, Tuple
from urllib.parse import urlsplit

CALLBACK_SECONDS = 3
TRACEBACK_CHARACTERS = 40000
MESSAGE_CHARACTERS = 8000
LOG_BYTES = 100000
# Operators raise these when a program that they ran has failed. The reason is then in the task's log.
EXIT_ERRORS = {"AirflowException", "CalledProcessError", "SystemExit"}

log = logging.getLogger("airflow.task")


class OncallError(Exception):
    """A request to airflow-oncall failed or was refused. The error's text never contains the token."""


def notify_oncall(context: Mapping[str, Any]) -> None:
    """Sends the failed task's traceback to airflow-oncall. Use it as an `on_failure_callback`.

    If the task was killed or its error is one of EXIT_ERRORS, the end of its log is sent too. It never raises, and
    waits for at most CALLBACK_SECONDS.
    """
    try:
        post("/hooks/airflow", _describe(context), CALLBACK_SECONDS)
    except Exception as error:
        log.warning("airflow-oncall was not sent this traceback: %s", error)


def add_oncall_callback(task: Any) -> None:
    """Adds `notify_oncall` to the task's failure callbacks. Call this from a cluster policy.

    It runs before the task's own callbacks, so that an error in one of those cannot stop it.
    """
    own = task.on_failure_callback or []
    callbacks = list(own) if isinstance(own, (list, tuple)) else [own]
    if any(getattr(callback, "__module__", None) == __name__ for callback in callbacks):
        return

    def notify_oncall_and_others(context: Mapping[str, Any]) -> None:
        for callback in (notify_oncall, *callbacks):
            callback(context)

    # Airflow takes only one callable before 2.6, and only a list from 3 on.
    combined = [notify_oncall, *callbacks] if airflow_version() >= (2, 6) else notify_oncall_and_others
    if hasattr(task, "partial_kwargs"):
        # A mapped task: before 2.5 its attribute cannot be set.
        task.partial_kwargs["on_failure_callback"] = combined
    else:
        task.on_failure_callback = combined


def airflow_version() -> Tuple[int, ...]:
    # Imported late: Airflow loads its policies while it is itself being imported.
    import airflow

    return tuple(int(part) for part in airflow.__version__.split(".")[:2])


def post(path: str, body: Mapping[str, Any], seconds: float) -> None:
    """Posts `body` to airflow-oncall. Raises `OncallError` unless it is accepted within `seconds`."""
    faults: queue.Queue[Optional[str]] = queue.Queue()
    # A socket's timeout covers neither the name lookup nor an answer that trickles in.
    threading.Thread(target=lambda: faults.put(_attempt(path, body, seconds)), daemon=True).start()
    try:
        fault = faults.get(timeout=seconds)
    except queue.Empty:
        fault = f"no answer within {seconds} s"
    if fault:
        raise OncallError(f"POST {path}: {fault}")


def _attempt(path: str, body: Mapping[str, Any], seconds: float) -> Optional[str]:
    """Makes the POST request. Returns a description of the error, or None on success.

    `http.client` is used because it follows no redirect and uses no proxy, so the token goes nowhere else.
    """
    token = ""
    try:
        token = _token()
        url = urlsplit(os.environ.get("AIRFLOW_ONCALL_URL", "").strip())
        if url.scheme not in ("http", "https") or not url.hostname:
            raise OncallError("AIRFLOW_ONCALL_URL must be the service's address, such as http://oncall:9112")
        kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
        with closing(kind(url.hostname, url.port or kind.default_port, timeout=seconds + 1)) as connection:
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            content = json.dumps(body, ensure_ascii=False).encode(errors="replace")
            connection.request("POST", url.path.rstrip("/") + path, content, headers)
            answer = connection.getresponse()
            if 200 <= answer.status < 300:
                return None
            fault = f"HTTP {answer.status} {answer.read(4096).decode(errors='replace')}"
    except Exception as error:
        fault = str(error) or type(error).__name__
    return " ".join((fault.replace(token, "***") if token else fault).split())[:300]


def _token() -> str:
    path = os.environ.get("AIRFLOW_ONCALL_HOOK_TOKEN_FILE")
    token = Path(path).read_text(encoding="utf-8-sig") if path else os.environ.get("AIRFLOW_ONCALL_HOOK_TOKEN", "")
    if not re.fullmatch("[ -~]+", token.strip()):
        raise OncallError("AIRFLOW_ONCALL_HOOK_TOKEN or its _FILE must hold the service's hook_token: one ASCII line")
    return token.strip()


def _describe(context: Mapping[str, Any]) -> Dict[str, Any]:
    instance, error = context.get("ti"), context.get("exception")
    failure = {
        "dag_id": context["dag"].dag_id,
        "run_id": context["run_id"],
        "task_id": getattr(instance, "task_id", None),
        "map_index": getattr(instance, "map_index", None),
        # Before 2.10 the public attribute already counts the next try.
        "try_number": getattr(instance, "try_number" if airflow_version() >= (2, 10) else "_try_number", None),
        # For a task that was killed, Airflow passes a string or nothing.
        "traceback": _format(error) if isinstance(error, BaseException) else None,
    }
    if not isinstance(error, BaseException) or EXIT_ERRORS & {kind.__name__ for kind in type(error).__mro__}:
        # If the log cannot be read, the traceback is still sent.
        with suppress(Exception):
            failure["log"] = _log_tail(_log_path(failure))
    return failure


def _log_path(failure: Mapping[str, Any]) -> Path:
    if airflow_version() < (3, 0):
        # While a task runs, Airflow moves its handler to the root logger.
        handlers: List[Any] = log.handlers + logging.getLogger().handlers
        return next(Path(outer.handler.baseFilename) for outer in handlers if getattr(outer, "handler", None))
    # In Airflow 3 the supervisor writes the log, and the task is not given its path.
    conf = importlib.import_module("airflow.configuration").conf
    task_folder = "dag_id={dag_id}/run_id={run_id}/task_id={task_id}".format(**failure)
    mapped = "" if failure["map_index"] in (None, -1) else f"map_index={failure['map_index']}"
    return Path(conf.get("logging", "base_log_folder"), task_folder, mapped, f"attempt={failure['try_number']}.log")


def _log_tail(path: Path) -> str:
    """Returns the end of the log, with secrets masked.

    A first line that was cut is dropped, because half a secret would not be masked.
    """
    with path.open("rb") as file:
        start = file.seek(max(0, path.stat().st_size - LOG_BYTES))
        tail = file.read(LOG_BYTES).decode(errors="replace")
    return _mask(tail.partition("\n")[2] if start else tail)


def _format(error: BaseException) -> str:
    """Returns the error's traceback, masked and shortened.

    Masking comes first, because half a secret would not be masked. Each part is shortened separately, so that the start
    of a long message is kept.
    """
    parts = traceback.format_exception(type(error), error, error.__traceback__)
    # `subprocess` keeps captured output out of the exception's text.
    output = (error.stderr or error.output) if isinstance(error, subprocess.CalledProcessError) else None
    if output:
        parts.append(output.decode(errors="replace") if isinstance(output, bytes) else str(output))
    return _shorten("".join(_shorten(_mask(part), MESSAGE_CHARACTERS) for part in parts), TRACEBACK_CHARACTERS)


def _shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]}\n[...]\n{text[-(limit // 2) :]}"


def _mask(text: str) -> str:
    """Hides the passwords and Variables that Airflow hides in the task's log."""
    for since, module in (
        ((3, 1), "airflow.sdk._shared.secrets_masker"),
        ((3, 0), "airflow.sdk.execution_time.secrets_masker"),
        ((2, 1), "airflow.utils.log.secrets_masker"),
    ):
        if airflow_version() >= since:
            return str(importlib.import_module(module).redact(text))
    return text
