"""How far the workers have come in each queue."""


class QueueProgress:
    def __init__(self) -> None:
        self.last_start: dict[str, float] = {}
        self.reached: dict[str, float] = {}
        """When the last of the tasks that they have begun was queued."""

    def add(self, queue: str | None, started: float, queued: float) -> None:
        name = queue or "default"
        self.last_start[name] = max(started, self.last_start.get(name, 0))
        self.reached[name] = max(queued, self.reached.get(name, 0))
