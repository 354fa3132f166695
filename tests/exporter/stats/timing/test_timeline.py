import pytest
from hypothesis import given
from hypothesis import strategies as st

from exporter.model.facts import ACTIVE_TASK_STATES, FINISHED_TASK_STATES, NO_STATE
from tests.support.facts import NOW, run, task
from tests.support.timing import FORK, FORK_EDGES, daily, executed, timing_of

GAPPED = {"get_bookings": (10, 1210), "get_reviews": (10, 610), "build_report": (1240, 2140)}


def steps_of(tasks_by_run, edges, after=10_000):
    return {step.task.task_id: step for step in timing_of(tasks_by_run, edges).timing(NOW + after).steps}


def critical(steps):
    return [name for name, step in steps.items() if step.critical]


def test_tasks_come_in_dependency_order_with_chains_kept_together():
    edges = {"z_start": ["b1", "a1"], "a1": ["a2"], "b1": ["b2"], "a2": ["end"], "b2": ["end"], "end": []}
    assert list(steps_of(executed(NOW, dict.fromkeys(edges, ())), edges)) == ["z_start", "a1", "a2", "b1", "b2", "end"]


def test_with_no_edges_tasks_come_by_start_and_no_wait_or_path_is_claimed():
    steps = steps_of(executed(NOW, {"a": (), "b": (50,), "c": (10, 40)}), None, after=80)
    assert [(name, *step[1:4], step.critical) for name, step in steps.items()] == [
        ("c", 10, 30, None, False),
        ("b", 50, 30, None, False),
        ("a", None, None, None, False),
    ]


@pytest.mark.parametrize(
    ("so_far", "after", "finish", "current"),
    [
        pytest.param([(), (), ()], 2, 2140, "get_bookings", id="nothing has started"),
        pytest.param([(10,), (10,), ()], 300, 2140, "get_bookings", id="on time"),
        pytest.param([(10,), (10, 610), ()], 5000, 5000 + 30 + 900, "get_bookings", id="a task is over usual"),
        pytest.param([(10,), (900,), ()], 1000, 900 + 600 + 30 + 900, "get_reviews", id="the other chain is late"),
        pytest.param([(10, 400), (10, 610), ()], 3000, 3000 + 900, "build_report", id="a task is kept waiting"),
        pytest.param([(10, 400), (10, 610), (640,)], 700, 640 + 900, "build_report", id="ahead of time"),
        pytest.param([(10, 400), (10, 610), (640,)], 9000, 9000, "build_report", id="the last task hangs"),
    ],
)
def test_expected_finish(so_far, after, finish, current):
    runs = daily(GAPPED) | executed(NOW, dict(zip(GAPPED, so_far, strict=True)))
    [running] = timing_of(runs, FORK_EDGES).timing(NOW + after).running
    assert (running.expected_finish - NOW, running.current_task) == (finish, current)


@pytest.mark.parametrize(
    ("so_far", "after", "finish"),
    [([(10,), (10, 610), ()], 5000, 5000 + 930), ([(), (), ()], 5, 2140), ([(), (), ()], 5000, 5000)],
)
def test_with_no_edges_a_running_task_is_followed_by_what_usually_follows_it(so_far, after, finish):
    runs = daily(GAPPED) | executed(NOW, dict(zip(GAPPED, so_far, strict=True)))
    assert timing_of(runs).timing(NOW + after).running[0].expected_finish == NOW + finish


def test_a_task_that_awaits_a_retry_starts_afresh():
    tasks = [task("get_bookings", "up_for_retry", NOW), task("get_reviews", "skipped"), task("build_report", NO_STATE)]
    [running] = timing_of(daily(FORK) | {run("running", NOW): tasks}, FORK_EDGES).timing(NOW + 1000).running
    assert running.expected_finish == NOW + 1000 + 1200 + 900


def test_no_time_is_allowed_for_a_task_that_is_mostly_skipped():
    runs = executed(NOW, {"get_bookings": (), "get_reviews": (0,), "build_report": ()})
    for number, (each, tasks) in enumerate(daily(FORK).items()):
        ends = task("build_report", "success", each.due + 600, each.due + 1500)
        runs[each] = [task("get_bookings", "skipped"), tasks[1], ends] if number else tasks
    assert timing_of(runs, FORK_EDGES).timing(NOW + 100).running[0].expected_finish == NOW + 1500


def test_a_mapped_task_goes_on_while_any_instance_does():
    mapped = task("files", "failed", NOW + 5, None, instances=40)
    step = steps_of({run("running", NOW): [mapped]}, {"files": []}, after=65)["files"]
    assert (step.offset, step.duration) == (5, 60)


def test_the_path_passes_through_tasks_that_were_skipped_or_are_not_in_the_run():
    edges = {"first": ["skipped"], "skipped": ["added_since"], "added_since": ["last"]}
    tasks = [
        task("first", "success", NOW, NOW + 10),
        task("skipped", "skipped", None, NOW + 12),
        task("last", "success", NOW + 15, NOW + 30),
        task("removed_since", "success", NOW + 1, NOW + 4),
    ]
    steps = steps_of({run(due=NOW): tasks}, edges)
    assert {name: step.wait for name, step in steps.items()} == {
        "first": 0,
        "skipped": None,
        "last": 3,
        "removed_since": None,
    }
    assert critical(steps) == ["first", "last"]


def test_a_task_that_needs_one_upstream_was_not_held_up_by_the_other():
    steps = steps_of(executed(NOW, FORK | {"build_report": (620, 2000)}), FORK_EDGES)
    assert (critical(steps), steps["build_report"].wait) == (["get_reviews", "build_report"], 20)


def test_tasks_from_before_a_clear_are_not_placed_in_the_run():
    spans = {"get_bookings": (-9000, -7800), "get_reviews": (-9000, -8400), "build_report": (7, 907)}
    steps = steps_of(executed(NOW, spans), FORK_EDGES)
    assert [step[1:4] for step in steps.values()] == [(None, 1200, None), (None, 600, None), (7, 900, 7)]
    assert critical(steps) == ["build_report"]


def test_a_chain_of_two_thousand_tasks():
    names = [f"t{number}" for number in range(2000)]
    edges = {name: names[at + 1 : at + 3] for at, name in enumerate(names)}
    past = daily({name: (at * 10, at * 10 + 9) for at, name in enumerate(names)}, 5)
    [running] = timing_of(past | executed(NOW, dict.fromkeys(names, ())), edges).timing(NOW).running
    assert [step.task.task_id for step in running.steps if step.critical] == names
    assert running.expected_finish == NOW + 19_999


_names = st.sampled_from("abcde")
_moments = st.none() | st.floats(NOW - 100, NOW + 3000)
_states = st.sampled_from((*ACTIVE_TASK_STATES, *FINISHED_TASK_STATES, NO_STATE))
_tasks = st.lists(
    st.builds(task, _names, _states, _moments, _moments, instances=st.integers(1, 2)), unique_by=lambda each: each[0]
)


@given(st.dictionaries(_names, st.lists(_names)), _tasks, st.sampled_from(("queued", "running", "failed")), _moments)
def test_cycles_and_odd_dates_give_no_negative_time_and_no_finish_in_the_past(edges, tasks, state, started):
    past = daily({"a": (1, 50), "b": (60, 900), "c": (5, 20)})
    timing = timing_of(past | {run(state, NOW, started=started): tasks}, edges).timing(NOW + 2000)
    assert sorted(step.task.task_id for step in timing.steps) == sorted(each.task_id for each in tasks)
    assert all(figure is None or figure >= 0 for step in timing.steps for figure in step[1:5])
    assert all(running.earliest_finish >= NOW + 2000 for running in timing.running)
