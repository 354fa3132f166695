"""Records, for each queue, when workers last started a task and how far through the queue they have got."""


class QueueProgress:
    def __init__(self) -> None:
        self.last_start: dict[str, float] = {}
        self.reached: dict[str, float] = {}
        """For each queue, the latest time of queueing among the tasks that workers have started."""

    def add(self, queue: str | None, started: float, queued: float) -> None:
        name = queue or "default"
        self.last_start[name] = max(started, self.last_start.get(name, 0))
        self.reached[name] = max(queued, self.reached.get(name, 0))
