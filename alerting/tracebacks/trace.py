"""Turns a task's traceback into a `Trace`: its error with secrets masked, short enough for a chat message."""

import json
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from pydantic import BaseModel

from alerting.tracebacks.identity import fingerprint_of, is_only_an_exit, signature_of
from alerting.tracebacks.output import EXCERPT_LINES, GAP, excerpt_of, needs_next_lines
from exporter.masking import mask_secrets

HEADER = "Traceback (most recent call last):"
CAUSE = "The above exception was the direct cause of the following exception:"
CONTEXT = "During handling of the above exception, another exception occurred:"
LINE_LENGTH = 300
FINGERPRINTED_LENGTH = 4000
MESSAGE_LINES = 8
FIRST_LINES = 6
LAST_LINES = 12
# Dozens of Airflow's frames lead up to the task's own code. The frame that raised is kept, even if it is Airflow's.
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


class GoodRun(NamedTuple):
    """An earlier run of the same DAG that succeeded."""

    run_id: str
    execution_date: str


class Attempt(NamedTuple):
    """One try of a task instance."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    try_number: int
    execution_date: str
    region_id: str | None = None
    region_position: int = 0
    """With `region_id`, identifies one pass of a task that runs in a loop. Both come from `Task.region`."""
    last_good: GoodRun | None = None
    """The DAG's last successful run, if any. Its log shows which errors the task also prints when it succeeds."""

    @property
    def in_loop(self) -> bool:
        return self.region_id is not None and self.map_index < 0

    @property
    def keys(self) -> list[str]:
        """The cache keys under which this try's trace may be stored, best first. A callback may omit the number."""
        tries = (self.try_number, None)
        return [trace_key(self.dag_id, self.run_id, self.task_id, self.map_index, number) for number in tries]


class Trace(BaseModel):
    """The reason why one try of a task failed, with secrets masked."""

    headline: str
    """The exception's own line, or the reason that a failed program printed, or the signal that killed the task."""
    text: str
    """The traceback or output that is shown under the headline. Empty if there is only the headline."""
    from_log: bool = False
    full_fingerprint: str = ""
    """The fingerprint of the headline before it was shortened.

    Empty if it was not shortened. The shortened headline would not do, because the place of the cut depends on the
    values in the error.
    """

    @property
    def excerpt(self) -> list[str]:
        """Up to twelve lines of the traceback or output, chosen to include the line that states the error."""
        lines = self.text.splitlines() or [self.headline]
        # The headline may be clipped, lack its line's prefix, or join several lines.
        start = self.headline[:40]
        exact = [at for at, line in enumerate(lines) if line.strip() == self.headline]
        found = exact or [at for at, line in enumerate(lines) if start in line or self.headline.startswith(line)]
        if not found or found[0] < EXCERPT_LINES:
            return lines[:EXCERPT_LINES]
        return lines[: found[-1] + MESSAGE_LINES][-EXCERPT_LINES:]

    @property
    def complete(self) -> bool:
        """Whether the reason for the failure is final. If False, reading the task's log may give a better one.

        It is final if it came from the log, or if it has a traceback and says more than that another program failed.
        """
        return self.from_log or (bool(self.text) and not is_only_an_exit(self.headline))

    @property
    def fingerprint(self) -> str:
        """A hash that is equal for one task's errors that differ only in numbers, ids, paths or quoted values.

        Compare it only if `complete` is True. Otherwise the error may still be replaced by a better one from the log.
        """
        return self.full_fingerprint or fingerprint_of(self.headline)

    @property
    def signature(self) -> str | None:
        """The error without its ids and numbers, which is equal for DAGs that fail for the same cause.

        None unless the error names something that DAGs can share, such as a host or a table.
        """
        return signature_of(self.headline)


def make_trace(raw: str, secrets: Iterable[str], output: str = "", good_output: str = "") -> Trace:
    """Builds a masked, shortened `Trace` from `raw`, which is a traceback or a single line.

    `output` is what the task printed, and `good_output` what it printed when it last succeeded. They are searched for
    the reason if the exception only says that a program failed.
    """
    secrets = tuple(secrets)
    # Airflow's frames are removed before masking, which may change their paths.
    lines = _masked_lines(_AIRFLOW_FRAME.sub("", _with_group_flattened(raw)), secrets) or [""]
    position = _exception_position(lines)
    stack, message = _ends(lines[:position]), lines[position:]
    if is_only_an_exit(message[0]):
        return _with_reason(stack, message, _masked_lines(output, secrets), _masked_lines(good_output, secrets))
    headline = message[0].strip(" |")
    if len(message) > 1 and needs_next_lines(headline):
        headline += " " + (excerpt_of(message[1:]).reason or " ".join(line.strip() for line in message[1:3]))
    if len(message) > MESSAGE_LINES:
        message = [*message[: MESSAGE_LINES - 3], GAP, *message[-2:]]
    return _trace(headline, stack + message)


def trace_of_output(output: str, secrets: Iterable[str], good_output: str = "") -> Trace | None:
    """Builds a trace from the output of a program that is known to have failed. Returns None if it printed nothing."""
    secrets = tuple(secrets)
    found = excerpt_of(_masked_lines(output, secrets), _masked_lines(good_output, secrets))
    return _trace(found.reason or found.last_words, found.lines) if found.lines else None


def _with_reason(stack: list[str], message: list[str], output: list[str], good_output: list[str]) -> Trace:
    """Builds the trace of an exception that only says that a program failed, with the reason from its output.

    The exception's message is searched too: some operators add the end of the output to it, and KubernetesPodOperator
    adds the whole pod.
    """
    exit_line = message[0].strip()
    details, _, pod = "\n".join(message[1:]).partition(_POD_DUMP)
    reason, shown, _ = excerpt_of(output + details.splitlines(), good_output)
    if ended := _POD_REASON.search(pod):
        reason = f"The pod ended with {ended[1]}"
    own_stack = stack if _OWN_FRAME.search("\n".join(stack)) or not shown else []
    # Without a reason, use the exit line. The last line of output would give each run another fingerprint.
    return _trace(reason or exit_line, [*shown, *([GAP] if shown else []), *own_stack, exit_line])


def _trace(headline: str, lines: list[str]) -> Trace:
    return Trace(
        headline=_clipped(headline),
        text="\n".join(map(_clipped, lines)) if len(lines) > 1 else "",
        full_fingerprint=fingerprint_of(headline[:FINGERPRINTED_LENGTH]) if len(headline) > LINE_LENGTH else "",
    )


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
    """Returns the index of the line on which the last exception's message starts. The message can span many lines."""
    # Only Python's two chaining sentences start a new traceback. Any other traceback is quoted in a message.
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
