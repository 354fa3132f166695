"""Walks upstream from a task, through tasks and across DAGs, to what keeps it from succeeding.

It goes by tasks and not by DAGs: a DAG can pass on another's fault in one branch, and have its own in the next.
"""

from collections.abc import Callable, Hashable, Iterable

from exporter.causes.dag_runs import BROKEN, EXPECTED, PASSED, TaskIds
from exporter.causes.delays import Delays, is_tried_again
from exporter.causes.graph import Edge, EdgeKind
from exporter.causes.origin import Origin, Origins, Trouble
from exporter.causes.run_graph import Awaited
from exporter.causes.stoppages import Stoppages
from exporter.checks.model import AirflowVerdicts
from exporter.model.assets import AssetCondition
from exporter.model.facts import NO_STATE, Run, Task
from exporter.model.waiting import WAITING_STATES
from exporter.problems import kinds
from exporter.problems.problem import Problem, problem_id
from exporter.settings import MINUTE
from exporter.stats.timing.model import RunningRun

_DEEPEST = 100
"""Of nested questions, which keeps within Python's stack. Asked upstream first, few nest at all."""
_NOTICED = MINUTE
"""A failure that stood unexplained for this long has been told as a root."""
_ENDED = (*PASSED, *BROKEN)


class Tracer:
    """Every answer is empty where nothing explains the trouble."""

    def __init__(self, airflow: AirflowVerdicts, problems: Iterable[Problem]) -> None:
        self._airflow, self._runs, self._graph = airflow, airflow.run_graph, airflow.graph
        self._stoppages, self.delays = Stoppages(airflow, problems), Delays(airflow.run_graph)
        self._answers: dict[Hashable, Origins] = {}
        self._open_waits: dict[Run, list[Task]] = {}
        self._depth = 0

    def of_failure(self, run: Run) -> Origins:
        """Empty if the run also fails in a task of its own."""
        failed = [task for task in self._runs.of(run.dag_id).tasks(run).values() if task.failed]
        if not failed:
            return self.of_failed_waits(run)
        each = [self.of_wait(run, task.task_id) for task in failed]
        return _together(each) if all(each) else {}

    def of_failed_waits(self, run: Run) -> Origins:
        return _together(self.of_wait(run, task.task_id) for task in self.failed_waits(run))

    def of_open_waits(self, run: Run) -> Origins:
        return _together(self.of_wait(run, task.task_id) for task in self.open_waits(run))

    def of_rerun(self, run: Run) -> Origins:
        """The fixes for which a run that goes on was cleared."""
        found: Origins = {}
        for task in self._waiting_tasks(run) if run.clears else ():
            if not task.failed and is_tried_again(task, 0):
                for other, task_ids, _ in self._runs.awaited(run, task.task_id):
                    origins = self.delays.origins(other, task_ids, run.due)
                    found |= {origin: other.dag_id for origin in origins if origin.trouble is Trouble.FIXED}
        return found

    def failed_waits(self, run: Run) -> list[Task]:
        """A run's timeout fails no task: it skips those that are unfinished, or leaves them as they are."""
        tasks = self._waiting_tasks(run)
        if run.state != "failed" or any(task.failed for task in self._runs.of(run.dag_id).tasks(run).values()):
            return [task for task in tasks if task.failed]
        ended = run.ended or self._airflow.now
        return [
            task
            for task in tasks
            if task.state not in ("success", NO_STATE, *BROKEN) and (task.ended or ended) >= ended - _NOTICED
        ]

    def open_waits(self, run: Run) -> list[Task]:
        if run not in self._open_waits:
            runs = self._runs.of(run.dag_id)
            unfinished = [task for task in self._waiting_tasks(run) if task.state not in _ENDED]
            self._open_waits[run] = [task for task in unfinished if not runs.parents_in_the_way(run, task)]
        return self._open_waits[run]

    def waits_for_unfinished(self, run: Run, task_id: str) -> bool:
        return any(
            other.state == "running" and self._runs.of(other.dag_id).succeeded_at(other, task_ids) is None
            for other, task_ids, _ in self._runs.awaited(run, task_id)
        )

    def of_wait(self, run: Run, task_id: str) -> Origins:
        """For a task that waits for another DAG, or has failed in doing so."""
        return self._once(("wait", run, task_id), lambda: self._of_wait(run, task_id))

    def of_length(self, running: RunningRun) -> Origins:
        """Empty if the run's own work accounts for its running long."""
        return self._once(("length", running.run), lambda: self._of_length(running))

    def of_start(self, dag_id: str) -> Origins:
        """Why the trigger or the assets that should start it have not come."""
        return self._once(("start", dag_id), lambda: self._of_start(dag_id))

    def of_full_dag(self, dag_id: str) -> Origins:
        """Why the runs that fill its `max_active_runs` do not end."""
        running = self._airflow.dags[dag_id].timing.running
        return _together(self.of_length(each) if each.long else self.of_open_waits(each.run) for each in running)

    def of_tasks(self, run: Run, task_ids: TaskIds, since: float) -> Origins:
        """Why these tasks, or the whole run, have not succeeded, or had not at `since`."""
        found: Iterable[Origin] = ()
        if self._runs.of(run.dag_id).succeeded_at(run, task_ids) is None:
            found = self._once(("tasks", run, task_ids), lambda: self._in_the_way(run, task_ids))
            if any(origin.trouble is Trouble.SLOW for origin in found) and self._only_looks_slow(run, task_ids, since):
                found = [origin for origin in found if origin.trouble is not Trouble.SLOW or origin.run != run]
        return dict.fromkeys(found or self.delays.origins(run, task_ids, since), run.dag_id)

    def of_delivery(self, run: Run, task_ids: TaskIds) -> Origins:
        """As `of_tasks`, with what lies ahead: it will hold up a wait that has not begun, or a run that is not due."""
        return self._once(("delivery", run, task_ids), lambda: self._of_delivery(run, task_ids))

    def _only_looks_slow(self, run: Run, task_ids: TaskIds, since: float) -> bool:
        """A run that is cleared while it goes on keeps its start, and so is long from the first moment."""
        waits = self._graph.waits_of(run.dag_id)
        running = (each for each in self._airflow.dags[run.dag_id].timing.running if each.run == run)
        return self.delays.was_redone(run, task_ids, since) and not any(
            _own_work_is_slow(each, waits) for each in running
        )

    def _of_delivery(self, run: Run, task_ids: TaskIds) -> Origins:
        runs, found = self._runs.of(run.dag_id), self.of_tasks(run, task_ids, run.due)
        if run.finished or _has_a_fault(found) or runs.succeeded_at(run, task_ids):
            return found
        tasks, ahead = runs.tasks(run), []
        for task_id in self._graph.waits_of(run.dag_id).keys() & runs.lineage(run, task_ids):
            if task_id not in tasks or tasks[task_id].state == NO_STATE:
                ahead += self._runs.awaited(run, task_id)
        if run.state == EXPECTED:
            found |= self._of_unstarted(run._replace(due=min(run.due, self._airflow.now)))
            for edge in () if found or runs.on_a_clock else self._graph.starts_of(run.dag_id):
                delivered, pending = self._runs.deliveries(edge.upstream, edge.upstream_tasks, run.due)
                ahead += (Awaited(other, edge.upstream_tasks) for other in pending if not delivered)
        for other, awaited_tasks, _ in ahead:
            if self._runs.of(other.dag_id).succeeded_at(other, awaited_tasks) is None:
                found |= dict.fromkeys(self.of_delivery(other, awaited_tasks), other.dag_id)
        return dict.fromkeys(found, run.dag_id)

    def _once(self, question: Hashable, work_out: Callable[[], Origins]) -> Origins:
        answer = self._answers.get(question)
        if answer is None and self._depth < _DEEPEST:
            # A cycle that comes back to this question finds no explanation in it.
            self._answers[question] = {}
            self._depth += 1
            answer = self._answers[question] = work_out()
            self._depth -= 1
        return answer or {}

    def _waiting_tasks(self, run: Run) -> list[Task]:
        task_ids = self._graph.waits_of(run.dag_id)
        tasks = self._runs.of(run.dag_id).tasks(run) if task_ids else {}
        return [tasks[task_id] for task_id in task_ids if task_id in tasks]

    def _of_wait(self, run: Run, task_id: str) -> Origins:
        runs = self._runs.of(run.dag_id)
        task = runs.tasks(run).get(task_id)
        gave_up = (task.ended if task else None) or (run.ended if run.finished else None)
        if absent := self._graph.absent.get((run.dag_id, task_id)):
            return dict.fromkeys(self._stoppages.of_absent(absent, gave_up or self._airflow.now), absent)
        found: Origins = {}
        for other, task_ids, _ in self._runs.awaited(run, task_id):
            found |= self.of_tasks(other, task_ids, gave_up or runs.ready_at(run, task_id))
            if gave_up and not found and self._runs.of(other.dag_id).succeeded_at(other, task_ids):
                found = dict.fromkeys(self.delays.marked_by_hand(other, gave_up), other.dag_id)
        if not gave_up:
            return {} if task and not _has_a_fault(found) and self._outstays(run, task) else found
        # Mere lateness pages nobody, nor does a retry, so neither may hide a failure that nobody has been told of.
        return {
            origin: nearest
            for origin, nearest in found.items()
            if origin.moved > gave_up + _NOTICED or not self.delays.needed_nobody(origin, gave_up)
        }

    def _outstays(self, run: Run, task: Task) -> bool:
        """Whatever delayed it is over, so it now waits for a reason of its own."""
        waits = task.state in ("running", *WAITING_STATES)
        return waits and self._runs.should_have_passed(run, task.task_id)

    def _in_the_way(self, run: Run, task_ids: TaskIds) -> Origins:
        runs = self._runs.of(run.dag_id)
        if run.state == EXPECTED or run.state == "queued":
            found = self._of_unstarted(run)
            if found or run.state == EXPECTED:
                return found
        own_failure = {Origin(Trouble.FAILED, run.dag_id, run): run.dag_id}
        if run.state == "failed" and not runs.tasks(run):
            # Too old for its tasks to be held.
            waits = self._graph.waits_of(run.dag_id)
            return _together(self.of_wait(run, task_id) for task_id in waits) or own_failure

        found = {}
        for task in runs.frontier(run, task_ids):
            if task.failed:
                found |= self.of_wait(run, task.task_id) or own_failure
            elif task.state == "skipped":
                found |= dict.fromkeys(self._stoppages.of_skip(run) if task.task_id in task_ids else (), run.dag_id)
            elif not run.finished and (runs.facts.structure or task.state != NO_STATE):
                found |= self._of_unfinished(run, task)
        if not found and run.state == "failed":
            return self.of_failure(run) or own_failure
        return found

    def _of_unfinished(self, run: Run, task: Task) -> Origins:
        # A task that was just cleared looks stuck until the scheduler comes round.
        just_cleared = task.state == NO_STATE and task.try_number > 0 and not self._airflow.dags[run.dag_id].dag.paused
        found = dict.fromkeys(() if just_cleared else self._stoppages.of_task(run, task.task_id), run.dag_id)
        if task.task_id in self._graph.waits_of(run.dag_id):
            found |= self.of_wait(run, task.task_id)
        if _has_a_fault(found):
            return found
        if task.state != "running" and (unimportable := self._stoppages.of_import(run.dag_id)):
            return dict.fromkeys(unimportable, run.dag_id)
        for running in self._airflow.dags[run.dag_id].timing.running:
            if running.long and running.run == run and not self.of_length(running):
                slow = problem_id(kinds.RUNNING_LONG, run.dag_id, run.run_id)
                return {Origin(Trouble.SLOW, run.dag_id, run, slow): run.dag_id}
        return found

    def _of_unstarted(self, run: Run) -> Origins:
        if run.due > self._airflow.now:
            return {}
        verdict = self._airflow.dags[run.dag_id]
        if run.state == EXPECTED and (upstream := self.of_start(run.dag_id)):
            return upstream
        if stopped := self._stoppages.of_start(run):
            return dict.fromkeys(stopped, run.dag_id)
        running = verdict.timing.running
        if verdict.dag.max_active_runs and len(running) >= verdict.dag.max_active_runs:
            return _together(self.of_tasks(each.run, (), each.run.due) for each in running)
        return {}

    def _of_length(self, running: RunningRun) -> Origins:
        run, waits = running.run, self._graph.waits_of(running.run.dag_id)
        if not waits or _own_work_is_slow(running, waits.keys()):
            return {}
        found = self.of_open_waits(run) | self.of_failed_waits(run)
        if _has_a_fault(found):
            return found
        if any(self._outstays(run, task) for task in self.open_waits(run)):
            return {}
        runs = self._runs.of(run.dag_id)
        for task in self._waiting_tasks(run):
            for other, task_ids, _ in self._runs.awaited(run, task.task_id) if task.state == "success" else ():
                delays = self.delays.origins(other, task_ids, runs.ready_at(run, task.task_id))
                found |= dict.fromkeys(delays, other.dag_id)
        return found

    def _of_start(self, dag_id: str) -> Origins:
        verdict, edges = self._airflow.dags[dag_id], self._graph.starts_of(dag_id)
        if verdict.dag.paused or not edges:
            return {}

        def of_assets(condition: AssetCondition | str) -> Origins:
            if isinstance(condition, str):
                each, needs_all = [self._of_starter(edge) for edge in edges if edge.asset == condition], False
            else:
                each, needs_all = [of_assets(part) for part in condition.parts], condition.needs_all
            return _together(each) if needs_all or all(each) else {}

        found = _together(self._of_starter(edge) for edge in edges if edge.kind is EdgeKind.TRIGGER)
        return found | of_assets(wait.awaited) if (wait := verdict.stops.asset_wait) else found

    def _of_starter(self, edge: Edge) -> Origins:
        pending = self._runs.yet_to_start(edge)
        return _together(self.of_tasks(run, edge.upstream_tasks, run.due) for run in pending)


def _together(each: Iterable[Origins]) -> Origins:
    return {origin: nearest for origins in each for origin, nearest in origins.items()}


def _has_a_fault(origins: Origins) -> bool:
    return any(origin.trouble <= Trouble.SLOW for origin in origins)


def _own_work_is_slow(running: RunningRun, waits: Iterable[str]) -> bool:
    waiting = set(waits)
    if running.usual is None:
        working = (step for step in running.steps if step.task.state == "running" and step.task.task_id not in waiting)
        return any((step.duration or 0) > running.limit for step in working)
    excesses = [(step.excess or 0, step.critical) for step in running.steps if step.task.task_id not in waiting]
    on_the_path = sum(excess for excess, critical in excesses if critical)
    return max([on_the_path, *(excess for excess, _ in excesses)]) > running.limit - running.usual
