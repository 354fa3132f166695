"""Lets a panel say why it is empty. Grafana's "no data" looks the same when all is well and when a source is down."""

from collections.abc import Sequence
from typing import NamedTuple

from dashboards.kit.colours import NEUTRAL, UNKNOWN
from dashboards.kit.grafana import Json, mappings
from dashboards.kit.promql import either, is_up, labelled, series, source_up, sources, unless, where
from exporter.metrics import catalog

NOTICE = "notice"
"""The refId of the extra query that returns the reason why a panel is empty."""
NO_ANSWER = "unknown"
"""The text that a panel shows when even its notice query returns nothing."""
NO_DETAIL = "series_detail is off"
_DETAIL_OFF = series(catalog.SERIES_DETAIL)


class Notice(NamedTuple):
    """The text that an empty panel shows, such as "No failed runs", while the PromQL in `when` has a series."""

    text: str
    colour: str = NEUTRAL
    when: str = "vector(1)"


class Guard:
    """Builds a panel's queries so that the panel shows either current data or one notice that says why it is empty.

    While the exporter cannot read the panel's source, the notice is "unknown". For an optional source that is not set
    up, it is "not configured". If the source is up but `data` has no series, the notice is the first in `empty` whose
    condition holds.
    """

    def __init__(self, source: str | None, data: Sequence[str], empty: Sequence[Notice], *, live: bool = True) -> None:
        """Works out when to show each reason for an empty panel. `data` is the panel's queries.

        `source` is the data source that they depend on, such as "airflow". With None, only the exporter must be up.
        `live` also requires a recent scrape of the exporter. Graphs turn it off, because old samples may be thinned
        out.
        """
        self._up = is_up(source, live=live) if source else sources(live=live)
        blind = unless("vector(1)", self._up)
        self.notices = []
        if source not in ("airflow", None):
            not_configured = unless(source_up("airflow", live=live), series(catalog.SOURCE_UP, f'source="{source}"'))
            self.notices.append(Notice("not configured", NEUTRAL, not_configured))
            blind = unless(blind, not_configured)
        self.notices.append(Notice(NO_ANSWER, UNKNOWN, blind))
        if any(f"{metric}{{" in expr for metric in catalog.DETAIL for expr in data):
            self.notices.append(Notice(NO_DETAIL, NEUTRAL, where(self._up, _DETAIL_OFF)))
            self._up = unless(self._up, _DETAIL_OFF)
        unexplained = unless(self._up, either(*data))
        for notice in empty:
            self.notices.append(notice._replace(when=where(unexplained, notice.when)))
            unexplained = unless(unexplained, notice.when)

    def known(self, expr: str) -> str:
        """Returns PromQL that gives `expr` only while the panel's source can be read.

        This hides outdated values, which the exporter keeps serving for three refreshes after a source fails.
        """
        return where(expr, self._up)

    def query(self, label: str = NOTICE) -> str:
        """Returns PromQL for the message that says why the panel is empty.

        The series carries the text in the label `label`. Its value is the message's position in `notices`, from 1.
        """
        return either(
            *(
                labelled(where(f"vector({number})", notice.when), label, notice.text)
                for number, notice in enumerate(self.notices, 1)
            )
        )

    def by_number(self) -> list[Json]:
        return mappings({number: (notice.text, notice.colour) for number, notice in enumerate(self.notices, 1)})

    def by_text(self) -> list[Json]:
        return mappings({notice.text: (notice.text, notice.colour) for notice in self.notices})
