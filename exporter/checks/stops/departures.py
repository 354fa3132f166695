"""DAGs that have gone. Airflow does not say when, so their last parse stands for that."""

from collections.abc import Iterable

from exporter.checks.stops.model import Departures
from exporter.model.facts import AirflowFacts, GoneDag
from exporter.settings import HOUR
from exporter.thresholds import VerdictSettings

MANY = 5
_AT_ONCE = HOUR
_LONGER_FOR_MOST = 7
"""That most of an installation has gone is told for this many times as long."""


def judge_departures(facts: AirflowFacts, settings: VerdictSettings) -> Departures:
    """Whoever pauses a DAG before deleting it means it."""
    together: list[GoneDag] = []
    alone: list[GoneDag] = []
    given_up = False
    for wave in _waves(gone for gone in facts.gone_dags if not gone.dag.paused):
        recent = [gone for gone in wave if facts.now - gone.last_parsed < settings.for_dag(gone.dag).deleted_for]
        most = len(wave) > max(len(facts.dags), 1)
        none_left = not facts.dags and not together
        if none_left or (most and facts.now - wave[0].last_parsed < _LONGER_FOR_MOST * settings.deleted_for):
            together += wave
        elif len(recent) >= MANY:
            together += recent
        else:
            alone += [gone for gone in recent if not gone.dag.schedule.by_hand_only]
            given_up |= len(wave) - len(recent) >= MANY
    return Departures(tuple(sorted(together, key=lambda gone: gone.dag.dag_id)), tuple(alone), given_up)


def _waves(gone_dags: Iterable[GoneDag]) -> list[list[GoneDag]]:
    waves: list[list[GoneDag]] = []
    for gone in sorted(gone_dags, key=lambda gone: gone.last_parsed, reverse=True):
        if not waves or waves[-1][0].last_parsed - gone.last_parsed > _AT_ONCE:
            waves.append([])
        waves[-1].append(gone)
    return waves
