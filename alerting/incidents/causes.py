"""Turns a problem's causes, which are other problems, into the incidents that explain each of its faults."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from alerting.incidents.incident import Key, fault_name, key_of
from exporter.printable import storable
from exporter.problems import kinds
from exporter.problems.failed_runs import FailedRun
from exporter.problems.problem import Evidence, Problem, chain_of


class Causes(NamedTuple):
    """What explains one fault. `Fault.causes` and `Fault.waited_for` describe the two fields."""

    incidents: tuple[str, ...] = ()
    waited_for: tuple[tuple[str, str], ...] = ()


class CauseFinder:
    """`problems` holds the current problems by id, and `incident_ids` the open incidents' ids by key."""

    def __init__(self, problems: Mapping[str, Problem], incident_ids: Mapping[Key, str]) -> None:
        self._problems, self._ids = problems, incident_ids

    def of(self, problem: Problem) -> dict[str, Causes]:
        """Returns the causes of each of the problem's failed tasks by task id, and of the whole problem under ""."""
        own = key_of(problem)
        if problem.evidence:
            return {each.task: self._from_evidence(each, own) for each in problem.evidence}
        if problem.cause is None:
            return {}
        root, *links, _ = chain_of(problem, self._problems)
        others = (self._problems[each] for each in problem.other_causes)
        causes = Causes(self._incidents(map(key_of, (root, *others, *links)), own))
        tasks = problem.details.tasks if isinstance(problem.details, FailedRun) else ()
        return dict.fromkeys(["", *(task.id for task in tasks)], causes)

    def _from_evidence(self, evidence: Evidence, own: Key) -> Causes:
        causes = [self._problems[each] for each in evidence.causes if each in self._problems]
        roots = (self._problems.get(each.cause or "", each) for each in causes)
        links = (self._problems[each] for each in evidence.through if each in self._problems)
        failed = [(storable(each.dag_id), fault_name(each.task_id, each.backfill)) for each in evidence.failures]
        # An upstream failure that has only just recovered is no longer a problem, but its incident is still open.
        of_failures = (Key(kinds.FAILING.family, dag_id) for dag_id, _ in failed)
        keys = [*map(key_of, (*roots, *causes[:1], *links)), *of_failures]
        incidents = self._incidents(keys, own)
        return Causes(incidents, tuple(failed)) if incidents else Causes()

    def _incidents(self, keys: Iterable[Key], own: Key) -> tuple[str, ...]:
        """Returns the ids of these incidents. It is empty if the first, the main cause, is missing or is `own`."""
        found = list(dict.fromkeys(keys))
        if not found or found[0] == own or found[0] not in self._ids:
            return ()
        return tuple(self._ids[key] for key in found if key != own and key in self._ids)
