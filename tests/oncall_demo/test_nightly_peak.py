"""The healthy warehouse for a week, with a job that takes every worker each night."""

import pytest

from oncall_demo.world import planner
from oncall_demo.world.build import build_world
from oncall_demo.world.scenario import Scenario
from oncall_demo.world.specs import DAY, HOUR, MINUTE, Clock, DagSpec, TaskSpec
from tests.oncall_demo.watching import at, watching

MONDAY = int(at("2027-03-01T00:00:00"))
PEAK_BEGINS = 2 * HOUR
WORKER_SLOTS = 16


@pytest.fixture
def world_with_a_peak(monkeypatch):
    def build(lasting):
        """`rebuild_indexes` runs on every slot. A task that is queued meanwhile starts once that is over."""
        usual_tries = planner._tries

        def tries(ready, seconds, fate, dice):
            first, *later = usual_tries(ready, seconds, fate, dice)
            into_the_peak = (first.queued - PEAK_BEGINS) % DAY
            if seconds > DAY / 2:
                return (first._replace(ended=first.queued - into_the_peak + lasting),)
            wait = lasting - into_the_peak if into_the_peak < lasting else 0
            return first._replace(started=first.started + wait, ended=first.ended + wait), *later

        monkeypatch.setattr(planner, "_tries", tries)
        world = build_world(Scenario.ALL_WELL, MONDAY)
        # Its length only marks the task for `tries`: no other task is as long.
        rebuild = TaskSpec("rebuild", DAY / MINUTE, copies=WORKER_SLOTS)
        world.dags["rebuild_indexes"] = DagSpec("rebuild_indexes", "data-eng", (), Clock(DAY, PEAK_BEGINS), (rebuild,))
        return world

    return build


def watch_a_week(world, lasting, folder, in_the_peak, otherwise):
    """Returns the pages, and the longest that any task was seen queued."""
    pages, longest_wait, now = set(), 0, MONDAY
    with watching(world, MONDAY, folder) as evaluation_at:
        while now < MONDAY + 7 * DAY:
            evaluation = evaluation_at(now)
            pages |= {problem.id for problem in evaluation.problems if problem.severity == "page"}
            longest_wait = max(longest_wait, *(queue.oldest for queue in evaluation.airflow.value.queues))
            into_the_peak = (now - PEAK_BEGINS) % DAY
            now += in_the_peak if into_the_peak < lasting else min(otherwise, DAY - into_the_peak)
    return pages, longest_wait


def test_a_nightly_peak_that_fills_every_worker_pages_nobody(world_with_a_peak, tmp_path):
    lasting = 50 * MINUTE
    # One look a night falls just as the peak ends, when nothing runs and the queued tasks have yet to start.
    pages, longest_wait = watch_a_week(world_with_a_peak(lasting), lasting, tmp_path, lasting // 2, 12 * HOUR)
    assert longest_wait > 40 * MINUTE
    assert pages == set()
