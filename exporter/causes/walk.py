"""The one walk over the graph of runs. It goes upstream from a task to all that the task needs.

The tracer, the forecast and the order of the runs to clear each ask their own question along the way. This module
decides where the walk leads, answers each question once, and ends it in a cycle or on a very long chain.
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
    """The base of the walks upstream, valid for one read of Airflow.

    A subclass marks its cached methods with `step`.
    """

    deepest = 100
    """How deeply steps may nest, to stay within Python's stack. Few nest if upstream DAGs are asked about first."""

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
        """One answer for each trigger that starts the DAG, and one for the assets that it still waits for."""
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
    """Makes a method a step of the walk: it is worked out once for each set of positional arguments.

    `unknown(walk)` is the answer where the walk comes back to an open question, or has gone too deep.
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
                # The stand-in must not pass for an answer when another DAG asks the same question.
                del walk.answers[question]
                raise
            finally:
                walk.depth -= 1
            return answer

        return ask

    return as_a_step


@contextmanager
def contained(what: str, report: Callable[[Exception], object] | None = None) -> Iterator[None]:
    """An exception ends only this block, so that one DAG's odd runs cost the others nothing.

    Give `report` where a problem could go missing, so that its absence is not taken for a recovery.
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
