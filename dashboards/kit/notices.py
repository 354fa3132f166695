"""Lets a panel say why it is empty. Grafana's "no data" looks the same when all is well and when a source is down."""

from collections.abc import Sequence
from typing import NamedTuple

from dashboards.kit.colours import NEUTRAL, UNKNOWN
from dashboards.kit.grafana import Json, mappings
from dashboards.kit.promql import either, is_up, labelled, series, source_up, sources, unless, where
from exporter.metrics import catalog

NOTICE = "notice"
"""The refId of the extra query, in every panel, that returns the reason why the panel is empty."""
NO_ANSWER = "unknown"
"""The text that a panel shows when even its notice query returns nothing."""
NO_DETAIL = "series_detail is off"
_DETAIL_OFF = series(catalog.SERIES_DETAIL)


class Notice(NamedTuple):
    text: str
    colour: str = NEUTRAL
    when: str = "vector(1)"


class Guard:
    """Lets a panel's data through while its source is up, and otherwise gives exactly one notice.

    If the source is up but `data` has no series, the panel shows the first notice in `empty` whose condition holds.
    """

    def __init__(self, source: str | None, data: Sequence[str], empty: Sequence[Notice], *, live: bool = True) -> None:
        """With `source=None`, only the exporter must be up.

        Graphs pass `live=False`, which skips the check for a recent scrape, because old samples may be thinned out.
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
        """Returns `expr`, only while the source is up. A failed source's series stay for three refreshes, outdated."""
        return where(expr, self._up)

    def query(self, label: str = NOTICE) -> str:
        """Returns the notice query. It has the text in `label`, and the notice's number, from 1, as the value."""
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
