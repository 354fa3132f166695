"""The facts that a reader cannot know. A check that needs one says less, and claims neither a fault nor a recovery."""

from enum import StrEnum
from typing import NamedTuple


class Fact(StrEnum):
    """A fact that may be unknown. Each value completes the sentence "cannot tell ..."."""

    HIDDEN_DAGS = "whether there are DAGs that our login does not see"
    IMPORT_ERRORS = "which files Airflow cannot import"
    POOLS = "which pools exist, and how full they are"
    ASSETS = "which tasks produce each asset"
    ASSET_ARRIVALS = "which assets have arrived"
    PAUSED_BACKFILLS = "whether a backfill is paused"
    APPROVALS = "whether a deferred task of a custom operator waits for a person"
    TRIGGER_OWNERS = "whether a triggerer has taken a deferred task"
    CLEARED_FAILURES = "whether a run failed and was cleared while we were down"
    TASK_HEARTBEATS = "whether a running task still has a heartbeat"
    UNRUN_EDGES = "which DAG a sensor or trigger names, until it has run"
    FIRST_POKES = "how long a rescheduled sensor had waited before we started"
    RESUMPTIONS = "whether a sensor's next poke, or a deferred task's timeout, is overdue"
    TASK_LIMITS = "whether a task is held by a limit of its own"
    PASSED_TICKS = "whether Airflow passed over a tick of a schedule without making its run"
    EARLIER_CLEARS = "whether an older run was cleared"
    TIME_ZONES = "which time zone a DAG has"
    QUEUEING_TIMES = "when a run was queued, or a task scheduled"


WHOLE_LISTS = (Fact.HIDDEN_DAGS, Fact.IMPORT_ERRORS, Fact.POOLS, Fact.ASSETS)
"""Every Airflow can tell these. If one is unknown, a request was refused or has failed, and problems can go unseen."""


class Gap(NamedTuple):
    reason: str
    grant: str = ""
    """The right that our role or login lacks, if that is the reason."""
