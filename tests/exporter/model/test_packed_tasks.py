import tracemalloc

import pytest

from exporter.model.facts import Region, Task
from exporter.model.packed_tasks import PackedTasks, ids_of, pack

IDS = [f"model_{number:04}" for number in range(500)]


def green_run(start):
    return tuple(
        Task(name, "success", start + n, start + n + 0.5, succeeded=1, success_seconds=0.5 + n / 1e6, try_number=1)
        for n, name in enumerate(IDS)
    )


def bad_run(start):
    failed = Task(IDS[1], "failed", start, start + 9, 4, 3, map_index=2, region=Region("a", 2), last_ended=start + 9)
    return (green_run(start)[0], failed, *(Task(name, "upstream_failed", None, None, blocked=1) for name in IDS[2:]))


@pytest.mark.parametrize("tasks", [green_run(86400.0), bad_run(86400.0)], ids=["green", "bad"])
def test_they_read_as_the_tasks_that_were_packed(tasks):
    packed = pack(tasks, [(), pack(green_run(0.0), [])])
    assert isinstance(packed, PackedTasks)
    assert (list(packed), len(packed), list(ids_of(packed))) == (list(tasks), 500, IDS)
    assert (packed[1].duration, packed[-1], packed[1:3]) == (tasks[1].duration, tasks[-1], tasks[1:3])
    assert packed == tasks
    assert tasks == packed
    assert packed != green_run(1.0)


def test_a_further_run_takes_little_more_than_its_times():
    first = pack(green_run(0.0), [])
    tracemalloc.start()
    later = [pack(green_run(day * 86400.0), [first]) for day in range(1, 21)]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    # Two times of 8 bytes each, against 176 bytes for a `Task` alone.
    assert held / (len(later) * len(IDS)) < 60
