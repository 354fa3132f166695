"""Describes the assets (datasets in Airflow 2) that a DAG waits for.

An asset is identified by its name or, in Airflow 2, by its URI.
"""

from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

ALIAS = "alias:"
"""The prefix that marks a name as an asset alias. An alias stands for whichever assets a task attaches to it."""


class Producer(NamedTuple):
    dag_id: str
    task_id: str


class AssetCondition(NamedTuple):
    """The assets that must have been updated before Airflow creates a run of a DAG, as an AND/OR expression."""

    needs_all: bool
    """True if `parts` are joined by AND, False if by OR."""
    parts: tuple["AssetCondition | str", ...]

    def names(self) -> Iterator[str]:
        for part in self.parts:
            yield from [part] if isinstance(part, str) else part.names()

    def met_since(self, arrived: Mapping[str, float]) -> float | None:
        """Returns when the condition became true, given when each asset arrived. None if it is not true yet."""
        times = [arrived.get(part) if isinstance(part, str) else part.met_since(arrived) for part in self.parts]
        known = [time for time in times if time is not None]
        if self.needs_all:
            return max(known, default=None) if len(known) == len(times) else None
        return min(known, default=None)

    def unmet(self, arrived: Container[str]) -> "AssetCondition | None":
        """Returns the part of the condition that is still awaited, or None if the condition is met."""
        parts = [
            (None if part in arrived else part) if isinstance(part, str) else part.unmet(arrived) for part in self.parts
        ]
        if None in parts and not self.needs_all:
            return None
        awaited = tuple(filter(None, parts))
        return AssetCondition(self.needs_all, awaited) if awaited else None

    @property
    def text(self) -> str:
        """The condition in words, such as `orders and (rates or fallback_rates)`."""
        words = []
        for part in self.parts:
            if isinstance(part, str):
                words.append(part)
            else:
                words.append(f"({part.text})" if len(self.parts) > 1 and len(part.parts) > 1 else part.text)
        return (" and " if self.needs_all else " or ").join(words)


def parse_condition(expression: Any) -> AssetCondition | None:
    """Parses an `asset_expression` or `dataset_expression`, as the database and the REST API give it."""
    part = _part(expression)
    return AssetCondition(True, (part,)) if isinstance(part, str) else part


def _part(expression: Any) -> AssetCondition | str | None:
    match expression:
        case {"all": list(parts)} | {"any": list(parts)}:
            known = tuple(filter(None, map(_part, parts)))
            return AssetCondition("all" in expression, known) if known else None
        case {"alias": str(name)} | {"alias": {"name": str(name)}}:
            return ALIAS + name
        case {"asset": asset} | {"asset_ref": asset}:
            return _part(asset)
        case str(name) | {"name": str(name)} | {"uri": str(name)}:
            return name
    return None
