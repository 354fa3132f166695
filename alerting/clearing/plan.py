"""A plan: which tasks of which runs to clear, in which order, and how far that has come."""

import secrets
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Self

from exporter.settings import MINUTE
from exporter.words import count, some_of

EXPIRES_AFTER = 10 * MINUTE
ALL_OFFERS = "all"
_SHORT_COMMIT = 10
_NAMED_TASKS = 4


def new_code() -> str:
    return str(100_000 + secrets.randbelow(900_000))


class Status(StrEnum):
    ASKED = "asked"
    """Somebody has asked for the plan, and Airflow's dry run has not been made yet."""
    SHOWN = "shown"
    CONFIRMED = "confirmed"
    """The dry run has yet to be repeated."""
    RUNNING = "running"
    DONE = "done"
    STOPPED = "stopped"
    CANCELLED = "cancelled"
    REFUSED = "refused"
    """It has ended before it began, so nothing was cleared."""


ACTIVE = (Status.ASKED, Status.CONFIRMED, Status.RUNNING)
"""In these, the service has work to do."""


class StepState(StrEnum):
    """The values are shown to people."""

    WAITING = "not cleared yet"
    SENT = "sent to Airflow"
    """Stored before the request is made. From here on the request is never made again."""
    CLEARED = "cleared"
    SUCCEEDED = "succeeded"
    INCOMPLETE = "still failed, in tasks that were left out"
    FAILED = "failed again"
    SKIPPED = "not cleared"


@dataclass(frozen=True)
class Need:
    """What has to succeed before a run is cleared."""

    dag_id: str
    run_id: str
    """Empty if Airflow has not made the run. It is then the DAG's first run from `date` on."""
    task_ids: tuple[str, ...] = ()
    """Empty for the whole run."""
    date: float = 0


@dataclass(frozen=True)
class Step:
    """One run to clear."""

    dag_id: str
    run_id: str
    url: str
    tasks: dict[str, int]
    """The tasks to clear, the failed ones first, each with its number of instances to clear."""
    fingerprint: str
    """Of those instances, with their states and tries. Any clear changes it for good."""
    left_out: tuple[str, ...] = ()
    """Tasks that stay failed."""
    commit: str = ""
    """On which the tasks will run. Empty if Airflow keeps no versions of the DAG's code."""
    failed_on: str = ""
    """The run's commit until now."""
    starts: tuple[str, ...] = ()
    """The DAGs that its tasks will trigger for the first time."""
    needs: tuple[Need, ...] = ()
    selected: bool = False
    """The person has chosen to clear it although it is an old run."""
    unpauses: bool = False
    state: StepState = StepState.WAITING
    sent: float = 0
    remark: str = ""

    @property
    def name(self) -> str:
        return f"{self.dag_id} {self.run_id}"

    @property
    def is_over(self) -> bool:
        return self.state not in (StepState.WAITING, StepState.SENT, StepState.CLEARED)

    def task_names(self, most: int = _NAMED_TASKS) -> str:
        return some_of([name + f" ×{number}" * (number > 1) for name, number in self.tasks.items()], most)

    @property
    def particulars(self) -> list[str]:
        """What else a person must know before confirming."""
        commit, failed_on = self.commit[:_SHORT_COMMIT], self.failed_on[:_SHORT_COMMIT]
        history = ", on which it failed" if commit == failed_on else f" (it failed on {failed_on})" * bool(failed_on)
        facts = [
            self.needs and f"after {', '.join(dict.fromkeys(need.dag_id for need in self.needs))}",
            commit and f"on commit {commit}{history}",
            self.selected and "selected, and may overwrite newer data",
            self.unpauses and "unpauses the DAG",
            self.starts and f"triggers {', '.join(self.starts)}",
        ]
        return [each for each in facts if isinstance(each, str) and each]

    @property
    def progress(self) -> str:
        return f"{self.state}: {self.remark}" if self.remark else str(self.state)


@dataclass(frozen=True)
class Offer:
    """Something that is in the plan only if the person selects it."""

    key: str
    """`DAG/RUN` for a run, and `DAG` for unpausing."""
    text: str
    selected: bool


@dataclass(frozen=True)
class Plan:
    asked_by: str
    asked: float
    subjects: tuple[str, ...]
    """DAGs or ids of problems, which lead to the cause."""
    choices: tuple[str, ...] = ()
    """The offers to select: each by its number or key, or `all`."""
    thread: str = ""
    """Where progress is reported."""
    code: str = field(default_factory=new_code)
    status: Status = Status.ASKED

    cause: str = ""
    """The id of a DAG."""
    route: str = ""
    read_at: float = 0
    """When the runs were read, by Airflow's clock."""
    steps: tuple[Step, ...] = ()
    offers: tuple[Offer, ...] = ()
    left_out: tuple[str, ...] = ()
    """A sentence for each thing that the plan does not clear, with what to do by hand."""

    confirmed_by: str = ""
    confirmed: float = 0
    reason: str = ""
    """Why it was refused, stopped or cancelled. While it runs: why Airflow cannot be asked just now."""

    @property
    def expires(self) -> float:
        return self.asked + EXPIRES_AFTER

    def has_expired(self, now: float) -> bool:
        # abs(): if the clock is set back, a plan must not last longer for it.
        return abs(now - self.asked) > EXPIRES_AFTER

    @property
    def extent(self) -> str:
        return f"{count(len(self.steps), 'run')} of {count(len({step.dag_id for step in self.steps}), 'DAG')}"

    @property
    def succeeded(self) -> bool:
        return self.status is Status.DONE and all(step.state is StepState.SUCCEEDED for step in self.steps)

    @property
    def outcome(self) -> str:
        """Empty until the plan has ended."""
        if self.status is Status.REFUSED:
            return f"Nothing was cleared: {self.reason}."
        if self.status is Status.DONE:
            green = sum(step.state is StepState.SUCCEEDED for step in self.steps)
            return f"Finished: {green} of {count(len(self.steps), 'run')} succeeded."
        if self.status not in (Status.STOPPED, Status.CANCELLED):
            return ""
        going = any(step.state in (StepState.SENT, StepState.CLEARED) for step in self.steps)
        beginning = f"Stopped: {self.reason}" if self.status is Status.STOPPED else f"Cancelled {self.reason}"
        return f"{beginning}. Nothing more will be cleared{'; what was cleared goes on in Airflow' * going}."

    def step_for(self, dag_id: str, run_id: str) -> Step | None:
        return next((step for step in self.steps if (step.dag_id, step.run_id) == (dag_id, run_id)), None)

    def with_step(self, changed: Step) -> Self:
        return replace(self, steps=tuple(changed if step.name == changed.name else step for step in self.steps))

    def ended(self, status: Status, reason: str = "") -> Self:
        steps = (
            replace(step, state=StepState.SKIPPED) if step.state is StepState.WAITING else step for step in self.steps
        )
        return replace(self, status=status, reason=reason, steps=tuple(steps))
