import random
from statistics import fmean

import pytest

from exporter.model.facts import Task
from exporter.stats.task_totals import TaskTotals


def test_whatever_changes_the_totals_are_those_of_the_tasks_as_they_are():
    chance, totals, runs, since = random.Random(1), TaskTotals(), {}, 0

    def task(task_id):
        failed, ended = chance.random() < 0.2, since + chance.randrange(-20, 60)
        results = {"failed": int(failed), "succeeded": int(not failed), "success_seconds": chance.random() * 100}
        return Task(task_id, "failed" if failed else "success", 0, ended, retries=chance.randrange(2), **results)

    for _ in range(300):
        runs[chance.randrange(8)] = tuple(map(task, chance.sample("abc", k=2)))
        runs.pop(chance.randrange(20), None)
        since += chance.randrange(-5, 10)
        totals.update(runs, since)

        counted = [each for tasks in runs.values() for each in tasks if each.succeeded and each.ended >= since]
        means = {
            task_id: fmean(each.success_seconds for each in counted if each.task_id == task_id)
            for task_id in {each.task_id for each in counted}
        }
        assert totals.mean_durations() == pytest.approx(means, abs=2e-6)
        assert totals.oldest_end() == min((each.ended for each in counted), default=float("inf"))
        assert sum(totals.retries.values()) == sum(each.retries for tasks in runs.values() for each in tasks)
        assert totals.runs_with_failed_tasks == {pk for pk, tasks in runs.items() if any(each.failed for each in tasks)}
