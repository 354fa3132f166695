"""A try of a task, and its traceback made fit for a chat."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from pydantic import BaseModel

from exporter.masking import mask_secrets

HEADER = "Traceback (most recent call last):"
GAP = "[…]"
LINE_LENGTH = 300
MESSAGE_LINES = 8
FIRST_LINES = 6
LAST_LINES = 12
# Dozens of these lead up to the task's own code. One that is last in its stack stays.
_AIRFLOW_FRAME = re.compile(r'^  File ".*-packages/airflow/.*\n(?:    .*\n)*+(?=  File )', re.MULTILINE)


def trace_key(dag_id: str, run_id: str, task_id: str, map_index: int, try_number: int | None) -> str:
    return json.dumps([dag_id, run_id, task_id, map_index, try_number])


class Attempt(NamedTuple):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    try_number: int
    execution_date: str

    @property
    def keys(self) -> list[str]:
        """Best first. A callback may not know the try, or count it one too high as Airflow before 2.10 does."""
        tries = (self.try_number, self.try_number + 1, None)
        return [trace_key(self.dag_id, self.run_id, self.task_id, self.map_index, number) for number in tries]


class Trace(BaseModel):
    """Masked and short."""

    headline: str
    """The exception's own line; or, of a task that was killed, what its log says about that."""
    text: str
    """Empty if there is no traceback."""


def make_trace(raw: str, secrets: Iterable[str]) -> Trace:
    # Masked before it is cut, since half a secret matches no pattern.
    masked = mask_secrets(raw, secrets).encode(errors="replace").decode()
    clipped = "\n".join(_clipped(line) for line in masked.splitlines() if line.strip(" \t^~"))
    lines = _AIRFLOW_FRAME.sub("", clipped).split("\n")
    if not any(HEADER in line for line in lines):
        return Trace(headline=lines[0].strip(), text="\n".join(_ends(lines)) if len(lines) > 1 else "")
    position = _exception_position(lines)
    message = lines[position:]
    if len(message) > MESSAGE_LINES:
        message = [*message[: MESSAGE_LINES - 3], GAP, *message[-2:]]
    return Trace(headline=message[0].strip(" |"), text="\n".join(_ends(lines[:position]) + message))


def _exception_position(lines: list[str]) -> int:
    """Not simply the last line: an exception's message can run on for pages."""
    header = max(position for position, line in enumerate(lines) if HEADER in line)
    # The lines of an exception group start with bars.
    depth = [len(line) - len(line.lstrip(" |+")) for line in lines]
    return next((at for at in range(header + 1, len(lines)) if depth[at] <= depth[header]), len(lines) - 1)


def _ends(lines: list[str]) -> list[str]:
    if len(lines) <= FIRST_LINES + LAST_LINES + 1:
        return lines
    return [*lines[:FIRST_LINES], GAP, *lines[-LAST_LINES:]]


def _clipped(line: str) -> str:
    return line if len(line) <= LINE_LENGTH else line[:LINE_LENGTH] + GAP
