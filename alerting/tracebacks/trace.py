"""A try of a task, and its traceback made fit for a chat."""

import json
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from pydantic import BaseModel

from alerting.tracebacks.identity import fingerprint_of, is_only_an_exit, signature_of
from alerting.tracebacks.output import excerpt_of
from exporter.masking import mask_secrets

HEADER = "Traceback (most recent call last):"
CAUSE = "The above exception was the direct cause of the following exception:"
CONTEXT = "During handling of the above exception, another exception occurred:"
GAP = "[…]"
LINE_LENGTH = 300
FINGERPRINTED = 4000
MESSAGE_LINES = 8
FIRST_LINES = 6
LAST_LINES = 12
# Dozens of these lead up to the task's own code. One that is last in its stack stays.
_AIRFLOW_FRAME = re.compile(r'^  File "(?=.*-packages/airflow/).*+\n(?:    .*\n)*+(?=  File )', re.MULTILINE)
_OWN_FRAME = re.compile(r'^  File "(?!.*-packages/)', re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[0-9;]*+[A-Za-z]")
_POD_DUMP = "remote_pod: "
_POD_REASON = re.compile(
    r"'reason': '(OOMKilled|Evicted|DeadlineExceeded|ErrImagePull|ImagePullBackOff|\w*ConfigError)'"
)
_END_OF_GROUP = re.compile(r" +\+-{10,}")
_INNER_EXCEPTION = re.compile(r" {4,}\| ([\w.]+(?:: .*)?)")


def trace_key(dag_id: str, run_id: str, task_id: str, map_index: int, try_number: int | None) -> str:
    return json.dumps([dag_id, run_id, task_id, map_index, try_number])


class Attempt(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    try_number: int
    execution_date: str
    region_id: str | None = None
    region_position: int = 0
    """With the id, `Task.region`. It tells apart the passes of a loop."""

    @property
    def in_loop(self) -> bool:
        return self.region_id is not None and self.map_index < 0

    @property
    def keys(self) -> list[str]:
        """Best first. A callback may not know the try, or count it one too high as Airflow before 2.10 does."""
        tries = (self.try_number, self.try_number + 1, None)
        return [trace_key(self.dag_id, self.run_id, self.task_id, self.map_index, number) for number in tries]


class Trace(BaseModel):
    """Masked and short."""

    headline: str
    """The exception's own line, or the reason that a failed program printed, or the signal that killed the task."""
    text: str
    """Empty if there is nothing but the headline."""
    from_log: bool = False
    full_fingerprint: str = ""
    """Set if the headline is only a part of the error. Where a line is cut depends on the length of its values."""

    @property
    def complete(self) -> bool:
        """False while the task's log may know better."""
        return self.from_log or (bool(self.text) and not is_only_an_exit(self.headline))

    @property
    def fingerprint(self) -> str:
        """Equal for one task's errors that differ only in numbers, ids, paths or quoted values.

        Compare only traces that are `complete`: the task's log can still replace the headline of any other.
        """
        return self.full_fingerprint or fingerprint_of(self.headline)

    @property
    def signature(self) -> str | None:
        """Equal for errors of two DAGs that have one cause. None unless the error names a host, a table or the like."""
        return signature_of(self.headline)


def make_trace(raw: str, secrets: Iterable[str], output: str = "") -> Trace:
    """`output` is what the task printed. It is shown if the exception only says that a program failed."""
    secrets = tuple(secrets)
    # Frames go before masking, which may change their paths.
    whole = _masked_lines(_AIRFLOW_FRAME.sub("", _with_group_flattened(raw)), secrets) or [""]
    lines = [_clipped(line) for line in whole]
    position = _exception_position(lines)
    stack, message = _ends(lines[:position]), lines[position:]
    if is_only_an_exit(message[0]):
        return _with_reason(stack, message, [_clipped(line) for line in _masked_lines(output, secrets)])
    if len(message) > MESSAGE_LINES:
        message = [*message[: MESSAGE_LINES - 3], GAP, *message[-2:]]
    return Trace(
        headline=message[0].strip(" |"),
        text="\n".join(stack + message) if len(lines) > 1 else "",
        full_fingerprint=fingerprint_of(whole[position][:FINGERPRINTED]) if whole[position] != message[0] else "",
    )


def _with_reason(stack: list[str], message: list[str], output: list[str]) -> Trace:
    """Some operators put the end of the output in their message. A pod's adds the whole pod."""
    exit_line = message[0].strip()
    details, _, pod = "\n".join(message[1:]).partition(_POD_DUMP)
    reason, shown = excerpt_of(output + details.splitlines())
    if ended := _POD_REASON.search(pod):
        reason = f"The pod ended with {ended[1]}"
    own_stack = stack if _OWN_FRAME.search("\n".join(stack)) or not shown else []
    lines = [*shown, *([GAP] if shown else []), *own_stack, exit_line]
    return Trace(headline=reason or exit_line, text="\n".join(lines) if len(lines) > 1 else "")


def _masked_lines(raw: str, secrets: Collection[str]) -> list[str]:
    # Masked before it is cut, since half a secret matches no pattern.
    masked = mask_secrets(_COLOUR.sub("", raw), secrets)
    return [line for line in masked.splitlines() if line.strip(" \t^~")]


def _with_group_flattened(raw: str) -> str:
    """Turns an exception group into a plain traceback, whose message lists the inner exceptions."""
    lines = raw.rstrip().split("\n")
    if not _END_OF_GROUP.fullmatch(lines[-1]):
        return raw
    flat = []
    for line in lines:
        if line.lstrip().startswith("+ Exception Group"):
            flat.append(HEADER)
        elif inner := _INNER_EXCEPTION.fullmatch(line):
            flat.append(f"- {inner[1]}")
        elif not re.match(r" {4,}\| | +\+-", line):
            flat.append(line.removeprefix("  | "))
    return "\n".join(flat)


def _exception_position(lines: list[str]) -> int:
    """Not simply the last line: an exception's message can run on for pages."""
    # A traceback that follows no such sentence is quoted in a message.
    starts = [at + 1 for at, line in enumerate(lines[:-1]) if line in (CAUSE, CONTEXT)]
    start = starts[-1] if starts else 0
    if HEADER not in lines[start]:
        return start
    return next((at for at in range(start + 1, len(lines)) if lines[at][0] != " " and lines[at] != "[...]"), start)


def _ends(lines: list[str]) -> list[str]:
    if len(lines) <= FIRST_LINES + LAST_LINES + 1:
        return lines
    return [*lines[:FIRST_LINES], GAP, *lines[-LAST_LINES:]]


def _clipped(line: str) -> str:
    return line if len(line) <= LINE_LENGTH else line[:LINE_LENGTH] + GAP
