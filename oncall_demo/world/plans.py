"""Types that hold the times and outcome of a simulated run, its tasks and their tries, all worked out in advance.

An event that never happens has the time `NEVER`.
"""

from typing import NamedTuple

from oncall_demo.world.specs import MINUTE, NEVER, DagSpec, Fate, TaskSpec

WORKER_LOST_AFTER = 15 * MINUTE
FIRST_POKE = 1
"""The seconds after which a deferred or rescheduled task releases its worker."""


class Try(NamedTuple):
    scheduled: float
    queued: float
    started: float
    ended: float
    outcome: str
    waits_as: str = "running"
    """The try's state from its first poke until it ends."""

    def state_at(self, now: float) -> str:
        if now >= self.ended:
            return self.outcome
        if now >= self.started:
            return self.waits_as if now >= self.started + FIRST_POKE else "running"
        return "queued" if now >= self.queued else "scheduled"


class TaskPlan(NamedTuple):
    spec: TaskSpec
    map_index: int
    tries: tuple[Try, ...]
    fate: Fate | None = None
    error: str = ""
    earlier_tries: int = 0
    """How many tries the task had before it was cleared."""

    @property
    def outcome(self) -> str:
        return self.tries[-1].outcome

    @property
    def done(self) -> float:
        return self.tries[-1].ended

    @property
    def last_heartbeat(self) -> float:
        return self.tries[-1].started + WORKER_LOST_AFTER if self.fate is Fate.LOSES_ITS_WORKER else self.done


class RunPlan(NamedTuple):
    dag: DagSpec
    due: int
    """The run's scheduled time or, if assets or a trigger start it, the scheduled time of the upstream runs."""
    created: float
    queued: float
    started: float
    ended: float
    outcome: str
    tasks: tuple[TaskPlan, ...]
    arrivals: tuple[tuple[str, float], ...] = ()
    """Each asset that the run needs, with the time at which it is updated."""
    rerun: "RunPlan | None" = None
    """The plan of this run after somebody has cleared it. None if nobody does."""

    @property
    def final(self) -> "RunPlan":
        return self.rerun or self

    def at(self, now: float) -> "RunPlan":
        return self.rerun if self.rerun and self.rerun.queued <= now else self

    def succeeded(self, target: str = "") -> float:
        """Returns when the task or task group `target`, or else the whole run, succeeds. `NEVER` if it does not."""
        run = self.final
        if not target:
            return run.ended if run.outcome == "success" else NEVER
        tasks = [task for task in run.tasks if target in (task.spec.task_id, task.spec.group)]
        return max(task.done if task.outcome == "success" else NEVER for task in tasks)
