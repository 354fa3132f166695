"""Sorts a DAG's tasks in dependency order, and lists each task's upstream tasks."""

from collections.abc import Mapping


class Graph:
    def __init__(self, downstream: Mapping[str, tuple[str, ...]]) -> None:
        self.order = _dependency_order(downstream)
        rank = {task_id: index for index, task_id in enumerate(self.order)}
        self.upstream: dict[str, list[str]] = {task_id: [] for task_id in self.order}
        """Each task's upstream tasks. Edges to unknown tasks, and edges that would close a cycle, are left out."""
        for parent in self.order:
            for child in downstream[parent]:
                if rank.get(child, -1) > rank[parent]:
                    self.upstream[child].append(parent)


def _dependency_order(downstream: Mapping[str, tuple[str, ...]]) -> list[str]:
    """Returns the task ids with upstream tasks first. The tasks of one chain stay together, and ties go by name."""
    finished: list[str] = []
    seen: set[str] = set()
    children = {child for each in downstream.values() for child in each}
    # Tasks that no root leads to lie on a cycle. They are tried last.
    stack = [(task_id, False) for task_id in sorted(downstream, key=lambda each: (each not in children, each))]
    while stack:
        task_id, expanded = stack.pop()
        if expanded:
            finished.append(task_id)
        elif task_id in downstream and task_id not in seen:
            seen.add(task_id)
            stack.append((task_id, True))
            stack.extend((child, False) for child in sorted(downstream[task_id]))
    return finished[::-1]
