"""The plan for a clear: which tasks of which runs to clear, in which order, and the progress so far."""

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
    """Somebody has confirmed the plan. Before anything is cleared, Airflow's dry run is repeated."""
    RUNNING = "running"
    DONE = "done"
    STOPPED = "stopped"
    CANCELLED = "cancelled"
    REFUSED = "refused"
    """The plan could not be made or could not start, so nothing was cleared."""


ACTIVE = (Status.ASKED, Status.CONFIRMED, Status.RUNNING)
"""The statuses in which the service has work to do on a plan."""


class StepState(StrEnum):
    """The progress of one run in a plan. The values appear in messages and in the web UI."""

    WAITING = "not cleared yet"
    SENT = "sent to Airflow"
    """This state is stored before the request to clear is sent, so that the request is never sent twice."""
    CLEARED = "cleared"
    SUCCEEDED = "succeeded"
    INCOMPLETE = "still failed, in tasks that were left out"
    FAILED = "failed again"
    SKIPPED = "not cleared"


@dataclass(frozen=True)
class Need:
    """An upstream run, or some of its tasks, that must succeed before another run is cleared."""

    dag_id: str
    run_id: str
    """The upstream run's id. Empty if that run does not exist yet: the DAG's first run from `date` on is meant."""
    task_ids: tuple[str, ...] = ()
    """The tasks that must succeed. Empty if the whole run must."""
    date: float = 0


@dataclass(frozen=True)
class Step:
    """One DAG run in a plan: the tasks to clear in it, the runs that must succeed first, and its progress."""

    dag_id: str
    run_id: str
    url: str
    tasks: dict[str, int]
    """The tasks to clear, the failed ones first, each with its number of instances to clear."""
    fingerprint: str
    """A hash of the states and tries of the task instances to clear. Any clear changes it permanently."""
    left_out: tuple[str, ...] = ()
    """The failed tasks of the run that the plan does not clear."""
    commit: str = ""
    """The commit on which the cleared tasks will run. Empty if Airflow keeps no versions of the DAG's code."""
    failed_on: str = ""
    """The commit on which the run failed. Empty if Airflow keeps no versions of the DAG's code."""
    starts: tuple[str, ...] = ()
    """The DAGs that the cleared tasks will trigger for the first time."""
    needs: tuple[Need, ...] = ()
    selected: bool = False
    """True for an optional run, such as an old one, that the person chose to add to the plan."""
    unpauses: bool = False
    state: StepState = StepState.WAITING
    sent: float = 0
    remark: str = ""

    @property
    def name(self) -> str:
        return f"{self.dag_id} {self.run_id}"

    @property
    def has_ended(self) -> bool:
        return self.state not in (StepState.WAITING, StepState.SENT, StepState.CLEARED)

    def task_names(self, most: int = _NAMED_TASKS) -> str:
        return some_of([name + f" ×{number}" * (number > 1) for name, number in self.tasks.items()], most)

    @property
    def particulars(self) -> list[str]:
        """Short phrases about this step that a person should read before confirming, such as "unpauses the DAG"."""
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
    """An optional action, which joins the plan only if the person selects it: clearing a run, or unpausing a DAG."""

    key: str
    """The name by which the offer is selected: `DAG/RUN` to clear a run, or `DAG` to unpause a DAG."""
    text: str
    selected: bool


@dataclass(frozen=True)
class Plan:
    asked_by: str
    asked: float
    subjects: tuple[str, ...]
    """The DAG ids or problem ids that the person asked to clear."""
    choices: tuple[str, ...] = ()
    """The optional actions that the person selected: each by its number or key, or `all`."""
    thread: str = ""
    """The id of the chat thread in which progress is posted. Empty if there is none."""
    code: str = field(default_factory=new_code)
    status: Status = Status.ASKED

    cause: str = ""
    """The id of the failed DAG that the plan starts from."""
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
    """Why the plan was refused, stopped or cancelled. While it runs: why Airflow cannot be reached, if it cannot."""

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
        """The text that says how the plan ended. Empty until it has ended."""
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
