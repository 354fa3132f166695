"""Fills in each symptom's causes in other DAGs, and the evidence for them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from exporter.causes.origins import Origins, Trouble, together
from exporter.model.facts import RunKind
from exporter.problems.kind import About
from exporter.problems.problem import Evidence, Problem, UpstreamFailure

Causes = dict[str, str]
"""A symptom's causes, main one first. Maps each cause's problem id to the next DAG on the way up to that cause."""


class Linker:
    """Links symptoms to their causes.

    `causes` holds the causes of each of the `problems` that has any, by problem id. `causes_of` turns upstream
    runs and DAGs into the problems that report them.
    """

    def __init__(
        self, problems: Iterable[Problem], causes: Mapping[str, Causes], causes_of: Callable[[Origins], Causes]
    ) -> None:
        self._causes, self._causes_of = causes, causes_of
        self._passing_on: dict[tuple[str, str], str] = {}
        """For a DAG and a cause upstream of it, the id of the DAG's problem that has this cause."""
        for problem in problems:
            for cause in causes.get(problem.id, ()) if problem.kind.about is About.DAG else ():
                self._passing_on.setdefault((problem.subject, cause), problem.id)

    def linked(self, problem: Problem, origins: Origins, of_sensors: Mapping[str, Origins]) -> Problem:
        """Returns the problem with `cause`, `other_causes`, `nearest_cause` and `evidence` filled in.

        If A fails, B waits for A and C waits for B, then C's cause is A's problem and its nearest cause is B's.
        """
        if not (found := self._causes.get(problem.id)):
            return problem
        cause, *others = found
        nearest = self._passing_on.get((found[cause], cause))
        nearest = nearest if nearest and nearest != problem.id else cause
        evidence = self._evidence("", found, origins), *self._of_each(of_sensors)
        return replace(problem, cause=cause, nearest_cause=nearest, other_causes=tuple(others), evidence=evidence)

    def evidence_for(self, of_sensors: Mapping[str, Origins]) -> tuple[Evidence, ...]:
        """Returns the evidence for a failed run that is no longer a problem, given the causes of its failed sensors."""
        return self._of_each({"": together(of_sensors.values()), **of_sensors})

    def _of_each(self, origins: Mapping[str, Origins]) -> tuple[Evidence, ...]:
        return tuple(self._evidence(task_id, self._causes_of(found), found) for task_id, found in origins.items())

    def _evidence(self, task_id: str, causes: Causes, origins: Origins) -> Evidence:
        failures = {
            UpstreamFailure(each.dag_id, each.task_id, each.run.kind is RunKind.BACKFILL)
            for each in origins
            if each.trouble is Trouble.FAILED and each.run
        }
        through = self._on_the_way(*next(iter(causes.items()))) if causes else ()
        return Evidence(task_id, tuple(causes), through, tuple(sorted(failures)))

    def _on_the_way(self, cause: str, nearest_dag: str) -> tuple[str, ...]:
        """Returns the ids of the problems that pass `cause` on, from upstream down to that of `nearest_dag`."""
        way: list[str] = []
        while (link := self._passing_on.get((nearest_dag, cause))) and link not in way:
            way.append(link)
            nearest_dag = self._causes[link][cause]
        return tuple(reversed(way))
