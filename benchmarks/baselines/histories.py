"""Real run histories, read from a CSV file with the columns job, start, seconds and state."""

import csv
from collections import defaultdict
from datetime import UTC, datetime
from gzip import open as open_gzip
from math import isfinite
from pathlib import Path

from exporter.model.facts import FINISHED_RUN_STATES, Run, RunKind

COLUMNS = ("job", "start", "seconds", "state")


class HistoryError(ValueError):
    pass


def read_histories(path: Path) -> dict[str, list[Run]]:
    """Reads the CSV file, and returns each job's runs. An optional `origin` column separates jobs of the same name."""
    jobs: dict[str, list[Run]] = defaultdict(list)
    opener = open_gzip if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
            rows = csv.reader(file)
            header = [name.strip().lower() for name in next(filter(any, rows), [])]
            if missing := [name for name in COLUMNS if name not in header]:
                raise HistoryError(f"{path} has no column {', '.join(missing)}; its columns must be split by commas")
            for cells in rows:
                if any(cells := [cell.strip() for cell in cells]):
                    try:
                        run = _run(rows.line_num, header, cells)
                    except ValueError as error:
                        raise HistoryError(f"{path}, line {rows.line_num}: {error}") from error
                    jobs[run.dag_id].append(run)
    except (OSError, EOFError, UnicodeError, csv.Error) as error:
        raise HistoryError(f"cannot read {path} as CSV in UTF-8: {error}") from error
    return jobs


def _run(number: int, header: list[str], cells: list[str]) -> Run:
    if len(cells) != len(header):
        raise ValueError(f"it has {len(cells)} cells, not {len(header)}")
    row = dict(zip(header, cells, strict=True))
    moment, seconds, state = datetime.fromisoformat(row["start"]), float(row["seconds"]), row["state"].lower()
    if not isfinite(seconds) or seconds < 0:
        raise ValueError(f"{row['seconds']} is no duration")
    if state not in FINISHED_RUN_STATES:
        raise ValueError(f"the state is {state!r}, not success or failed")
    start = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    job = "/".join(filter(None, [row.get("origin"), row["job"]]))
    return Run(number, job, f"run_{number}", RunKind.SCHEDULED, state, start, start, start, start + seconds, 0)
