"""Renders an `Evaluation` as the text of `/metrics`, leaving out detail to stay within `series_budget`."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import TypeVarTuple

from exporter.checks.model import AirflowVerdicts, DagVerdict
from exporter.evaluation import Evaluation
from exporter.metrics import catalog
from exporter.metrics.airflow import (
    change_samples,
    check_samples,
    dag_samples,
    installation_samples,
    older_failure_samples,
    older_task_samples,
    older_tasks,
    task_samples,
    unlisted_series,
)
from exporter.metrics.block import Block, Samples, count_series, header
from exporter.metrics.limits import cut_to_fit
from exporter.metrics.metric import Metric, Sample
from exporter.metrics.optional_sources import freshness_samples, statsd_samples, statsd_task_samples, workers_samples
from exporter.metrics.problems import problem_samples
from exporter.metrics.timing import duration_samples, timing_samples, timing_task_samples
from exporter.model.facts import DagFacts
from exporter.model.links import Links
from exporter.stats.activity import Activity
from exporter.stats.timing.model import DurationStats

MAX_BYTES = 15_000_000
"""The largest scrape that we serve. By default VictoriaMetrics drops a whole scrape that is over 16 MiB."""
_OWN_SERIES, _OWN_BYTES = 30, 3000
"""The series and bytes that are reserved for the gauges about the sources and the chat."""
_LEFT_OUT_BYTES = 100
"""The bytes that are reserved for the series that says how many series were left out."""
Arguments = TypeVarTuple("Arguments")


class _Part:
    """Caches the samples that one function yields, such as those of a DAG's tasks, until its arguments change."""

    __slots__ = ("_arguments", "_block", "_current", "_function", "_series", "_with_detail")

    def __init__(self, function: Callable[..., Samples], with_detail: bool) -> None:
        self._function, self._with_detail = function, with_detail
        self._arguments: tuple[object, ...] = ()
        self._block: Block | None = None
        self._current = False
        self._series: int | None = None

    def update(self, arguments: tuple[object, ...]) -> None:
        if arguments != self._arguments:
            self._current, self._series = False, None
        self._arguments = arguments

    def block(self) -> Block:
        if self._block is None or not self._current:
            self._block, self._current = Block(self._samples(), self._block), True
        return self._block

    def leave_out(self) -> int:
        """Drops this group of samples from the scrape, freeing its cached text. Returns how many series it has."""
        if self._series is None:
            self._series = count_series(self._samples())
        self._block = None
        return self._series

    def _samples(self) -> Samples:
        samples = self._function(*self._arguments)
        return samples if self._with_detail else (each for each in samples if each.metric not in catalog.DETAIL)


def _history_samples(
    facts: DagFacts, activity: Activity, stats: DurationStats, links: Links, in_doubt: bool
) -> Iterable[Sample]:
    samples = chain(dag_samples(facts, activity, links), duration_samples(facts, stats))
    return _without_zeros(samples) if in_doubt else samples


def _verdict_samples(verdict: DagVerdict, links: Links, standing: str, in_doubt: bool) -> Iterable[Sample]:
    standing_sample = catalog.DAG_STANDING.sample(1, verdict.dag.dag_id, standing)
    samples = chain([standing_sample], check_samples(verdict, links), timing_samples(verdict, links))
    return _without_zeros(samples) if in_doubt else samples


def _without_zeros(samples: Iterable[Sample]) -> Iterator[Sample]:
    """Drops the samples whose value is 0, except the one that says whether the DAG is paused.

    This is for a DAG that was not fully checked, where a 0 would falsely say that nothing is wrong.
    """
    return (sample for sample in samples if sample.value or sample.metric is catalog.DAG_PAUSED)


def _source_samples(evaluation: Evaluation) -> Iterator[Sample]:
    for reading in evaluation.readings:
        yield catalog.SOURCE_UP.sample(reading.up, reading.source)
        yield catalog.SOURCE_LAST_SUCCESS.sample(reading.last_success, reading.source)
        yield catalog.SOURCE_REFRESH_DURATION.sample(reading.refresh_seconds, reading.source)


def _text(blocks: Sequence[Block], budget: int, left_out: int | None) -> bytes:
    """Joins the blocks of samples into the text of a scrape, cut to at most `budget` series and `MAX_BYTES`.

    `left_out` is the number of series that were already dropped, or None while Airflow cannot be read.
    """
    lines: dict[Metric, list[bytes]] = defaultdict(list)
    for block in blocks:
        for metric, text in block.lines.items():
            lines[metric].append(text)
    budget, most_bytes, cut = budget - 1, MAX_BYTES - _LEFT_OUT_BYTES, 0
    if sum(block.series for block in blocks) > budget or sum(block.size for block in blocks) > most_bytes:
        texts, cut = cut_to_fit({metric: b"".join(each) for metric, each in lines.items()}, budget, most_bytes)
        lines = {metric: [text] for metric, text in texts.items() if text}
    if cut or left_out is not None:
        lines[catalog.SERIES_LEFT_OUT] = [
            *Block([catalog.SERIES_LEFT_OUT.sample(cut + (left_out or 0))]).lines.values()
        ]
    return b"".join(chain.from_iterable([header(each), *lines[each]] for each in catalog.ALL if each in lines))


class Exposition:
    def __init__(self, budget: int = 100_000, *, detail: bool = True, public_url: str | None = None) -> None:
        self._budget, self._detail, self._public_url = budget, detail, public_url
        self._uncovered: frozenset[str] = frozenset()
        self._lock = threading.Lock()
        self._parts: dict[object, _Part] = {}
        self._evaluation: Evaluation | None = None
        self._source_blocks: list[Block] = []
        self._left_out: int | None = None
        self._own: list[Sample] = []
        self._text: bytes | None = None

    def render(
        self, evaluation: Evaluation, extra: Iterable[Sample] = (), uncovered: frozenset[str] = frozenset()
    ) -> bytes:
        """Returns the text of `/metrics` for an evaluation, with the samples in `extra` added.

        The result is the same object until something changes, so that many scrapers share one copy. `uncovered` holds
        the ids of the symptoms that need an alert of their own, because their root cause is silenced.
        """
        own = [*_source_samples(evaluation), catalog.SERIES_DETAIL.sample(None if self._detail else 0), *extra]
        with self._lock:
            self._update_blocks(evaluation, uncovered)
            if self._text is None or own != self._own:
                self._own, self._text = own, _text([Block(own), *self._source_blocks], self._budget, self._left_out)
            return self._text

    def prepare(self, evaluation: Evaluation, uncovered: frozenset[str] = frozenset()) -> None:
        """Formats an evaluation's samples ahead of time, so that `render` only has to join them."""
        with self._lock:
            self._update_blocks(evaluation, uncovered)

    def _update_blocks(self, evaluation: Evaluation, uncovered: frozenset[str]) -> None:
        if evaluation is not self._evaluation or uncovered != self._uncovered:
            self._text, self._uncovered, self._evaluation = None, uncovered, None
            self._source_blocks, self._left_out = self._blocks(evaluation)
            self._evaluation = evaluation

    def _blocks(self, evaluation: Evaluation) -> tuple[list[Block], int | None]:
        previous, self._parts = self._parts, {}

        def part(dag_id: str, function: Callable[[*Arguments], Samples], *arguments: *Arguments) -> _Part:
            """Returns the cache entry for the samples that `function(*arguments)` yields, updated for these arguments.

            `dag_id` is the DAG that the samples describe, or "" if they describe no single DAG.
            """
            key = dag_id, function
            found = self._parts[key] = previous.get(key) or _Part(function, self._detail)
            found.update(arguments)
            return found

        freshness = evaluation.freshness and evaluation.freshness.value
        metrics = freshness.metrics if freshness else ()
        blocks = [Block(problem_samples(evaluation.problems, metrics, self._public_url, self._uncovered))]
        if freshness:
            blocks.append(part("", freshness_samples, freshness).block())
        if workers := evaluation.workers and evaluation.workers.value:
            blocks.append(Block(workers_samples(workers)))
        if statsd := evaluation.statsd and evaluation.statsd.value:
            blocks.append(part("", statsd_samples, statsd).block())
        if (airflow := evaluation.airflow.value) is None:
            return blocks, None

        blocks.append(Block(installation_samples(airflow)))
        details = [part("", change_samples, evaluation.last_changes)]
        links, unchecked = airflow.links, {fault.dag.dag_id for fault in evaluation.faults if fault.dag}
        for verdict in _troubled_first(airflow):
            facts, activity, timing = verdict.facts, verdict.activity, verdict.timing
            dag_id = facts.dag.dag_id
            standing = evaluation.standings[dag_id].word
            in_doubt = bool(facts.doubt or dag_id in unchecked) and not facts.dag.paused
            blocks += [
                part(dag_id, _history_samples, facts, activity, timing.stats, links, in_doubt).block(),
                part(dag_id, _verdict_samples, verdict, links, standing, in_doubt).block(),
            ]
            if not self._detail:
                continue
            details += [
                part(dag_id, timing_task_samples, facts, timing.steps),
                part(dag_id, task_samples, facts, activity),
                part(dag_id, older_task_samples, dag_id, older_tasks(facts)),
            ]
            if statsd and (means := statsd.tasks.get(dag_id)):
                details.append(part(dag_id, statsd_task_samples, dag_id, means))
        for dag_id, verdict in airflow.dags.items():
            if verdict.failures:
                details.append(part(dag_id, older_failure_samples, verdict, links))
        left_out = self._add_within_budget(blocks, details)
        return blocks, left_out + sum(map(unlisted_series, airflow.dags.values()))

    def _add_within_budget(self, blocks: list[Block], details: list[_Part]) -> int:
        """Appends optional groups of samples (`details`) to `blocks` until the scrape would get too big.

        Returns the number of series in the groups that were left out.
        """
        series_left = self._budget - _OWN_SERIES - sum(block.series for block in blocks)
        bytes_left = MAX_BYTES - _OWN_BYTES - sum(block.size for block in blocks)
        left_out = 0
        for detail in details:
            if not left_out and (block := detail.block()).series <= series_left and block.size <= bytes_left:
                blocks.append(block)
                series_left -= block.series
                bytes_left -= block.size
            else:
                left_out += detail.leave_out()
        return left_out


def _troubled_first(airflow: AirflowVerdicts) -> list[DagVerdict]:
    return sorted(airflow.dags.values(), key=lambda dag: (not dag.troubled, not dag.timing.running, dag.dag.paused))
