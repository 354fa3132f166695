"""Finds why a task failed in its log."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pydantic import BaseModel, ValidationError

from alerting.tracebacks.identity import is_only_an_exit
from alerting.tracebacks.trace import CAUSE, CONTEXT, HEADER, Trace, make_trace, trace_of_output

_RECORD_START = re.compile(r"^(?=\[\d{4}-\d\d-\d\d)", re.MULTILINE)
_RECORD = re.compile(r"(.{0,200}?) (DEBUG|INFO|WARNING|ERROR|CRITICAL) - ((?s:.*))")
_FAILED = "Task failed with exception"
_KILLED = re.compile(r"Task exited with return code (?:-\d+|Negsignal\.\w+)")
# Airflow 2 and 3 log these when the try was ended from outside: marked by a person, cleared, or given up as lost.
_STOPPED = re.compile(
    r"State of this instance has been externally set to \w+|Server indicated the task shouldn't be running anymore"
)
_SYSTEM_EXIT = re.compile(r"Task failed due to SystemExit\((.*)\)")
_RUNNER_FILE = re.compile(r"\{(?:taskinstance|\w*task_runner|task_command|local_task_job\w*|dagbag)\.py:")
_RUNNER_LOGGER = re.compile(r"$|task$|supervisor|airflow\.(?:dag_processing|models\.dagbag)")
_OPERATOR_REMARK = re.compile(
    r"::(?:end)?group::|Command exited with return code|Running <TaskInstance"
    r"|(?:Skipping d|D)eleting pod|Pod .* has phase"
)


class LoggedError(NamedTuple):
    error: str
    """The error that ended the task: a traceback, or a single line."""
    output: str = ""
    """What the task printed before the error."""
    certain: bool = True
    """False if the log does not say which error ended the task. `error` is then the last error in the log."""

    def trace(self, secrets: Iterable[str], good_log: Callable[[], str] = str) -> Trace:
        """Returns this error as a `Trace`, masked and shortened.

        `good_log` fetches the log of the task's last success, for comparison. It is called only if the error says no
        more than that a program failed.
        """
        good_output = output_in_log(good_log()) if self.output and self._is_only_an_exit() else ""
        trace = make_trace(self.error, secrets, self.output, good_output)
        return trace.model_copy(update={"from_log": self.certain})

    def _is_only_an_exit(self) -> bool:
        return any(map(is_only_an_exit, self.error.splitlines()))


class _Record(NamedTuple):
    """An entry of an Airflow 1 or 2 log."""

    origin: str
    level: str
    message: str


class _Frame(BaseModel):
    filename: str
    lineno: int | None = None
    name: str


class _Raised(BaseModel):
    exc_type: str
    exc_value: str = ""
    is_cause: bool = False
    frames: list[_Frame] = []
    exceptions: list[list["_Raised"]] = []
    """For an exception group: the chain of exceptions of each member."""


class _Event(BaseModel):
    """A line of an Airflow 3 log."""

    event: str = ""
    level: str = ""
    logger: str = ""
    signal_name: str | None = None
    exit_code: object = None
    trigger_dag_id: object = None
    error_detail: list[_Raised] = []
    """The chain of exceptions that the line reports, the outermost first."""


def explain_log(log: str, good_log: str = "") -> Trace | None:
    """Returns why a task or program failed, from the task's log or the program's plain output.

    Returns None for an empty text, or a task log that shows no failure. Other plain output is assumed to be that of a
    failure, so it always gives a reason. `good_log` is the log of a successful run, for comparison.
    """
    if failure := failure_in_log(log):
        return failure.trace((), lambda: good_log)
    if _is_task_log(log):
        return None
    return trace_of_output(log, (), output_in_log(good_log))


def failure_in_log(log: str) -> LoggedError | None:
    return _in_json_lines(log) or _in_text(log)


def output_in_log(log: str) -> str:
    """Returns what the task printed, without Airflow's own log lines.

    Text that is not an Airflow task log is returned unchanged.
    """
    return _printed_in_events(_events(log)) or _printed_in_records(_records(log)) if _is_task_log(log) else log


def _is_task_log(log: str) -> bool:
    return any(_RUNNER_FILE.search(record.origin) for record in _records(log)) or any(
        event.logger in ("task", "supervisor") for event in _events(log)
    )


def _records(log: str) -> list[_Record]:
    texts = _RECORD_START.split(log.replace("\r\n", "\n"))
    return [_Record(*match.groups()) for text in texts if (match := _RECORD.match(text))]


def _events(log: str) -> list[_Event]:
    return [event for line in log.split("\n") if line.startswith("{") and (event := _event(line))]


def _printed_in_records(records: list[_Record]) -> str:
    return _output(record.message for record in records if not _RUNNER_FILE.search(record.origin))


def _printed_in_events(events: list[_Event]) -> str:
    return _output(event.event for event in events if not _RUNNER_LOGGER.match(event.logger))


def _in_text(log: str) -> LoggedError | None:
    records = _records(log)
    # Tasks also log errors that they survive, and Airflow logs the fatal one again from further out.
    fatal: list[tuple[int, str]] = []
    others: list[tuple[int, str]] = []
    for position, (origin, level, message) in enumerate(records):
        # If the task was stopped from outside, the signal and the exception that follow are only effects of that.
        if not fatal and (stopped := _STOPPED.match(message)):
            return LoggedError(stopped[0])
        if level != "ERROR":
            continue
        if exited := _SYSTEM_EXIT.match(message):
            fatal.append((position, f"SystemExit: {exited[1]}"))
        elif traceback := _traceback_in(message):
            # Airflow 1.10 does not mark the fatal traceback, but it is the first that the runner logs.
            is_first_of_runner = "{taskinstance.py:" in origin and not fatal and "callback" not in message[:100]
            is_fatal = message.startswith(_FAILED) or is_first_of_runner
            (fatal if is_fatal else others).append((position, traceback))
    if not fatal and (killed := _KILLED.search(log)):
        return LoggedError(killed[0])
    if not (fatal or others):
        return None
    position, error = (fatal or others)[-1]
    return LoggedError(error, _printed_in_records(records[:position]), certain=bool(fatal))


def _traceback_in(message: str) -> str | None:
    start = re.search(rf"(?:  \+ Exception Group )?{re.escape(HEADER)}", message)
    return message[start.start() :].rstrip() if start else None


def _in_json_lines(log: str) -> LoggedError | None:
    events = _events(log)
    errors = [(at, event) for at, event in enumerate(events) if event.level in ("error", "critical")]

    def output_before(position: int) -> str:
        return _printed_in_events(events[:position])

    if stopped := _STOPPED.match(_first_failure_or_stop(event for _, event in errors)):
        return LoggedError(stopped[0])
    for position, event in reversed(errors):
        if event.event == _FAILED and event.error_detail:
            return LoggedError(_as_python_prints(event.error_detail), output_before(position))
        if event.event == "Task exited":
            return LoggedError(f"SystemExit: {event.exit_code}", output_before(position))
        if event.event.startswith(("DagRun finished with failed state", "Dag Run already exists")):
            # The runner itself waits for a triggered DAG, and raises nothing.
            names = [each.trigger_dag_id for each in events[:position] if each.trigger_dag_id]
            return LoggedError(f"Triggered DAG {names[-1]}: {event.event}" if names else event.event)
    if signals := [event.signal_name for event in events if event.signal_name]:
        return LoggedError(f"Process terminated by signal {signals[-1]}")
    for position, event in reversed(errors):
        if event.error_detail:
            return LoggedError(_as_python_prints(event.error_detail), output_before(position), certain=False)
    return None


def _first_failure_or_stop(errors: Iterable[_Event]) -> str:
    """Returns the first message which says that the task failed or was stopped from outside. Empty if none does."""
    return next((error.event for error in errors if error.event == _FAILED or _STOPPED.match(error.event)), "")


def _output(messages: Iterable[str]) -> str:
    lines = [message.rstrip() for message in messages if not _OPERATOR_REMARK.match(message)]
    # BashOperator logs "Output:" between its own remarks and the command's output.
    return "\n".join(lines[lines.index("Output:") + 1 :] if "Output:" in lines else lines)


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
        lines += [f"{raised.exc_type}: {raised.exc_value}", *_members(raised), CAUSE if raised.is_cause else CONTEXT]
    return "\n".join(lines[:-1])


def _members(group: _Raised) -> Iterator[str]:
    for chain in group.exceptions:
        for member in chain[:1]:
            yield f"- {member.exc_type}: {member.exc_value}"
            yield from _members(member)
