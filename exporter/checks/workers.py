"""Whether enough workers are alive."""

from typing import NamedTuple


class WorkersVerdict(NamedTuple):
    active: int
    minimum: int

    @property
    def short(self) -> bool:
        return self.active < self.minimum
