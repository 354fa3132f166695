"""Which kind of rota a text is. Its content says, since a Variable or a URL has no file name."""

from typing import TYPE_CHECKING

from alerting.rota.document import RotaDocument, read_document
from alerting.rota.spreadsheet import has_headings, read_spreadsheet
from exporter.errors import ConfigError

if TYPE_CHECKING:
    from alerting.rota.calendar import Calendar


def read_rota(text: str, origin: str, horizon: float) -> tuple[RotaDocument, "Calendar | None"]:
    opening = text.lstrip()[:20].upper()
    if opening.startswith(("<!DOCTYPE", "<HTML")):
        raise ConfigError(f"{origin} is a web page; use the link that exports iCalendar or CSV and needs no login")
    if opening.startswith("BEGIN:VCALENDAR") or origin.lower().endswith(".ics"):
        # Here, because its libraries take memory and few need them.
        from alerting.rota.calendar import Calendar

        calendar = Calendar(text, origin, horizon)
        return RotaDocument(), calendar
    if origin.lower().endswith((".csv", ".tsv")) or has_headings(text):
        shifts, handles = read_spreadsheet(text, origin)
        return RotaDocument().model_copy(update={"shifts": shifts, "people": handles}), None
    return read_document(text, origin), None
