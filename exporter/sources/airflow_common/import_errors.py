"""Extracts from an import error's traceback the line that says why the DAG file cannot be imported."""

import re

LONGEST = 500
_GROUP_MARGIN = re.compile(r"^ +\| ?", re.MULTILINE)
_FRAME = re.compile(r' +File ".*", line \d+')


def exception_line(trace: str) -> str:
    """Returns the first line of the traceback's last exception. Later lines are usually advice, SQL or a link.

    Airflow 1.10 stores only the message, without frames.
    """
    lines = _GROUP_MARGIN.sub("", trace).splitlines()
    last_frame = max((number for number, line in enumerate(lines) if _FRAME.match(line)), default=None)
    if last_frame is not None:
        start = next((number for number in range(last_frame, len(lines)) if lines[number][:1].strip()), last_frame)
        lines = lines[start:]
    first, *rest = [line.strip() for line in lines if line.strip()] or [""]
    return (f"{first} {rest[0]}" if rest and first.endswith(":") else first)[:LONGEST]


def last_frame(trace: str) -> str:
    frames = _FRAME.findall(_GROUP_MARGIN.sub("", trace))
    return frames[-1].strip() if frames else ""
