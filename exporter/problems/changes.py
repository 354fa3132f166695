"""What Airflow's own records say about a failure or a slowdown."""

from dataclasses import dataclass

from exporter.model.records import ChangeKind


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    text: str
    """One line, without the time. It never holds a value."""
    time: float
    """When it happened, or the latest that it can have."""
    earliest: float | None = None
    """Set if only a span of time is known."""
    name: str = ""
    """The new commit, host or queue; or the name of the Variable, connection or pool, if it is known."""
    by: str = ""
    url: str = ""
    sure: bool = True
    """False if it may be no change, or may lie just outside the time that is compared."""


@dataclass(frozen=True)
class Unknown:
    what: str
    """Completes "cannot tell ..."."""
    reason: str
    needs: str = ""
    """What would show it, if anything can."""


@dataclass(frozen=True)
class OldCommit:
    """A cleared run has failed again on the commit that it had before, although there is a newer one."""

    ran: str
    latest: str


@dataclass(frozen=True)
class WhatChanged:
    """Between a task's last success and its first failure, or between the runs on either side of a step up."""

    last_good_run: str | None
    """None if no success is known to compare with."""
    since: float | None = None
    """When the task, or else the run, started there."""
    items: tuple[Change, ...] = ()
    """The most likely cause first."""
    routine: tuple[str, ...] = ()
    """What has changed too, and is left out because it also changes between green runs."""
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
    """Of `getting slower`, after a step up."""

    changes: WhatChanged


@dataclass(frozen=True)
class LostWorker:
    host: str
    time: float
    """When Airflow gave up on the first of the tasks."""
    dags: tuple[str, ...]
    """All whose tasks lost their heartbeat then, whether or not they have failed yet."""
