"""Tells how a night came to break the rule."""

import re
from datetime import UTC, datetime

from tests.simulation.judge.claims import dags_in

LINES = 18
_ROUTINE = re.compile(
    r"edit |triggered runs|tracebacks: in time|further tasks|changes of error|flapping|"
    r"unrelated|outages of|storms|post .*: (Held up|Now known)"
)


def story_of(result, violation, lines=LINES):
    """The last things that happened to the violation's DAGs, or to the service, and what was posted about them."""
    told = []
    for time, line in result.story:
        named = dags_in(line) | {f"dag{number}" for number in re.findall(r"\b(?:extract|load|audit)(\d\d)", line)}
        relevant = named & violation.subjects or not named
        is_the_culprit = any(f" {message_id} " in line for message_id in re.findall(r"\bm\d+", violation.text))
        if time <= violation.time and (is_the_culprit or (relevant and not _ROUTINE.match(line))):
            told.append(f"  {_clock(time)}  {_shortened(line)}")
    return "\n".join(
        [
            f"Seed {result.seed}, {_clock(violation.time)}: {violation.kind}: {violation.text}",
            *told[-lines:],
            f"  To play it again: python -m tests.simulation {result.seed}",
        ]
    )


def _clock(time):
    return f"{datetime.fromtimestamp(time, UTC):%H:%M:%S}"


def _shortened(line):
    line = re.sub(r"\d{4}-\d\d-(\d\dT\d\d:\d\d)(?::\d\d[.\d]*\+00:00)?", r"\1", " | ".join(line.splitlines()))
    return line if len(line) <= 170 else line[:170] + "…"
