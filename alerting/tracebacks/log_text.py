"""Finds why a task failed in its log."""

import re

from pydantic import BaseModel, ValidationError

from alerting.tracebacks.trace import HEADER

_RECORD_START = re.compile(r"^(?=\[\d{4}-\d\d-\d\d)", re.MULTILINE)
_FAILED = "Task failed with exception"
_KILLED = re.compile(r"Task exited with return code (?:-\d+|Negsignal\.\w+)")
_CAUSE = "The above exception was the direct cause of the following exception:"
_CONTEXT = "During handling of the above exception, another exception occurred:"


class _Frame(BaseModel):
    filename: str
    lineno: int | None = None
    name: str


class _Raised(BaseModel):
    exc_type: str
    exc_value: str = ""
    is_cause: bool = False
    frames: list[_Frame] = []


class _Event(BaseModel):
    """A line of an Airflow 3 log."""

    event: str = ""
    level: str = ""
    signal_name: str | None = None
    error_detail: list[_Raised] = []
    """The outermost exception first."""


def failure_in_log(log: str) -> str | None:
    """A traceback; or one line, if the task was killed."""
    return _in_json_lines(log) or _in_text(log.replace("\r\n", "\n"))


def _in_text(log: str) -> str | None:
    records = [(record.partition("\n")[0], record) for record in _RECORD_START.split(log)]
    errors = [(first, record) for first, record in records if " ERROR - " in first and HEADER in record]
    # Tasks also log errors that they survive, and Airflow logs the fatal one again from further out.
    fatal = [record for first, record in errors if _FAILED in first]
    if not fatal and (killed := _KILLED.search(log)):
        return killed[0]
    if not errors:
        return None
    record = fatal[-1] if fatal else errors[-1][1]
    return record[record.index(HEADER) :].strip()


def _in_json_lines(log: str) -> str | None:
    events = [event for line in log.split("\n") if line.startswith("{") and (event := _event(line))]
    errors = [event for event in events if event.error_detail and event.level in ("error", "critical")]
    fatal = [event for event in errors if event.event == _FAILED]
    if not fatal and (signals := [event.signal_name for event in events if event.signal_name]):
        return f"Process terminated by signal {signals[-1]}"
    return _as_python_prints((fatal or errors)[-1].error_detail) if errors else None


def _event(line: str) -> _Event | None:
    try:
        return _Event.model_validate_json(line)
    except ValidationError:
        return None


def _as_python_prints(chain: list[_Raised]) -> str:
    lines = []
    for raised in reversed(chain):
        lines.append(HEADER)
        lines += [f'  File "{frame.filename}", line {frame.lineno}, in {frame.name}' for frame in raised.frames]
        lines += [f"{raised.exc_type}: {raised.exc_value}", _CAUSE if raised.is_cause else _CONTEXT]
    return "\n".join(lines[:-1])
