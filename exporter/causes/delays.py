"""Explains a delay when nothing is broken any more, by finding the upstream run that was cleared or ran late."""

from exporter.causes.dag_runs import EXPECTED, LATE_MARGIN, TaskIds
from exporter.causes.origins import Origin, Trouble
from exporter.causes.walk import Walk, step
from exporter.model.facts import NO_STATE, Run, Task


def is_tried_again(task: Task, since: float = 0) -> bool:
    """Whether the task was cleared, or has a repeat try that is scheduled, is queued, or started after `since`.

    Being `up_for_retry` is not enough. Once the new try is scheduled, a manual clear and a retry look alike.
    """
    if task.state == NO_STATE:
        return task.try_number > 0
    return task.retries > 0 and (task.state in ("scheduled", "queued") or (task.started or 0) > since)


def was_restarted(run: Run, since: float) -> bool:
    """Whether the run was cleared.

    Airflow counts clears only from 2.8, so a run also counts if it started after `since` and well after it was due.
    """
    return bool(run.clears) or (run.started or run.queued or 0) > max(since, run.due + LATE_MARGIN)


class Delays(Walk):
    """Searches upstream for the runs that delayed a task because they were cleared, retried or late."""

    deepest = 50

    @step(unknown=lambda _: set[Origin]())
    def origins(self, run: Run, task_ids: TaskIds, since: float) -> set[Origin]:
        """Returns the runs that delayed these tasks past `since` by being cleared, retried or late.

        Upstream runs are preferred to `run` itself. The set is empty if there was no delay.
        """
        runs = self.runs.of(run.dag_id)
        succeeded = runs.succeeded_at(run, task_ids)
        if run.state == EXPECTED or (run.finished if succeeded is None else succeeded <= since):
            return set()
        redone = self.was_redone(run, task_ids, since)
        upstream = {origin for fed in self.runs.feeders(run) for origin in self.origins(*fed[:2], fed.run.due)}
        if not redone and not runs.is_late(run, task_ids, succeeded or self.now):
            return upstream
        awaited, cleared_for = self._origins_of_waits(run, task_ids)
        upstream |= awaited
        if redone:
            # A fix from before the wait began caused the delay only if this run was then cleared because of it.
            # Nor does an automatic retry upstream explain why a person cleared this run.
            recent = (each for each in upstream if each.moved > since and not (run.clears and self._was_retried(each)))
            upstream = cleared_for | {each._replace(trouble=Trouble.FIXED) for each in recent}
            return upstream or {Origin(Trouble.FIXED, run.dag_id, run, moved=succeeded or self.now)}
        moved = succeeded or max((task.started or 0 for task in runs.tasks(run).values()), default=0)
        return upstream or {Origin(Trouble.LATE, run.dag_id, run, moved=moved)}

    def _was_retried(self, origin: Origin) -> bool:
        return origin.trouble is Trouble.FIXED and self.needed_nobody(origin, origin.moved)

    def _origins_of_waits(self, run: Run, task_ids: TaskIds) -> tuple[set[Origin], set[Origin]]:
        """Returns the cleared or late runs that delayed the sensors among `task_ids` and their upstream tasks.

        The second set is a subset of the first: the runs that were fixed, and whose sensor was then tried again.
        """
        runs, upstream = self.runs.of(run.dag_id), set[Origin]()
        cleared_for: set[Origin] = set()
        for task_id, awaited in self.waits_before(run, task_ids):
            found = self.origins(awaited.run, awaited.task_ids, run.due)
            upstream |= found
            if (task := runs.past_task(run, task_id)) and is_tried_again(task):
                cleared_for |= {origin for origin in found if origin.trouble is Trouble.FIXED}
        return upstream, cleared_for

    def was_redone(self, run: Run, task_ids: TaskIds, since: float) -> bool:
        """Whether the run was restarted, or one of `task_ids` or their upstream tasks was tried again."""
        if was_restarted(run, since):
            return True
        runs = self.runs.of(run.dag_id)
        tried_again = {task.task_id for task in runs.facts.tasks.get(run.id, ()) if is_tried_again(task, since)}
        return bool(tried_again and tried_again & runs.lineage(run, task_ids))

    def needed_nobody(self, origin: Origin, moment: float) -> bool:
        """Whether `origin`'s run needed no manual fix: it was only late, or Airflow had retried it by `moment`."""
        run = origin.run
        if origin.trouble is not Trouble.FIXED or run is None or run.clears:
            return origin.trouble is Trouble.LATE
        retried = [task for task in self.runs.of(run.dag_id).facts.tasks.get(run.id, ()) if is_tried_again(task)]
        touched_since = (run.started or 0) > moment or any(
            task.state == NO_STATE or (task.started or 0) > moment for task in retried
        )
        return bool(retried) and not touched_since

    def marked_by_hand(self, run: Run, since: float) -> set[Origin]:
        """Returns the run as a delay's cause if its failed task seems to have been marked successful after `since`.

        Otherwise the set is empty. A marked task keeps its end time, so only the run's own times show the change.
        """
        # A run that was not yet due at `since` has merely started.
        restarted = run.due <= since < (run.started or run.queued or 0)
        closed_later = (run.ended or 0) > since and self.runs.of(run.dag_id).closed_after_its_tasks(run)
        if restarted or closed_later:
            return {Origin(Trouble.FIXED, run.dag_id, run, moved=run.ended or self.now)}
        return set()
