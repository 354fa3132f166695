"""Types for what Airflow's records show about a failure or a slowdown, such as a new commit or a lost worker."""

from dataclasses import dataclass

from exporter.model.records import ChangeKind


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    text: str
    """One line that describes the change, without its time. It never holds the value of a Variable or connection."""
    time: float
    """When the change happened or, if only a span is known, the end of that span."""
    earliest: float | None = None
    """The start of the span in which the change happened. None if the exact time is known."""
    name: str = ""
    """The new commit, host or queue; or the name of the Variable, connection or pool, if it is known."""
    by: str = ""
    url: str = ""
    sure: bool = True
    """False if this may not be a real change, or may have happened just outside the period that is compared."""


@dataclass(frozen=True)
class Unknown:
    """A possible change that could not be checked, and the reason why."""

    what: str
    """What could not be checked, worded to follow "cannot tell"."""
    reason: str
    needs: str = ""
    """What the service would need in order to find out, such as a permission. Empty if nothing would help."""


@dataclass(frozen=True)
class OldCommit:
    """Records that a cleared run failed again on its original commit (`ran`), though a newer one (`latest`) exists."""

    ran: str
    latest: str


@dataclass(frozen=True)
class WhatChanged:
    """What changed between a task's last success and its first failure, or just before a DAG became slower."""

    last_good_run: str | None
    """The id of the run that is compared with. None if no successful run is known."""
    since: float | None = None
    """When the task started in `last_good_run` or, if that is unknown, when that run started."""
    items: tuple[Change, ...] = ()
    """The changes, with the most likely cause first."""
    routine: tuple[str, ...] = ()
    """Changes that are left out of `items`, because the same things also change between successful runs."""
    unknown: tuple[Unknown, ...] = ()
    same_deploy: tuple[str, ...] = ()
    """The other DAGs that broke on the same deploy."""


@dataclass(frozen=True)
class FailureEvent:
    """Airflow's own account of a failure that did not come from the task's code."""

    kind: str
    """`lost_heartbeat`, `stuck_in_queue`, `killed` or `marked`."""
    text: str
    time: float
    host: str = ""
    by: str = ""


@dataclass(frozen=True)
class Slowdown:
    """The details of a `getting slower` problem whose duration rose in one step."""

    changes: WhatChanged


@dataclass(frozen=True)
class LostWorker:
    host: str
    time: float
    """When Airflow gave up on the first of the worker's tasks."""
    dags: tuple[str, ...]
    """All DAGs whose tasks lost their heartbeat with this worker, whether or not the DAGs have failed yet."""
