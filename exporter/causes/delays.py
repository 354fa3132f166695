"""What is left of a fault that has gone: runs that were cleared or are late, and the runs that waited for them."""

from exporter.causes.dag_runs import EXPECTED, LATE_MARGIN, TaskIds
from exporter.causes.origin import Origin, Trouble
from exporter.causes.outlook import DEEPEST
from exporter.causes.run_graph import RunGraph
from exporter.model.facts import NO_STATE, Run, Task
from exporter.settings import MINUTE


class Delays:
    def __init__(self, runs: RunGraph) -> None:
        self._runs = runs
        self._known: dict[tuple[Run, TaskIds, float], set[Origin]] = {}
        self._depth = 0

    def origins(self, run: Run, task_ids: TaskIds, since: float) -> set[Origin]:
        """Why these tasks had not succeeded at `since`, though nothing is wrong with them now."""
        key = run, task_ids, since
        if key not in self._known and run.state != EXPECTED and self._depth < DEEPEST:
            self._known[key] = set()
            self._depth += 1
            self._known[key] = self._origins(run, task_ids, since)
            self._depth -= 1
        return self._known.get(key, set())

    def was_redone(self, run: Run, task_ids: TaskIds, since: float) -> bool:
        """Airflow counts clears only from 2.8 on, and only of runs that had finished."""
        if run.clears or (run.started or run.queued or 0) > max(since, run.due + LATE_MARGIN):
            return True
        runs = self._runs.of(run.dag_id)
        tried_again = {task.task_id for task in runs.facts.tasks.get(run.id, ()) if is_tried_again(task, since)}
        return bool(tried_again and tried_again & runs.lineage(run, task_ids))

    def needed_nobody(self, origin: Origin, moment: float) -> bool:
        """It was only late, or Airflow had tried it again by itself at that moment."""
        run = origin.run
        if origin.trouble is not Trouble.FIXED or run is None or run.clears:
            return origin.trouble is Trouble.LATE
        retried = [task for task in self._runs.of(run.dag_id).facts.tasks.get(run.id, ()) if is_tried_again(task, 0)]
        touched_since = (run.started or 0) > moment or any(
            task.state == NO_STATE or (task.started or 0) > moment for task in retried
        )
        return bool(retried) and not touched_since

    def marked_by_hand(self, run: Run, since: float) -> set[Origin]:
        """A failed task that is marked as a success keeps its end, so only the run shows that it was touched."""
        tasks = self._runs.of(run.dag_id).facts.tasks.get(run.id, ())
        last_end = max((task.ended or 0 for task in tasks), default=self._runs.now)
        # One that was not yet due has only started.
        restarted = run.due <= since < (run.started or run.queued or 0)
        closed_later = (run.ended or 0) > max(since, last_end + MINUTE)
        if restarted or closed_later:
            return {Origin(Trouble.FIXED, run.dag_id, run, moved=run.ended or self._runs.now)}
        return set()

    def _origins(self, run: Run, task_ids: TaskIds, since: float) -> set[Origin]:
        runs = self._runs.of(run.dag_id)
        succeeded = runs.succeeded_at(run, task_ids)
        if succeeded is not None and succeeded <= since:
            return set()
        if succeeded is None and run.finished:
            return set()
        redone = self.was_redone(run, task_ids, since)
        behind = redone or runs.is_late(run, task_ids, succeeded or self._runs.now)
        earlier = {origin for fed in self._runs.feeders(run) for origin in self.origins(*fed[:2], fed.run.due)}
        if not behind:
            return earlier
        cleared_for: set[Origin] = set()
        if waits := self._runs.graph.waits_of(run.dag_id):
            for task_id in waits.keys() & runs.lineage(run, task_ids):
                task = runs.past_task(run, task_id)
                for awaited in self._runs.awaited(run, task_id):
                    found = self.origins(awaited.run, awaited.task_ids, run.due)
                    earlier |= found
                    if task and is_tried_again(task, 0):
                        cleared_for |= {origin for origin in found if origin.trouble is Trouble.FIXED}
        if redone:
            # What was put right before the wait began has caused it only if this run was then cleared for it.
            earlier = cleared_for | {each._replace(trouble=Trouble.FIXED) for each in earlier if each.moved > since}
            return earlier or {Origin(Trouble.FIXED, run.dag_id, run, moved=succeeded or self._runs.now)}
        moved = succeeded or max((task.started or 0 for task in runs.tasks(run).values()), default=0)
        return earlier or {Origin(Trouble.LATE, run.dag_id, run, moved=moved)}


def is_tried_again(task: Task, since: float) -> bool:
    if task.state == NO_STATE:
        return task.try_number > 0
    return task.retries > 0 and (task.state in ("scheduled", "queued") or (task.started or 0) > since)
