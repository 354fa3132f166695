"""The shared code for searching upstream from a task, through the runs of other DAGs that the task needs.

`Tracer`, `Delays`, `Forecast` and `ClearingOrder` are all such searches. This module caches their results, and stops a
search in a cycle or on a very long chain.
"""

import logging
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from exporter.causes.dag_runs import TaskIds
from exporter.causes.graph import Edge, EdgeKind
from exporter.causes.run_graph import Awaited
from exporter.checks.model import AirflowVerdicts
from exporter.errors import first_line
from exporter.model.assets import AssetCondition
from exporter.model.facts import Run

log = logging.getLogger(__name__)

Answer = TypeVar("Answer")
Walker = TypeVar("Walker", bound="Walk")
Question = ParamSpec("Question")


class Walk:
    """The base class for recursive searches upstream through DAG runs. An instance is valid for one read of Airflow.

    A subclass decorates its recursive methods with `step`, which caches their results and stops at a cycle.
    """

    deepest = 100
    """How deeply `step` calls may nest, to stay within Python's stack. Searching upstream DAGs first keeps it low."""

    def __init__(self, airflow: AirflowVerdicts) -> None:
        self.airflow, self.runs, self.graph, self.now = airflow, airflow.run_graph, airflow.graph, airflow.now
        self.answers: dict[Hashable, Any] = {}
        self.depth = 0

    def waits_before(self, run: Run, task_ids: TaskIds = ()) -> Iterator[tuple[str, Awaited]]:
        """Yields each task, among `task_ids` and their upstream tasks, that waits for another run, with that run."""
        waits = self.graph.waits_of(run.dag_id)
        on_the_way = self.runs.of(run.dag_id).lineage(run, task_ids) if waits and task_ids else waits
        for task_id in waits:
            if task_id in on_the_way:
                yield from ((task_id, awaited) for awaited in self.runs.awaited(run, task_id))

    def runs_ahead(self, dag_id: str) -> list[Run]:
        """The runs that fill the DAG's `max_active_runs`. Empty if there is room for another."""
        verdict = self.airflow.dags[dag_id]
        limit, running = verdict.dag.max_active_runs, verdict.timing.running
        return [each.run for each in running] if limit and len(running) >= limit else []

    def ways_to_start(
        self,
        dag_id: str,
        along: Callable[[Edge], Answer],
        all_of: Callable[[Sequence[Answer]], Answer],
        any_of: Callable[[Sequence[Answer]], Answer],
    ) -> list[Answer]:
        """Returns one result, such as a predicted time, for each trigger or asset condition that can start the DAG.

        `along` computes the result for one trigger or one producer of an asset. `all_of` and `any_of` combine results
        for the AND and the OR of an asset condition.
        """
        edges = self.graph.starts_of(dag_id)

        def of_assets(condition: AssetCondition | str) -> Answer:
            if isinstance(condition, str):
                return any_of([along(edge) for edge in edges if edge.asset == condition])
            return (all_of if condition.needs_all else any_of)([of_assets(part) for part in condition.parts])

        ways = [along(edge) for edge in edges if edge.kind is EdgeKind.TRIGGER]
        asset_wait = self.airflow.dags[dag_id].asset_wait
        return [*ways, of_assets(asset_wait.awaited)] if asset_wait else ways


def step(
    unknown: Callable[[Any], Answer],
) -> Callable[[Callable[Concatenate[Walker, Question], Answer]], Callable[Concatenate[Walker, Question], Answer]]:
    """Decorates a recursive method of a `Walk`, so that its result is cached by its positional arguments.

    A call returns `unknown(walk)` instead if the same call is already in progress (a cycle), or calls nest too deeply.
    """

    def as_a_step(
        work_out: Callable[Concatenate[Walker, Question], Answer],
    ) -> Callable[Concatenate[Walker, Question], Answer]:
        @wraps(work_out)
        def ask(walk: Walker, /, *args: Question.args, **kwargs: Question.kwargs) -> Answer:
            question = work_out, args
            answer: Answer | None = walk.answers.get(question)
            if answer is not None:
                return answer
            if walk.depth >= walk.deepest:
                return unknown(walk)
            walk.answers[question] = unknown(walk)
            walk.depth += 1
            try:
                answer = walk.answers[question] = work_out(walk, *args, **kwargs)
            except Exception:
                # Remove the placeholder, or a later call with the same arguments would take it for the result.
                del walk.answers[question]
                raise
            finally:
                walk.depth -= 1
            return answer

        return ask

    return as_a_step


@contextmanager
def contained(what: str, report: Callable[[Exception], object] | None = None) -> Iterator[None]:
    """Catches any exception in the block, so that an error about one DAG does not stop the work on the others.

    The exception is passed to `report`, or else logged once as "cannot work out `what`". Give `report` where the error
    could hide a problem, so that the problem's absence is not taken for a recovery.
    """
    try:
        yield
    except Exception as error:
        if report:
            report(error)
        else:
            _warn_once(what, f"{type(error).__name__}: {first_line(error)}")


@lru_cache(maxsize=1024)
def _warn_once(what: str, error: str) -> None:
    log.warning("cannot work out %s: %s", what, error)
