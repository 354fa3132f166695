"""The pieces of PromQL that all rules share."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from exporter.metrics.catalog import PROBLEM_SILENCED, SOURCE_UP
from exporter.metrics.metric import Metric

SAME_PROBLEM = "on (job, kind, subject)"


def quoted(text: str) -> str:
    """Quotes `text` as a string literal that is valid in both PromQL and Go templates."""
    return json.dumps(text, ensure_ascii=False)


def with_label(query: str, label: str, value: str) -> str:
    return f'label_replace({query}, "{label}", {quoted(value)}, "", "")'


def copy_label(query: str, source: str, target: str) -> str:
    return f'label_replace({query}, "{target}", "$1", "{source}", "(.*)")'


def _matcher(label: str, wanted: str | Sequence[str]) -> str:
    values = [wanted] if isinstance(wanted, str) else wanted
    if len(values) == 1:
        return f"{label}={quoted(values[0])}"
    return f"{label}=~" + quoted("|".join(re.escape(value).replace("\\ ", " ") for value in values))


@dataclass(frozen=True)
class JobQueries:
    """Builds PromQL for one scrape job. A job watches one Airflow, and its targets are replicas of the exporter."""

    job: str

    def series(self, metric: Metric | str, **labels: str | Sequence[str]) -> str:
        matchers = [_matcher(label, wanted) for label, wanted in {"job": self.job, **labels}.items()]
        return f"{metric}{{{', '.join(matchers)}}}"

    def folded(self, metric: Metric | str, by: Sequence[str] = (), **labels: str | Sequence[str]) -> str:
        """Returns a query with one series for each combination of the labels `by`, however many replicas report it."""
        return f"max by ({', '.join(('job', *by))}) ({self.series(metric, **labels)})"

    def per_replica(self, metric: Metric) -> str:
        return self.folded(metric, ["instance"])

    def unless_silenced(self, query: str) -> str:
        """Returns `query` without the problems that any replica reports as silenced.

        One replica is enough, because the others may not know of the silence.
        """
        return f"{query} unless {SAME_PROBLEM} {self.series(PROBLEM_SILENCED)}"

    def sources_readable(self, sources: Sequence[str] = ()) -> str:
        """Returns PromQL that has a result only while the exporter is scraped and can read all of `sources`.

        A source, such as Airflow's database, counts as readable if any replica of the exporter can read it.
        """
        scraped = self.folded(SOURCE_UP)
        if not sources:
            return scraped
        return f"({scraped} unless on (job) {self.folded(SOURCE_UP, ['source'], source=sources)} == 0)"
