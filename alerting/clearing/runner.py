"""Carries out a confirmed plan: clears its runs in order, and follows them until they finish.

No run is cleared twice. A step is stored as sent before its request is made, and only one process can store that
change. A process that finds a step in that state asks Airflow whether the request arrived, and never repeats it.
"""

from collections.abc import Callable
from dataclasses import replace

from alerting.clearing.airflow import Airflow, Refusal, RunSnapshot
from alerting.clearing.plan import Need, Plan, Status, Step, StepState
from exporter.errors import SourceError
from exporter.settings import DAY, MINUTE
from exporter.words import some_of

LONGEST_RUN = DAY
"""How long after its confirmation a plan is stopped. By then the confirmation is too old to act on."""
ARRIVES_WITHIN = 2 * MINUTE
"""How long a request to clear may show no effect in Airflow before it counts as lost."""
_NAMED_TASKS = 3


class PlanChanged(Exception):
    """The stored plan has changed meanwhile: somebody has cancelled it, or another process has moved it on."""


class _Stop(Exception):
    """Raised to stop the plan. The exception's text is the reason that people are shown."""


class Runner:
    def __init__(self, plan: Plan, store: Callable[[Plan, Plan], None], clock: Callable[[], float]) -> None:
        """Prepares to carry out `plan`, saving its progress through `store`.

        `store(old, new)` must save the new plan, or raise `PlanChanged` if the stored plan is no longer `old`.
        """
        self._plan, self._store, self._clock = plan, store, clock

    def advance(self, connect: Callable[[], Airflow]) -> None:
        """Checks the runs that were cleared, clears the runs that are ready, and stores the plan's progress.

        It does not wait for any run, so call it again until the plan has ended.
        """
        try:
            self._check_the_time()
            self._api = connect()
            if self._plan.status is Status.CONFIRMED:
                for step in self._plan.steps:
                    self._unchanged_run(step)
                self._save(replace(self._plan, status=Status.RUNNING, reason=""))
            self._follow_and_clear()
        except (_Stop, Refusal) as stop:
            status = Status.REFUSED if self._plan.status is Status.CONFIRMED else Status.STOPPED
            self._save(self._plan.ended(status, str(stop)))
        except SourceError as error:
            self._save(replace(self._plan, reason=str(error)))

    def _check_the_time(self) -> None:
        plan, now = self._plan, self._clock()
        trouble = f" ({plan.reason})" * bool(plan.reason)
        if plan.status is Status.CONFIRMED and plan.has_expired(now) and abs(now - plan.confirmed) > MINUTE:
            raise _Stop(f"the plan expired before its dry run could be repeated{trouble}")
        if abs(now - plan.confirmed) > LONGEST_RUN:
            raise _Stop(f"the plan has not finished within a day{trouble}")

    def _follow_and_clear(self) -> None:
        # Check the cleared runs first, so that nothing more is cleared after a new failure.
        for step in self._plan.steps:
            if step.state is StepState.SENT:
                self._find_out_whether_cleared(step)
            elif step.state is StepState.CLEARED:
                self._follow(step)
        for step in self._plan.steps:
            if step.state is StepState.WAITING:
                self._clear_if_ready(step)
        is_done = all(step.has_ended for step in self._plan.steps)
        self._save(self._plan.ended(Status.DONE) if is_done else replace(self._plan, reason=""))

    def _clear_if_ready(self, step: Step) -> None:
        if not self._has_its_turn(step) or not all(self._is_met(need, step) for need in step.needs):
            return
        run = self._unchanged_run(step)
        later = [] if step.selected else self._api.later_successes(run, self._plan.read_at)
        if any(self._plan.step_for(step.dag_id, run_id) is None for run_id in later):
            self._save_step(step, StepState.SKIPPED, "a later run has succeeded meanwhile")
            return
        sent = replace(step, sent=self._clock())
        self._save_step(sent, StepState.SENT)
        try:
            self._api.clear(run, step.tasks, f"Cleared by {self._plan.confirmed_by} through airflow-oncall")
        except Refusal:
            self._save_step(step, StepState.SKIPPED)
            raise
        self._note_as_cleared(sent)

    def _has_its_turn(self, step: Step) -> bool:
        """Whether `step` is the first run of its DAG that the plan has not finished with.

        A DAG's runs are cleared one at a time, so that an older run cannot finish after a newer one.
        """
        return step == next(each for each in self._plan.steps if each.dag_id == step.dag_id and not each.has_ended)

    def _is_met(self, need: Need, step: Step) -> bool:
        """Whether the upstream run or tasks in `need` have succeeded, as they must before `step` is cleared.

        If the upstream run has finished and they have not succeeded, waiting is useless. If that run is part of the
        plan, `step` is then marked as skipped. Otherwise the whole plan is stopped.
        """
        ours = self._plan.step_for(need.dag_id, need.run_id)
        if ours and ours.state in (StepState.WAITING, StepState.SENT):
            return False
        if not (run_id := need.run_id or self._api.first_run_from(need.dag_id, need.date)):
            return False
        run = self._api.run(need.dag_id, run_id)
        if run.has_succeeded(need.task_ids):
            return True
        if run.finished and ours is None:
            raise _Stop(f"{step.dag_id} needs {need.dag_id} {run_id}, which has not succeeded")
        if run.finished and ours and ours.has_ended:
            self._save_step(step, StepState.SKIPPED, f"it needs {need.dag_id}, which has not succeeded")
        return False

    def _unchanged_run(self, step: Step) -> RunSnapshot:
        """Reads the step's run from Airflow again, and returns it.

        Stops the plan if the tasks to clear or the DAG's commit have changed since the plan was made, or if the DAG is
        paused and the plan will not unpause it.
        """
        dag, run = self._api.dag(step.dag_id), self._api.run(step.dag_id, step.run_id)
        if run.fingerprint(step.tasks) != step.fingerprint or self._api.dry_run(run, step.tasks) != step.tasks.keys():
            raise _Stop(f"the tasks of {step.name} have changed since the plan was made")
        if self._api.commit_of_a_rerun(dag, run) != step.commit:
            raise _Stop(f"{step.dag_id} has moved to another commit since the plan was made")
        will_be_unpaused = any(
            each.unpauses and each.state is StepState.WAITING for each in self._plan.steps if each.dag_id == step.dag_id
        )
        if dag["is_paused"] and not will_be_unpaused:
            raise _Stop(f"{step.dag_id} is paused, so {step.run_id} would not run")
        return run

    def _find_out_whether_cleared(self, step: Step) -> None:
        if self._api.run(step.dag_id, step.run_id).fingerprint(step.tasks) != step.fingerprint:
            self._note_as_cleared(step)
        elif abs(self._clock() - step.sent) > ARRIVES_WITHIN:
            self._save_step(step, StepState.SKIPPED)
            raise _Stop(f"the request to clear {step.name} has had no effect, and is not repeated")

    def _note_as_cleared(self, step: Step) -> None:
        # Unpause after the clear, so that this run starts before the runs that the DAG has missed.
        if step.unpauses:
            self._api.unpause(step.dag_id)
        self._save_step(step, StepState.CLEARED)

    def _follow(self, step: Step) -> None:
        run = self._api.run(step.dag_id, step.run_id)
        if failed := sorted(run.failed_tasks().difference(step.left_out)):
            self._save_step(step, StepState.FAILED, some_of(failed, _NAMED_TASKS))
            raise _Stop(f"{some_of(failed, _NAMED_TASKS)} failed in {step.name}")
        if not run.finished:
            return
        if run.has_succeeded(()):
            self._save_step(step, StepState.SUCCEEDED)
        elif step.left_out:
            self._save_step(step, StepState.INCOMPLETE, some_of(step.left_out, _NAMED_TASKS))
        else:
            self._save_step(step, StepState.FAILED)
            raise _Stop(f"{step.name} has failed again, with no failed task")

    def _save_step(self, step: Step, state: StepState, remark: str = "") -> None:
        self._save(self._plan.with_step(replace(step, state=state, remark=remark)))

    def _save(self, plan: Plan) -> None:
        if plan != self._plan:
            self._store(self._plan, plan)
            self._plan = plan
