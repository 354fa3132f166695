from collections.abc import Iterable

from exporter.problems.problem import Problem


class Grace:
    """Times the problems that must last a while before they are incidents. A restart begins that time anew."""

    def __init__(self, started: float) -> None:
        self._last_look = started
        self._since: dict[str, float] = {}

    def still_running(self, problems: Iterable[Problem], now: float) -> set[str]:
        """The ids of those that have not lasted long enough."""
        timed = [problem for problem in problems if problem.grace]
        self._since = {problem.id: min(self._since.get(problem.id, self._last_look), now) for problem in timed}
        self._last_look = now
        return {problem.id for problem in timed if now - self._since[problem.id] < problem.grace}
