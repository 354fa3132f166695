"""Picks the reason out of what a failed program printed."""

import re
from typing import NamedTuple

from alerting.tracebacks.identity import is_only_an_exit

LINES_BEFORE = 3
LINES_AFTER = 3
LINES_WITHOUT_REASON = 6
# Programs log further errors while they go down, but one further back than this was survived.
LINES_OF_SHUTDOWN = 30

# A pod's container, and the clocks of dbt, Spark and most loggers.
_PREFIX = re.compile(
    r"^(?:\[base\] (?:logs: )?)?(?:\[?(?:\d{2,4}[/-]\d\d[/-]\d\d[ T])?\d\d:\d\d:\d\d[\d.,:+Z]{0,16}\]?(?: {1,2}|$))?"
)
_NOISE = re.compile(r"\s*+(?:at [\w.$/<>]++\(|\.\.\. \d+ more|[~^]*+$|\S*/\.(?:bashrc|bash_profile|profile): line )")
_DBT_ERROR = re.compile(r"\s*+(?:Database|Compilation|Runtime|Parsing|Dependency) Error(?: in .*)?$")
_DBT_TEST = re.compile(r"\s*+Failure in test ")
_EXCEPTION = re.compile(
    r"""\s*+(?:Caused by: |: |Exception in thread "[^"]*+" )?"""
    r"((?:[\w.$]*(?:Error|Exception)|[\w.]+\.errors\.\w+): .*|[\w.$]+(?:Error|Exception)$)"
)
_ERROR = re.compile(
    r"\b(?:ERROR|FATAL|CRITICAL)\b(?!=)|(?i:\b(?:error|fatal|panic):|no such file|permission denied|access denied"
    r"|command not found|: not found|connection refused|no space left|out of memory|segmentation fault)|^curl: \("
)
_WARNING = re.compile(r"\bWARN(?:ING)?\b")


class Excerpt(NamedTuple):
    reason: str | None
    lines: list[str]


def excerpt_of(output: list[str]) -> Excerpt:
    """The lines must be masked and clipped. If none names an error, the excerpt is their end."""
    lines = [line for line in (_PREFIX.sub("", line) for line in output) if not _NOISE.match(line)]
    if not (found := _from_dbt(lines) or _last_error(lines)):
        return Excerpt(None, lines[-LINES_WITHOUT_REASON:])
    position, reason = found
    return Excerpt(reason.strip(), lines[max(0, position - LINES_BEFORE) : position + LINES_AFTER + 1])


def _from_dbt(lines: list[str]) -> tuple[int, str] | None:
    """The first, since later models can fail because of it. Headings name the model, and the next line the error."""
    for position, line in enumerate(lines):
        if _DBT_TEST.match(line):
            return position, line
        if position and _DBT_ERROR.match(lines[position - 1]) and not _DBT_ERROR.match(line):
            return position, line
    return None


def _last_error(lines: list[str]) -> tuple[int, str] | None:
    telling = [(at, line) for at, line in enumerate(lines) if not is_only_an_exit(line) and not _WARNING.search(line)]
    exceptions = [(at, match[1]) for at, line in telling if (match := _EXCEPTION.match(line))]
    errors = [(at, line) for at, line in telling if at >= len(lines) - LINES_OF_SHUTDOWN and _ERROR.search(line)]
    if exceptions and (not errors or errors[-1][0] - exceptions[-1][0] <= LINES_OF_SHUTDOWN):
        return exceptions[-1]
    return errors[-1] if errors else None
