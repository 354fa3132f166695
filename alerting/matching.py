"""Decides which problems a route, a silence or a maintenance window applies to."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Any, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from exporter.problems.kind import Kind
from exporter.problems.kinds import KINDS
from exporter.problems.problem import Problem
from exporter.settings import Section, tidy_key


class Labels(NamedTuple):
    """The attributes of a problem that a `Match` is compared with."""

    kind: Kind | None = None
    dag: str = ""
    owners: Sequence[str] = ()
    tags: Sequence[str] = ()
    project: str = ""

    @classmethod
    def from_json(cls, kind: Kind, stored: Mapping[str, Any]) -> Self:
        owners, tags = (tuple(stored.get(name, ())) for name in ("owners", "tags"))
        return cls(kind, stored.get("dag", ""), owners, tags, stored.get("project", ""))

    def as_json(self) -> dict[str, object]:
        """Returns the labels as JSON. The kind is left out, because it is stored in a column of its own."""
        return {"dag": self.dag, "owners": list(self.owners), "tags": list(self.tags), "project": self.project}


def labels_of(problem: Problem) -> Labels:
    dag = problem.dag
    return Labels(problem.kind, dag.dag_id if dag else "", problem.owners, dag.tags if dag else (), problem.project)


def _as_list(given: object) -> object:
    items = [given] if isinstance(given, str) else given
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        return given
    return [part for item in items for part in item.split(",") if part.strip()] or [""]


def _kind_name(written: str) -> str:
    def tidy(name: str) -> str:
        return name.lower().replace("_", " ").replace("-", " ")

    for name in KINDS:
        if tidy(name) == tidy(written):
            return name
    raise ValueError(f"{written[:40]!r} is no kind of problem; the kinds are {', '.join(KINDS)}")


_Pattern = Annotated[str, Field(min_length=1, max_length=250)]
_Patterns = Annotated[tuple[_Pattern, ...], BeforeValidator(_as_list)]


class Match(Section):
    """Selects problems by their labels.

    Every key that is given must match by at least one of its patterns, in any letter case.
    """

    dag: _Patterns = ()
    """Patterns for the DAG's id, such as `etl_*`. Each key takes one value or a list, in any letter case."""
    owner: _Patterns = ()
    """Patterns for the DAG's owners. One matching owner is enough."""
    tag: _Patterns = ()
    """Patterns for the DAG's tags. One matching tag is enough."""
    project: _Patterns = ()
    """Patterns for the project of a product metric."""
    kind: Annotated[tuple[Annotated[str, AfterValidator(_kind_name)], ...], BeforeValidator(_as_list)] = ()
    """Kinds of problem, as `status` names them, such as `failing` or `import error`."""

    @model_validator(mode="before")
    @classmethod
    def _no_key_is_empty(cls, given: object) -> object:
        """Refuses a key with no patterns, because such a key would match everything."""
        for key, patterns in given.items() if isinstance(given, Mapping) else ():
            if tidy_key(key) in cls.model_fields and (patterns is None or _as_list(patterns) == [""]):
                raise ValueError(f"{tidy_key(key)} is empty")
        return given

    def covers(self, labels: Labels) -> bool:
        return (
            _fits(self.dag, [labels.dag])
            and _fits(self.owner, labels.owners)
            and _fits(self.tag, labels.tags)
            and _fits(self.project, [labels.project])
            and (not self.kind or any(_alike(KINDS[name], labels.kind) for name in self.kind))
        )

    def __str__(self) -> str:
        return " ".join(f"{key}={','.join(patterns)}" for key, patterns in self if patterns) or "everything"


def _fits(patterns: Sequence[str], values: Iterable[str]) -> bool:
    return not patterns or any(
        fnmatchcase(value.casefold(), pattern.casefold()) for value in values if value for pattern in patterns
    )


def _alike(named: Kind, kind: Kind | None) -> bool:
    """Whether a problem of `kind` matches the kind `named` in a `Match`.

    Closely related kinds match each other, so that a silence on a failed task still applies when its DAG run fails.
    """
    return kind is not None and (named.family, named.stage) == (kind.family, kind.stage)
