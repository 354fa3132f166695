"""Lists the things about Airflow that we may be unable to read, such as its pools, and the possible reasons.

A reason is Airflow's version, a missing permission or a failed request. A check that needs something unreadable must
report neither a problem nor a recovery.
"""

from enum import StrEnum
from typing import NamedTuple


class Fact(StrEnum):
    """Something about Airflow that we may be unable to read, such as its pools.

    Each value is a phrase that completes the message "cannot tell ...".
    """

    HIDDEN_DAGS = "whether there are DAGs that our login does not see"
    IMPORT_ERRORS = "which files Airflow cannot import"
    POOLS = "which pools exist, and how full they are"
    ASSETS = "which tasks produce each asset"
    ASSET_ARRIVALS = "which assets have arrived"
    PAUSED_BACKFILLS = "whether a backfill is paused"
    APPROVALS = "whether a deferred task of a custom operator waits for a person"
    TRIGGER_OWNERS = "whether a triggerer has taken a deferred task"
    CLEARED_FAILURES = "whether a run failed and was cleared while airflow-oncall was down"
    TASK_HEARTBEATS = "whether a running task still has a heartbeat"
    UNRUN_EDGES = "which DAG a sensor or trigger task refers to, until that task has run"
    FIRST_POKES = "how long a rescheduled sensor had waited before airflow-oncall started"
    RESUMPTIONS = "whether a sensor's next poke, or a deferred task's timeout, is overdue"
    TASK_LIMITS = "whether a task is waiting because of its own concurrency limit"
    PASSED_TICKS = "whether Airflow skipped a scheduled time without creating a run"
    EARLIER_CLEARS = "whether an older run was cleared"
    TIME_ZONES = "which time zone a DAG has"
    QUEUEING_TIMES = "when a run was queued, or a task scheduled"


WHOLE_LISTS = (Fact.HIDDEN_DAGS, Fact.IMPORT_ERRORS, Fact.POOLS, Fact.ASSETS)
"""The facts that every version of Airflow provides.

If one is unknown, a request was refused or has failed, and problems can go unseen.
"""


class Gap(NamedTuple):
    """The reason why something about Airflow, such as its pools, cannot be read."""

    reason: str
    grant: str = ""
    """The right that our role or login lacks, if that is the reason."""
