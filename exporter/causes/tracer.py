"""Finds the root cause of a wait or a failure, by following the task upstream, within its DAG and across DAGs.

It follows tasks and not whole DAGs, since one branch of a DAG can wait for another DAG while a second branch fails by
itself. A cause counts only if evidence ties it to the symptom. With no such cause the result is empty, and the symptom
is a root cause itself.
"""

from collections.abc import Iterable, Sequence

from exporter.causes.dag_runs import BROKEN, EXPECTED, PASSED, TaskIds
from exporter.causes.delays import Delays, is_tried_again, was_restarted
from exporter.causes.graph import Edge
from exporter.causes.origins import Origin, Origins, Stops, Trouble, has_a_fault, together
from exporter.causes.run_graph import Awaited
from exporter.causes.walk import Walk, step
from exporter.checks.failure_problems import Blame
from exporter.checks.model import AirflowVerdicts
from exporter.model.facts import NO_STATE, Run, Task
from exporter.model.waiting import WAITING_STATES
from exporter.problems import kinds
from exporter.problems.problem import Problem, problem_id
from exporter.settings import MINUTE
from exporter.stats.timing.model import RunningRun
from exporter.stats.timing.timeline import CLOCK_SKEW

_PAGED_WITHIN = MINUTE
"""A failure that has had no known cause for this long has already been paged as a root cause."""
_SHORTEST_TIMEOUT = 30
"""A sensor that fails within this many seconds of becoming ready has crashed, and has not timed out."""
_TIMEOUT_MARGIN = MINUTE
"""A task that was skipped this close to the end of a timed-out run was cut off by the timeout."""
_ENDED = (*PASSED, *BROKEN)


def _nothing(_: Walk) -> Origins:
    return {}


class Tracer(Walk):
    """Finds why a task or a run has not succeeded, by following what it waits for upstream.

    Each `of_` method returns the root causes (`Origins`) of one kind of symptom. They are empty if none was found.
    """

    def __init__(self, airflow: AirflowVerdicts, problems: Iterable[Problem]) -> None:
        super().__init__(airflow)
        self._stops, self._delays = Stops(airflow, problems), Delays(airflow)

    # A run that has failed

    @step(unknown=lambda _: Blame())
    def blame(self, run: Run) -> Blame:
        """Returns the run's tasks that failed because of another DAG.

        If there are any, the result also names a task that hung for a reason of its own, if one did.
        """
        origins = ((task.task_id, self.of_wait(run, task.task_id)) for task in self.failed_waits(run))
        waited = {task: frozenset((each.dag_id, each.task_id) for each in found) for task, found in origins if found}
        return Blame(waited, next(iter(self._hung_tasks(run)), "") if waited else "")

    def of_failure(self, run: Run) -> Origins:
        """Returns a failed run's causes in other DAGs. Empty if the run also failed for a reason of its own."""
        blame = self.blame(run)
        own = blame.hung or any(task.task_id not in blame.waited for task in self._failed_tasks(run))
        return {} if own else self.of_failed_waits(run)

    def of_failed_waits(self, run: Run) -> Origins:
        return together(self.of_wait(run, task.task_id) for task in self.failed_waits(run))

    def _of_failed_waits_before(self, run: Run, task_ids: TaskIds) -> Origins:
        """Returns the causes of the failed sensors that are among these tasks, or upstream of them."""
        on_the_way = self.runs.of(run.dag_id).lineage(run, task_ids)
        waits = (task.task_id for task in self.failed_waits(run) if task.task_id in on_the_way)
        return together(self.of_wait(run, task_id) for task_id in waits)

    def failed_waits(self, run: Run) -> list[Task]:
        """Returns the run's tasks that wait for another DAG and have failed, or were cut off by the run's timeout."""
        tasks = self._waiting_tasks(run)
        if run.state != "failed" or not tasks or self._failed_tasks(run):
            return [task for task in tasks if task.failed]
        return [task for task in tasks if task.state != NO_STATE and self._was_cut_off(run, task, _TIMEOUT_MARGIN)]

    def _failed_tasks(self, run: Run) -> list[Task]:
        return [task for task in self.runs.of(run.dag_id).tasks(run).values() if task.failed]

    def _was_cut_off(self, run: Run, task: Task, margin: float) -> bool:
        """Whether the run's timeout cut the task off.

        A timeout fails no task: it skips unfinished tasks, or leaves them as they are.
        """
        ended = run.ended or self.now
        return task.state not in ("success", *BROKEN) and (task.ended or ended) >= ended - margin

    def _hung_tasks(self, run: Run) -> list[str]:
        """Returns the ids of the tasks, sensors aside, that had overrun their usual time when the run timed out."""
        if run.state != "failed":
            return []
        runs, waits = self.runs.of(run.dag_id), self.graph.waits_of(run.dag_id)
        tasks, only_timed_out = runs.tasks(run), not self._failed_tasks(run)

        def could_run(task: Task) -> bool:
            # A run with a failed task may have ended with no timeout, so a task that never started is no evidence.
            if task.started or task.try_number or not only_timed_out or not runs.facts.structure:
                return bool(task.started or task.try_number)
            return all(tasks[each].state == "success" for each in runs.parents(task.task_id) if each in tasks)

        return [
            task.task_id
            for task in tasks.values()
            if task.task_id not in waits and self._was_cut_off(run, task, _TIMEOUT_MARGIN if only_timed_out else 0)
            if could_run(task) and runs.had_its_usual_time(run, task.task_id, run.ended or self.now)
        ]

    # A task that waits for another DAG

    @step(unknown=_nothing)
    def of_wait(self, run: Run, task_id: str) -> Origins:
        """Returns the upstream causes that keep a task waiting for another DAG, or made it fail while it waited."""
        task = self.runs.of(run.dag_id).tasks(run).get(task_id)
        gave_up = (task.ended if task else None) or (run.ended if run.finished else None)
        if deleted := self.graph.absent.get((run.dag_id, task_id)):
            return self._stops.of_deleted(deleted, gave_up or self.now)
        ready, awaited = self.runs.of(run.dag_id).ready_at(run, task_id), self.runs.awaited(run, task_id)
        if gave_up:
            return together(self._of_failed_wait(each, ready, gave_up) for each in awaited)
        found = together(self.of_tasks(each.run, each.task_ids, ready) for each in awaited)
        return {} if task and not has_a_fault(found) and self._should_have_passed(run, task) else found

    def _of_failed_wait(self, awaited: Awaited, ready: float, gave_up: float) -> Origins:
        """Returns the upstream causes of a sensor's failure. The sensor waited from `ready` until `gave_up`.

        The awaited run is to blame only if the sensor saw that run fail, or timed out after the run would usually have
        finished.
        """
        other, task_ids, _ = awaited
        upstream = self.runs.of(other.dag_id)
        waited_in_vain = gave_up - ready >= _SHORTEST_TIMEOUT and upstream.usually_done_by(other, task_ids, gave_up)
        if not waited_in_vain and not self._may_have_ended_by(other, task_ids, gave_up + CLOCK_SKEW):
            return {}
        found = self.of_tasks(other, task_ids, gave_up)
        succeeded = upstream.succeeded_at(other, task_ids)
        if waited_in_vain and not has_a_fault(found) and (succeeded is None or succeeded > gave_up):
            # A trigger rule can carry a run past a failed wait of its own, which has still made that run late.
            found = dict.fromkeys(self._of_failed_waits_before(other, task_ids), other.dag_id) or found
        if not found and succeeded:
            found = dict.fromkeys(self._delays.marked_by_hand(other, gave_up), other.dag_id)
        # A late or retried run pages nobody, so it may be the cause only once the sensor's failure has been paged.
        return {
            origin: nearest
            for origin, nearest in found.items()
            if origin.moved > gave_up + _PAGED_WITHIN or not self._delays.needed_nobody(origin, gave_up)
        }

    def _may_have_ended_by(self, run: Run, task_ids: TaskIds, moment: float) -> bool:
        """Whether these tasks may have ended by `moment`, so that a sensor could have seen them failed or skipped.

        A retry or a clear overwrites the earlier try's times, so a task that was tried again may have ended too.
        """
        runs = self.runs.of(run.dag_id)
        if run.state == EXPECTED or run.due > moment:
            return False
        if run.id not in runs.facts.tasks:
            return run.finished
        ends = runs.succeeded_at(run, task_ids), run.ended if run.finished else None
        if was_restarted(run, moment) or any(end is not None and end <= moment for end in ends):
            return True
        for task in runs.frontier(run, task_ids):
            # Of a mapped task, one instance can fail long before the last one ends.
            ended = task.started if task.instances > 1 else task.ended
            if task.state in _ENDED and (ended or 0) <= moment:
                return True
        tried_again = {task.task_id for task in runs.tasks(run).values() if task.retries or is_tried_again(task)}
        on_the_way = tried_again and tried_again & runs.lineage(run, task_ids)
        return any(runs.ready_at(run, task_id) <= moment for task_id in on_the_way)

    def _should_have_passed(self, run: Run, task: Task) -> bool:
        """Whether the task still waits although what it waited for has succeeded, so that the fault is its own."""
        return task.state in ("running", *WAITING_STATES) and self.runs.should_have_passed(run, task.task_id)

    def waits_for_a_running_run(self, run: Run, task_id: str) -> bool:
        return any(
            other.state == "running" and self.runs.of(other.dag_id).succeeded_at(other, task_ids) is None
            for other, task_ids, _ in self.runs.awaited(run, task_id)
        )

    def _waiting_tasks(self, run: Run) -> list[Task]:
        task_ids = self.graph.waits_of(run.dag_id)
        tasks = self.runs.of(run.dag_id).tasks(run) if task_ids else {}
        return [tasks[task_id] for task_id in task_ids if task_id in tasks]

    # A run that is still running

    @step(unknown=lambda _: list[Task]())
    def open_waits(self, run: Run) -> list[Task]:
        """Returns the run's tasks that wait for another DAG now, and are not still behind their own upstream tasks."""
        runs = self.runs.of(run.dag_id)
        unfinished = (task for task in self._waiting_tasks(run) if task.state not in _ENDED)
        return [task for task in unfinished if not runs.parents_in_the_way(run, task)]

    def of_open_waits(self, run: Run) -> Origins:
        return together(self.of_wait(run, task.task_id) for task in self.open_waits(run))

    def of_rerun(self, run: Run) -> Origins:
        """Explains a run that was cleared to retry a sensor: returns the awaited upstream runs that had been fixed."""
        found: Origins = {}
        for task in self._waiting_tasks(run) if run.clears else ():
            if not task.failed and is_tried_again(task):
                for other, task_ids, _ in self.runs.awaited(run, task.task_id):
                    origins = self._delays.origins(other, task_ids, run.due)
                    found |= {origin: other.dag_id for origin in origins if origin.trouble is Trouble.FIXED}
        return found

    @step(unknown=_nothing)
    def of_length(self, run: Run) -> Origins:
        """Returns the causes, in other DAGs, of a run's long duration. Empty if its own tasks account for the delay."""
        if not self.graph.waits_of(run.dag_id) or self._own_work_is_slow(run):
            return {}
        found = self.of_open_waits(run) | self.of_failed_waits(run)
        if has_a_fault(found):
            return found
        if any(self._should_have_passed(run, task) for task in self.open_waits(run)):
            return {}
        runs = self.runs.of(run.dag_id)
        for task in self._waiting_tasks(run):
            for other, task_ids, _ in self.runs.awaited(run, task.task_id) if task.state == "success" else ():
                delays = self._delays.origins(other, task_ids, runs.ready_at(run, task.task_id))
                found |= dict.fromkeys(delays, other.dag_id)
        return found

    def _running(self, run: Run) -> RunningRun | None:
        return next((each for each in self.airflow.dags[run.dag_id].timing.running if each.run == run), None)

    def _own_work_is_slow(self, run: Run) -> bool:
        if (running := self._running(run)) is None:
            return False
        waits = self.graph.waits_of(run.dag_id)
        own = [each for each in running.steps if each.task.task_id not in waits]
        if running.usual is None:
            return any((each.duration or 0) > running.limit for each in own if each.task.state == "running")
        on_the_critical_path = sum(each.excess or 0 for each in own if each.critical)
        return max([on_the_critical_path, *(each.excess or 0 for each in own)]) > running.limit - running.usual

    # The tasks that another DAG or a metric needs

    def of_tasks(self, run: Run, task_ids: TaskIds, since: float) -> Origins:
        """Returns why these tasks (or the whole run, if none are given) have not succeeded, or had not by `since`."""
        found: Iterable[Origin] = ()
        if self.runs.of(run.dag_id).succeeded_at(run, task_ids) is None:
            found = self._in_the_way(run, task_ids)
            is_slow = any(origin.trouble is Trouble.SLOW for origin in found)
            # A run that is cleared while running keeps its start time, so it looks slow at once.
            if is_slow and self._delays.was_redone(run, task_ids, since) and not self._own_work_is_slow(run):
                found = [origin for origin in found if origin.trouble is not Trouble.SLOW or origin.run != run]
        return dict.fromkeys(found or self._delays.origins(run, task_ids, since), run.dag_id)

    @step(unknown=_nothing)
    def of_delivery(self, run: Run, task_ids: TaskIds) -> Origins:
        """Returns the root causes that keep these tasks, which produce a product metric's data, from succeeding.

        Unlike `of_tasks`, it also looks ahead: at sensors that have not started, and at runs that are not yet due.
        """
        runs, found = self.runs.of(run.dag_id), self.of_tasks(run, task_ids, run.due)
        if run.finished or has_a_fault(found) or runs.succeeded_at(run, task_ids):
            return found
        tasks = runs.tasks(run)
        ahead = [
            awaited
            for task_id, awaited in self.waits_before(run, task_ids)
            if task_id not in tasks or tasks[task_id].state == NO_STATE
        ]
        if run.state == EXPECTED:
            found |= self._of_unstarted(run._replace(due=min(run.due, self.now)))
            for edge in () if found or runs.on_a_clock else self.graph.starts_of(run.dag_id):
                delivered, pending = self.runs.deliveries(edge.upstream, edge.upstream_tasks, run.due)
                ahead += (Awaited(other, edge.upstream_tasks) for other in pending if not delivered)
        for other, awaited_tasks, _ in ahead:
            if self.runs.of(other.dag_id).succeeded_at(other, awaited_tasks) is None:
                found |= self.of_delivery(other, awaited_tasks)
        if not has_a_fault(found):
            found |= self._stops.of_processes(run)
        return dict.fromkeys(found, run.dag_id)

    @step(unknown=_nothing)
    def _in_the_way(self, run: Run, task_ids: TaskIds) -> Origins:
        runs = self.runs.of(run.dag_id)
        if run.state in (EXPECTED, "queued"):
            found = self._of_unstarted(run)
            if found or run.state == EXPECTED:
                return found
        if run.state == "failed" and not runs.tasks(run):
            # The run is so old that its tasks are no longer in memory.
            waits = self.graph.waits_of(run.dag_id)
            return together(self.of_wait(run, task_id) for task_id in waits) or _own_failure(run)
        found = {}
        for task in runs.frontier(run, task_ids):
            if task.failed:
                found |= self.of_wait(run, task.task_id) or _own_failure(run, task.task_id)
            elif task.state == "skipped":
                found |= self._stops.of_skip(run, task.task_id) if task.task_id in task_ids else {}
            elif not run.finished and (runs.facts.structure or task.state != NO_STATE):
                found |= self._of_unfinished(run, task)
        return found or (self._of_timeout(run, task_ids) if run.state == "failed" else {})

    def _of_timeout(self, run: Run, task_ids: TaskIds) -> Origins:
        """Returns the root causes of a run's timeout, if that timeout is what kept these tasks from succeeding.

        The result is empty if the run only failed in an unrelated branch.
        """
        if not task_ids:
            return self.of_failure(run) or _own_failure(run)
        runs = self.runs.of(run.dag_id)
        if runs.lineage(run, task_ids).intersection(self._hung_tasks(run)):
            return _own_failure(run)
        stopped_short = (
            task.blocked or self._was_cut_off(run, task, _TIMEOUT_MARGIN) for task in runs.frontier(run, task_ids)
        )
        if self._failed_tasks(run) or not any(stopped_short):
            return {}
        return self._of_failed_waits_before(run, task_ids) or self.of_failure(run) or _own_failure(run)

    def _of_unfinished(self, run: Run, task: Task) -> Origins:
        # A task that was just cleared looks stuck until the scheduler picks it up.
        just_cleared = task.state == NO_STATE and task.try_number > 0 and not self.airflow.dags[run.dag_id].dag.paused
        found = {} if just_cleared else self._stops.of_task(run, task.task_id)
        if task.task_id in self.graph.waits_of(run.dag_id):
            found |= self.of_wait(run, task.task_id)
        if has_a_fault(found):
            return found
        if task.state != "running" and (import_error := self._stops.of_import(run.dag_id)):
            return import_error
        if (running := self._running(run)) and running.long and not self.of_length(run):
            slow = problem_id(kinds.RUNNING_LONG, run.dag_id, run.run_id)
            return {Origin(Trouble.SLOW, run.dag_id, run, slow): run.dag_id}
        return found

    # A run that has not started

    def _of_unstarted(self, run: Run) -> Origins:
        if run.due > self.now:
            return {}
        return (
            (self.of_start(run.dag_id) if run.state == EXPECTED else {})
            or self._stops.of_start(run)
            or together(self.of_tasks(other, (), other.due) for other in self.runs_ahead(run.dag_id))
        )

    def of_full_dag(self, dag_id: str) -> Origins:
        """Returns the causes, in other DAGs, that hold up the running runs which fill this DAG's `max_active_runs`."""
        running = self.airflow.dags[dag_id].timing.running
        return together(self.of_length(each.run) if each.long else self.of_open_waits(each.run) for each in running)

    @step(unknown=_nothing)
    def of_start(self, dag_id: str) -> Origins:
        """Returns the upstream causes that keep a trigger or an asset from starting the DAG."""
        if self.airflow.dags[dag_id].dag.paused:
            return {}
        return together(self.ways_to_start(dag_id, self._of_starter, all_of=together, any_of=_if_all_are_held_up))

    def _of_starter(self, edge: Edge) -> Origins:
        found: Origins = {}
        for run in self.runs.yet_to_start(edge):
            task = self.runs.of(run.dag_id).past_task(run, edge.upstream_tasks[0])
            origins = self.of_tasks(run, edge.upstream_tasks, run.due)
            if not origins and task and task.state == "skipped":
                skip = problem_id(kinds.SKIPPED, run.dag_id)
                origins = {Origin(Trouble.STOPPED, run.dag_id, run, skip, task_id=task.task_id): run.dag_id}
            found |= origins
        return found


def _own_failure(run: Run, task_id: str = "") -> Origins:
    return {Origin(Trouble.FAILED, run.dag_id, run, task_id=task_id): run.dag_id}


def _if_all_are_held_up(alternatives: Sequence[Origins]) -> Origins:
    """Merges the causes that block each way of starting a DAG. Empty if one way is not blocked, as one is enough."""
    return together(alternatives) if all(alternatives) else {}
