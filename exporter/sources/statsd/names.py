"""Recognises the series that are Airflow's duration timers, and extracts their DAG and task ids."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from exporter.sources.statsd.settings import StatsdSettings

_UNFIT_FOR_A_NAME = re.compile(r"-+|[^A-Za-z0-9_]")


class Timer(NamedTuple):
    kind: Literal["dag", "task"]
    ids: str
    """The DAG's id, or `dag_id.task_id`. Ids can contain dots, so splitting this needs Airflow's list of DAGs."""
    flattened: bool
    """True if no statsd mapping matched. `ids` then comes from the series' name, with punctuation turned into `_`."""


def flatten(text: str) -> str:
    """Replaces punctuation with underscores, as statsd_exporter does in a name that no mapping matches."""
    return _UNFIT_FOR_A_NAME.sub("_", text)


class Names:
    """Builds the PromQL selectors for Airflow's duration timers, and identifies the timer that a series belongs to.

    Series that no statsd_exporter mapping has matched are included, since a glob mapping misses every id with a dot.
    """

    def __init__(self, settings: StatsdSettings) -> None:
        self._settings = settings
        prefix = flatten(settings.prefix)
        self._flat_dag = re.compile(f"{prefix}_dagrun_duration_success_(.+)")
        self._flat_task = re.compile(f"{prefix}_dag_(.+)_duration")
        timers = "|".join((settings.dag_metric, settings.task_metric, self._flat_dag.pattern, self._flat_task.pattern))
        # These other timers look like task timers once flattened, and would triple the data that we read.
        others = f"{prefix}_dag_(processing_last|.+_queued|.+_scheduled)_duration"

        def select(suffix: str, quantile: str) -> str:
            matchers = f'__name__=~"({timers}){suffix}"', f'__name__!~"{others}{suffix}"', quantile, settings.selector
            return "{" + ",".join(filter(None, matchers)) + "}"

        # Exclude quantiles: for an unmapped DAG called `row_count`, their name ends in _count too.
        self.totals_selector = select("_(sum|count)", 'quantile=""')
        self.identifying_labels = ("__name__", settings.dag_label, settings.task_label)
        # The comparison drops NaN, which Prometheus keeps and VictoriaMetrics never stores.
        quantiles = select("", 'quantile!=""')
        self.usable_quantiles_query = f"count by ({','.join(self.identifying_labels)}) ({quantiles} >= 0)"

    def timer(self, name: str, labels: Mapping[str, str]) -> Timer | None:
        """Returns the timer that a series belongs to, or None. `name` is the series' name without _sum or _count.

        Airflow 2.11 and 3 also send a copy of each timer with no ids, which gives None.
        """
        dag_id, task_id = labels.get(self._settings.dag_label), labels.get(self._settings.task_label)
        if name == self._settings.dag_metric:
            return Timer("dag", dag_id, flattened=False) if dag_id else None
        if name == self._settings.task_metric:
            return Timer("task", f"{dag_id}.{task_id}", flattened=False) if dag_id and task_id else None
        if found := self._flat_dag.fullmatch(name):
            return Timer("dag", found[1], flattened=True)
        if found := self._flat_task.fullmatch(name):
            return Timer("task", found[1], flattened=True)
        return None
