"""Why a problem has left the list. Its absence alone is no good news."""

from enum import StrEnum

from exporter.checks.model import DagVerdict
from exporter.checks.product_metrics import metric_subject
from exporter.problems import kinds
from exporter.problems.kind import About, Kind
from exporter.snapshot import Snapshot


class Ending(StrEnum):
    OVER = "over"
    """The only one that is good news."""
    PAUSED = "paused"
    DELETED = "deleted"
    IMPORT_ERROR = "import_error"
    UNWATCHED = "unwatched"
    """Its source or its metric is no longer watched."""


def ending_of(kind: Kind, subject: str, snapshot: Snapshot) -> Ending | None:
    """For a problem that is not in the snapshot's list. None while it may still be there, unseen."""
    readings = {reading.source: reading for reading in snapshot.readings}
    if source := subject if kind is kinds.BLIND else kind.source:
        if source not in readings:
            # A named source of freshness is listed only while freshness as a whole can be read.
            whole = readings.get(source.partition(":")[0])
            return None if whole and whole.value is None else Ending.UNWATCHED
        if readings[source].value is None:
            return None
    if kind is kinds.AT_RISK and snapshot.airflow.value is None:
        return None
    if kind.about is About.DAG and (airflow := snapshot.airflow.value):
        # Airflow 2 makes DAGs inactive for want of a DAG processor, and they come back with it.
        if subject not in airflow.dags and kind is not kinds.DELETED and airflow.installation.dag_processor.wholly_down:
            return None
        return _of_a_dag(kind, airflow.dags.get(subject))
    if kind is kinds.DAGS_GONE and (airflow := snapshot.airflow.value) and airflow.installation.departures.given_up:
        return Ending.DELETED
    if kind.about is About.METRIC and (freshness := snapshot.freshness and snapshot.freshness.value):
        if subject in map(metric_subject, freshness.metrics):
            return Ending.OVER
        # With its file lost, the service no longer knows which metrics a blind source holds.
        return None if freshness.blind_sources else Ending.UNWATCHED
    return Ending.OVER


def out_of_sight(verdict: DagVerdict | None) -> Ending | None:
    """Why a DAG's problems can vanish without having been fixed."""
    if verdict is None:
        return Ending.DELETED
    if verdict.dag.import_error:
        return Ending.IMPORT_ERROR
    return Ending.PAUSED if verdict.dag.paused else None


def _of_a_dag(kind: Kind, verdict: DagVerdict | None) -> Ending | None:
    if kind is kinds.DELETED and verdict:
        return Ending.OVER
    if ending := out_of_sight(verdict):
        return ending
    if verdict is None or verdict.facts.doubt:
        return None
    if kind is kinds.OVERDUE and (verdict.lateness is None or verdict.lateness.blocked):
        return None
    return Ending.OVER
