"""Why a panel has nothing to show. Grafana's "no data" cannot tell all well from blind, so a query does."""

from collections.abc import Sequence
from typing import NamedTuple

from dashboards.kit.colours import NEUTRAL, UNKNOWN
from dashboards.kit.grafana import Json, mappings
from dashboards.kit.promql import either, is_up, labelled, series, source_up, sources, unless, where
from exporter.metrics import catalog

NOTICE = "notice"
"""The name of that query in every panel."""
NO_ANSWER = "unknown"
"""What Grafana shows when even that query fails."""
NO_DETAIL = "series_detail is off"
_DETAIL_OFF = series(catalog.SERIES_DETAIL)


class Notice(NamedTuple):
    text: str
    colour: str = NEUTRAL
    when: str = "vector(1)"


class Guard:
    """Lets a panel's data through while its source is up, and otherwise gives exactly one notice.

    `empty` lists what to say, the first that holds, when the source is up and `data` has no series.
    """

    def __init__(self, source: str | None, data: Sequence[str], empty: Sequence[Notice], *, live: bool = True) -> None:
        """With no `source`, the exporter alone must be there. A graph is not `live`: old samples may be thinned out."""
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
        """A failed source's series linger for three refreshes, and must not be read as current."""
        return where(expr, self._up)

    def query(self, label: str = NOTICE) -> str:
        """Has the notice's text in `label`, and its place in `notices`, from 1, as the value."""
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
