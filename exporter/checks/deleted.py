"""Reports DAGs that Airflow no longer finds.

Airflow does not record when a DAG disappeared, so the time of the DAG's last parse is used instead.
"""

from collections.abc import Iterable, Iterator

from exporter.checks.model import (
    AirflowVerdicts,
    DeletedDags,
)
from exporter.model.facts import (
    AirflowFacts,
    GoneDag,
)
from exporter.problems import kinds
from exporter.problems.details import (
    DeletedDag,
    GoneDags,
)
from exporter.problems.problem import Problem, problem_id
from exporter.settings import HOUR, MINUTE
from exporter.thresholds import VerdictSettings
from exporter.words import duration, some_of

MANY = 5
NAMED_DAGS = 5
DEPLOYMENT = 2 * MINUTE
"""How long to wait before notifying, since DAG files can be absent for a moment during a deployment."""
_AT_ONCE = HOUR
"""DAGs that were last parsed within this time of each other count as having disappeared together."""
_LONGER_FOR_MOST = 7
"""If most of an installation's DAGs have gone, the problem lasts this many times `deleted_for`."""


def judge_deleted_dags(facts: AirflowFacts, settings: VerdictSettings) -> DeletedDags:
    """Groups the DAGs that recently vanished from Airflow by whether many vanished at once, or only one or a few.

    Paused DAGs are left out: whoever pauses a DAG before deleting it has not deleted it by accident. A DAG that only
    runs by hand counts only as one of many.
    """
    together: list[GoneDag] = []
    alone: list[GoneDag] = []
    long_gone = False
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
            long_gone |= len(wave) - len(recent) >= MANY
    return DeletedDags(tuple(sorted(together, key=lambda gone: gone.dag.dag_id)), tuple(alone), long_gone)


def _waves(gone_dags: Iterable[GoneDag]) -> list[list[GoneDag]]:
    waves: list[list[GoneDag]] = []
    for gone in sorted(gone_dags, key=lambda gone: gone.last_parsed, reverse=True):
        if not waves or waves[-1][0].last_parsed - gone.last_parsed > _AT_ONCE:
            waves.append([])
        waves[-1].append(gone)
    return waves


def deleted_dag_problems(airflow: AirflowVerdicts) -> Iterator[Problem]:
    deleted_dags = airflow.installation.deleted_dags
    unparsed = airflow.installation.dag_processor.wholly_down
    processor = problem_id(kinds.DAG_PROCESSOR, "DAG processor") if unparsed else None
    # While the DAG processor is down, missing DAGs are its symptoms. The grace period starts when it is back.
    grace = 0 if unparsed else DEPLOYMENT
    if together := deleted_dags.together:
        names = [gone.dag.dag_id for gone in together]
        detail = f"{len(names)} of {len(names) + len(airflow.dags)} DAGs went inactive: {some_of(names, NAMED_DAGS)}"
        details = GoneDags(len(names), tuple(names[:NAMED_DAGS]))
        many = Problem(kinds.DAGS_GONE, "DAGs", detail, details=details, grace=grace, cause=processor)
        yield many
        yield from (_deleted(gone, airflow, many.id, grace) for gone in together)
    yield from (_deleted(gone, airflow, processor, grace) for gone in deleted_dags.alone)


def _deleted(gone: GoneDag, airflow: AirflowVerdicts, cause: str | None, grace: float) -> Problem:
    return Problem(
        kinds.DELETED,
        gone.dag.dag_id,
        f"inactive, last parsed {duration(max(airflow.now - gone.last_parsed, 0))} ago from {gone.file}",
        dag=gone.dag,
        details=DeletedDag(gone.file, gone.last_parsed),
        stops_work=True,
        grace=grace,
        cause=cause,
    )
