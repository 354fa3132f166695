"""Stores the tasks of a finished run by column, to save memory."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, overload

from exporter.model.facts import Task

FEWEST_PACKED = 8
"""Runs with fewer tasks are not packed. Each read of packed tasks rebuilds them, and a small run saves too little."""
_FAILED = Task._fields.index("failed")
_to_task = partial(tuple.__new__, Task)


class PackedTasks(Sequence[Task]):
    """A read-only sequence of one run's tasks, stored as one column for each field of `Task`.

    Runs of one DAG share the columns that are equal. Usually only the times differ.
    """

    __slots__ = ("_columns",)

    def __init__(self, tasks: Sequence[Task], like: "PackedTasks | None") -> None:
        columns: list[Sequence[Any]] = []
        for column in map(_compact, zip(*tasks, strict=True)):
            known = (*columns, *(like._columns if like else ()))
            columns.append(next((each for each in known if each == column), column))
        self._columns: tuple[Sequence[Any], ...] = tuple(columns)

    def __len__(self) -> int:
        return len(self._columns[0])

    def __iter__(self) -> Iterator[Task]:
        return map(_to_task, zip(*self._columns, strict=True))

    @overload
    def __getitem__(self, index: int) -> Task: ...

    @overload
    def __getitem__(self, index: slice) -> tuple[Task, ...]: ...

    def __getitem__(self, index: int | slice) -> Task | tuple[Task, ...]:
        return tuple(self)[index] if isinstance(index, slice) else _to_task(each[index] for each in self._columns)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Sequence) and tuple(self) == tuple(other))


def pack(tasks: Sequence[Task], other_runs: Iterable[Sequence[Task]]) -> Sequence[Task]:
    """Returns a run's tasks as `PackedTasks`, to save memory, or unchanged if there are only a few.

    The result shares equal columns with the first packed run in `other_runs`.
    """
    if len(tasks) < FEWEST_PACKED:
        return tasks
    return PackedTasks(tasks, next((each for each in other_runs if isinstance(each, PackedTasks)), None))


def ids_of(tasks: Sequence[Task]) -> Iterable[str]:
    return tasks._columns[0] if isinstance(tasks, PackedTasks) else (task.task_id for task in tasks)


def any_failed(tasks: Sequence[Task]) -> bool:
    """Whether any of the tasks has a failed instance. Packed tasks are not rebuilt to find out."""
    return any(tasks._columns[_FAILED] if isinstance(tasks, PackedTasks) else (task.failed for task in tasks))


def _compact(column: tuple[Any, ...]) -> Sequence[Any]:
    return array("d", column) if all(isinstance(value, float) for value in column) else column
