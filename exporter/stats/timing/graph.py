"""A DAG's edges, in the form that walks along them need."""

from collections.abc import Mapping


class Graph:
    def __init__(self, downstream: Mapping[str, tuple[str, ...]]) -> None:
        self.order = _dependency_order(downstream)
        rank = {task_id: index for index, task_id in enumerate(self.order)}
        self.upstream: dict[str, list[str]] = {task_id: [] for task_id in self.order}
        """Without edges to unknown tasks, or that would close a cycle."""
        for parent in self.order:
            for child in downstream[parent]:
                if rank.get(child, -1) > rank[parent]:
                    self.upstream[child].append(parent)


def _dependency_order(downstream: Mapping[str, tuple[str, ...]]) -> list[str]:
    """Depth first, so that the tasks of one chain stay together; otherwise by name."""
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
