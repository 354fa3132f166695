"""Measures how often `explain-log` finds why a job failed, on labelled logs: `python -m benchmarks.reasons FOLDER`.

FOLDER holds `*.jsonl.gz`, with one log on each line: its `id`, its `lines`, `why` (ranges of line numbers from 0, both
ends included) and perhaps the `passing_lines` of the last good run. A third of the projects are held out: do not look
at their logs when you change the rules, and pass `--tuning-only` until you are done.
"""

import argparse
import gzip
import hashlib
import json
import time
from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel

from alerting.tracebacks.log_text import explain_log
from alerting.tracebacks.logs import TAIL_BYTES
from alerting.tracebacks.output import EXCERPT_LINES

SHORTEST_LINE = 9


class Log(BaseModel):
    id: str
    lines: list[str]
    why: list[tuple[int, int]]
    passing_lines: list[str] = []

    @property
    def project(self) -> str:
        """The log's project, from an id of the form LANGUAGE/PROJECT/… or PROJECT_NUMBER."""
        return self.id.split("/")[1] if "/" in self.id else self.id.rpartition("_")[0]

    @property
    def held_out(self) -> bool:
        return hashlib.sha256(self.project.encode()).digest()[0] % 3 == 0

    def is_labelled(self, line: str) -> bool:
        labelled = (each for first, last in self.why for each in self.lines[first : last + 1])
        return len(line.strip()) >= SHORTEST_LINE and any(line.strip() in each for each in labelled)


def answers(log: Log) -> dict[str, tuple[str, list[str]]]:
    """Returns the one-line reason and the excerpt that each method finds in the log, by the method's name."""
    end = [line for line in log.lines if line.strip()][-EXCERPT_LINES:]
    found = {"the log's end": (end[-1], end), "explain-log": _explained(log.lines, [])}
    if log.passing_lines:
        found["explain-log --good"] = _explained(log.lines, log.passing_lines)
    return found


def _explained(lines: list[str], good_lines: list[str]) -> tuple[str, list[str]]:
    trace = explain_log("\n".join(lines)[-TAIL_BYTES:], "\n".join(good_lines)[-TAIL_BYTES:])
    return (trace.headline, trace.excerpt) if trace else ("", [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tuning-only", action="store_true", help="leave the held-out projects out")
    options = parser.parse_args()
    if not (files := sorted(options.folder.glob("*.jsonl.gz"))):
        parser.error(f"there is no *.jsonl.gz in {options.folder}")
    for file in files:
        with gzip.open(file, "rt", encoding="utf-8") as text:
            logs = [Log(**json.loads(line)) for line in text]
        for held_out in (False,) if options.tuning_only else (False, True):
            part = [log for log in logs if log.held_out == held_out]
            projects = len({log.project for log in part})
            print(f"{file.name}, {'held out' if held_out else 'tuning'}: {len(part)} logs of {projects} projects")
            _print_scores(part)


def _print_scores(logs: list[Log]) -> None:
    hits: dict[str, list[tuple[bool, bool]]] = defaultdict(list)
    start = time.process_time()
    for log in logs:
        for method, (line, excerpt) in answers(log).items():
            hits[method].append((log.is_labelled(line), any(map(log.is_labelled, excerpt))))
    for method, results in hits.items():
        lines, excerpts = (f"{sum(column)} ({sum(column) / len(column):.0%})" for column in zip(*results, strict=True))
        print(f"  {method:20} line {lines}, excerpt {excerpts}")
    print(f"  {time.process_time() - start:.1f} s of CPU")


if __name__ == "__main__":
    main()
