from alerting.store.store import StateStore
from alerting.tracebacks.cache import CAPACITY, TracebackCache
from alerting.tracebacks.trace import Attempt, Trace

LINE = Trace(headline="OSError", text="")
FULL = Trace(headline="OSError: disk", text="Traceback")


def attempt(number):
    return Attempt("etl", "r" * 5000, f"task{number}", -1, 1, "")


def add(folder, now, trace, *numbers):
    with StateStore(folder, lambda: now).transaction() as state:
        TracebackCache(state).add({attempt(number).keys[0]: trace for number in numbers})


def found(folder, *numbers):
    with StateStore(folder).reading() as state:
        return [TracebackCache(state).of(attempt(number)) for number in numbers]


def test_the_newest_are_kept(tmp_path):
    add(tmp_path, 1, LINE, -1)
    add(tmp_path, 2, LINE, *range(CAPACITY))
    assert found(tmp_path, -1, 0, CAPACITY - 1) == [None, LINE, LINE]


def test_a_try_without_a_traceback_is_not_given_that_of_the_next_try(tmp_path):
    first, second = attempt(0), attempt(0)._replace(try_number=2)
    with StateStore(tmp_path).transaction() as state:
        cache = TracebackCache(state)
        cache.add({second.keys[0]: FULL})
        assert cache.of_each([first, second]) == {second: FULL}


def test_a_poorer_trace_loses_nothing_of_a_better_one(tmp_path):
    add(tmp_path, 1, FULL, 0)
    add(tmp_path, 2, LINE, 0)
    assert found(tmp_path, 0) == [FULL]
    add(tmp_path, 3, Trace(headline="SIGKILL", text="", from_log=True), 0)
    assert found(tmp_path, 0)[0].text == "Traceback"
