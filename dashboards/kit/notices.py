"""Why a panel has nothing to show. Grafana's "no data" cannot tell all well from blind, so a query does."""

from collections.abc import Sequence
from typing import NamedTuple

from dashboards.kit.colours import NEUTRAL, UNKNOWN
from dashboards.kit.grafana import Json, mappings
from dashboards.kit.promql import either, is_up, labelled, source_up, unless, where

NOTICE = "notice"
"""The name of that query in every panel."""
NO_ANSWER = "unknown"
"""What Grafana shows when even that query fails."""


class Notice(NamedTuple):
    text: str
    colour: str = NEUTRAL
    when: str = "vector(1)"


class Guard:
    """Lets a panel's data through while its source is up, and otherwise gives exactly one notice.

    `empty` lists what to say, the first that holds, when the source is up and `data` has no series.
    """

    def __init__(self, source: str, data: Sequence[str], empty: Sequence[Notice]) -> None:
        self._up = is_up(source)
        blind = unless("vector(1)", self._up)
        self.notices = []
        if source != "airflow":
            not_configured = unless(source_up("airflow"), source_up(source))
            self.notices.append(Notice("not configured", NEUTRAL, not_configured))
            blind = unless(blind, not_configured)
        self.notices.append(Notice(NO_ANSWER, UNKNOWN, blind))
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
