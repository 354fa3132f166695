"""Reads a rota in CSV format, as spreadsheets save it, with a row for each shift."""

import csv
import io
import re
from datetime import date, datetime, time, timedelta
from itertools import islice, pairwise

from alerting.rota.document import DateOrTime, Shift
from exporter.errors import ConfigError
from exporter.settings import Section, validate
from exporter.yaml_text import MAX_BYTES

# The headings that each column may have. If a sheet has several of them, the first listed wins.
_HEADINGS = {
    "from": ("from", "start", "start date", "starts", "begin", "week of", "week starting", "date", "day", "week"),
    "to": ("to", "end", "end date", "ends", "until", "week ending"),
    "from time": ("start time", "from time"),
    "to time": ("end time", "to time"),
    "who": ("who", "on call", "oncall", "on duty", "primary", "name", "person", "engineer", "user", "email", "e mail"),
    "handle": ("handle", "chat handle"),
}
_TITLE_ROWS = 20
_YEAR_LAST = re.compile(r"\b(\d\d?)[/.-](\d\d?)[/.-](\d{4})\b")
_Cells = dict[str, str]


class _Row(Section):
    start: DateOrTime
    end: DateOrTime | None = None


def has_headings(text: str) -> bool:
    return _find_headings(text) is not None


def read_spreadsheet(text: str, origin: str) -> tuple[list[Shift], dict[str, str]]:
    """Returns the spreadsheet's shifts, and the chat handle that it gives for each name."""
    if len(text) > MAX_BYTES:
        raise ConfigError(f"{origin} is larger than 1 MB")
    table = _cells_by_line(text, origin)
    dates = _with_year_first(table)
    rows = {line: validate(_Row, dates[line], f"{origin}, line {line}") for line in table}
    if _midnight_means_no_time(list(rows.values())):
        rows = {line: _Row(start=_day(row.start), end=row.end and _day(row.end)) for line, row in rows.items()}

    shifts, handles = [], dict[str, str]()
    in_order = sorted(rows, key=lambda line: str(rows[line].start))
    for line, following in pairwise([*in_order, 0]):
        who, (start, end) = table[line]["who"], (rows[line].start, rows[line].end)
        if end is None and following and not table[following]["who"]:
            # A date with nobody beside it is a gap.
            gap = rows[following].start
            end = gap if isinstance(gap, datetime) else gap - timedelta(days=1)
        if who:
            shifts.append(validate(Shift, {"from": start, "to": end, "who": who}, f"{origin}, line {line}"))
            if (handle := table[line]["handle"]) and handles.setdefault(shifts[-1].who, handle) != handle:
                raise ConfigError(f"{origin}, line {line}: {who} has another handle in another row")
    return shifts, handles


def _find_headings(text: str) -> tuple[str, int, dict[str, int]] | None:
    """Finds the row of column headings, or returns None if there is none.

    Returns the delimiter, the number of rows before the data, and the index of each column.
    """
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text[:20_000], newline=None), delimiter=delimiter, skipinitialspace=True)
        for number, row in enumerate(islice(reader, _TITLE_ROWS), 1):
            names = [re.sub(r"[\s_-]+", " ", cell).strip().casefold() for cell in row]
            columns = {
                column: names.index(name)
                for column, headings in _HEADINGS.items()
                for name in reversed(headings)
                if name in names
            }
            if "who" in columns and columns.keys() & {"from", "from time"}:
                return delimiter, number, columns
    return None


def _cells_by_line(text: str, origin: str) -> dict[int, _Cells]:
    if (found := _find_headings(text)) is None:
        raise ConfigError(f"{origin} has no row of headings such as from, to, who")
    delimiter, skipped, columns = found
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    table = {}
    try:
        *_, headings = islice(reader, skipped)
        for row in reader:
            cells = dict.fromkeys(_HEADINGS, "") | {
                key: row[at].strip() for key, at in columns.items() if at < len(row)
            }
            if any(cell.strip() for cell in row[len(headings) :]) or "\n" in "".join(cells.values()):
                raise csv.Error(f"a cell runs into the next; look for a stray quote or {delimiter!r}")
            if any(cells.values()) and row != headings:
                table[reader.line_num] = cells
    except csv.Error as error:
        raise ConfigError(f"{origin}, line {reader.line_num}: {error}") from None
    return table


def _with_year_first(table: dict[int, _Cells]) -> dict[int, dict[str, str | None]]:
    """Returns each row's start and end, with the year moved first where the order of day and month is clear.

    One date such as 28/12/2026 settles what 01/02/2027 means. Without such a date, the text is left as it is.
    """
    dates = [match for cells in table.values() for match in _YEAR_LAST.finditer(" ".join(cells.values()))]
    day_first, month_first = (any(int(match[part]) > 12 for match in dates) for part in (1, 2))

    def joined(day: str, clock: str) -> str | None:
        text = f"{day} {clock}".strip()
        if day_first != month_first:
            text = _YEAR_LAST.sub(r"\3-\2-\1" if day_first else r"\3-\1-\2", text)
        return text or None

    def end(cells: _Cells) -> str | None:
        # With only a time, it ends on the day on which it starts.
        same_day = cells["from"] if len(cells["to time"]) in range(1, len("12:00:00 PM") + 1) else ""
        return joined(cells["to"] or same_day, cells["to time"])

    return {line: {"start": joined(row["from"], row["from time"]), "end": end(row)} for line, row in table.items()}


def _midnight_means_no_time(rows: list[_Row]) -> bool:
    """Whether the rows hold plain dates that the spreadsheet saved as midnights.

    The sign is that every time is midnight, and that shifts have no end or end on the day before the next starts.
    """
    starts, ends = {row.start for row in rows}, {row.end for row in rows if row.end}
    if not all(isinstance(each, datetime) and each.timetz() == time(0) for each in starts | ends):
        return False
    return not ends or (not ends & starts and any(end + timedelta(days=1) in starts for end in ends))


def _day(moment: date) -> date:
    return moment.date() if isinstance(moment, datetime) else moment
