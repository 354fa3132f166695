"""Renders an `Evaluation` as the text of `/metrics`, leaving out detail to stay within `series_budget`."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

from exporter.checks.model import AirflowVerdicts, DagVerdict
from exporter.evaluation import Evaluation
from exporter.metrics import catalog
from exporter.metrics.airflow import (
    change_samples,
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
from exporter.metrics.timing import timing_samples, timing_task_samples
from exporter.model.links import Links

MAX_BYTES = 15_000_000
"""The largest scrape that we serve. By default VictoriaMetrics drops a whole scrape that is over 16 MiB."""
_OWN_SERIES, _OWN_BYTES = 30, 3000
"""The series and bytes that are reserved for the gauges about the sources and the chat."""
_LEFT_OUT_BYTES = 100
"""The bytes that are reserved for the series that says how many series were left out."""


class _Part:
    """Caches the samples about one subject, such as a DAG's tasks, until that subject changes."""

    __slots__ = ("_block", "_current", "_samples", "_series", "_subject")

    def __init__(self) -> None:
        self._subject: object = None
        self._block: Block | None = None
        self._current = False
        self._series: int | None = None

    def update(self, subject: object, samples: Callable[[], Samples]) -> None:
        if subject is not self._subject and subject != self._subject:
            self._current, self._series = False, None
        self._subject, self._samples = subject, samples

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


def _verdict_samples(verdict: DagVerdict, links: Links, standing: str, unchecked: bool) -> Iterator[Sample]:
    standing_sample = catalog.DAG_STANDING.sample(1, verdict.dag.dag_id, standing)
    samples = chain([standing_sample], dag_samples(verdict, links), timing_samples(verdict, links))
    if (verdict.facts.doubt or unchecked) and not verdict.dag.paused:
        # The DAG was not fully checked. Publish what was found, but no zeros, which would claim that it is healthy.
        return (sample for sample in samples if sample.value or sample.metric is catalog.DAG_PAUSED)
    return samples


def _without_detail(samples: Callable[[], Samples]) -> Samples:
    return (sample for sample in samples() if sample.metric not in catalog.DETAIL)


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
        self._text = b""

    def render(
        self, evaluation: Evaluation, extra: Iterable[Sample] = (), uncovered: frozenset[str] = frozenset()
    ) -> bytes:
        """Returns the text of `/metrics` for an evaluation, with the samples in `extra` added.

        The result is the same object until something changes, so that many scrapers share one copy. `uncovered` holds
        the ids of the symptoms that need an alert of their own, because their root cause is silenced.
        """
        own = [*_source_samples(evaluation), catalog.SERIES_DETAIL.sample(None if self._detail else 0), *extra]
        with self._lock:
            changed = evaluation is not self._evaluation or uncovered != self._uncovered
            self._uncovered = uncovered
            if changed:
                self._source_blocks, self._left_out = self._blocks(evaluation)
                self._evaluation = evaluation
            if changed or own != self._own:
                self._own, self._text = own, _text([Block(own), *self._source_blocks], self._budget, self._left_out)
            return self._text

    def _blocks(self, evaluation: Evaluation) -> tuple[list[Block], int | None]:
        previous, self._parts = self._parts, {}

        def part(key: object, subject: object, samples: Callable[[], Samples]) -> _Part:
            found = self._parts[key] = previous.get(key) or _Part()
            found.update(subject, samples if self._detail else partial(_without_detail, samples))
            return found

        freshness = evaluation.freshness and evaluation.freshness.value
        metrics = freshness.metrics if freshness else ()
        blocks = [Block(problem_samples(evaluation.problems, metrics, self._public_url, self._uncovered))]
        if freshness:
            blocks.append(part("freshness", freshness, partial(freshness_samples, freshness)).block())
        if workers := evaluation.workers and evaluation.workers.value:
            blocks.append(Block(workers_samples(workers)))
        if statsd := evaluation.statsd and evaluation.statsd.value:
            blocks.append(part("statsd", statsd, partial(statsd_samples, statsd)).block())
        if (airflow := evaluation.airflow.value) is None:
            return blocks, None

        blocks.append(Block(installation_samples(airflow)))
        details = [part("changes", evaluation.last_changes, partial(change_samples, evaluation.last_changes))]
        unchecked = {fault.dag.dag_id for fault in evaluation.faults if fault.dag}
        for verdict in _troubled_first(airflow):
            dag_id, facts = verdict.dag.dag_id, verdict.facts
            judged = verdict, airflow.links, evaluation.standings[dag_id].word, dag_id in unchecked
            blocks.append(part(("verdicts", dag_id), judged, partial(_verdict_samples, *judged)).block())
            if not self._detail:
                continue
            details += [
                part(("steps", dag_id), (facts, verdict.timing.steps), partial(timing_task_samples, verdict)),
                part(("tasks", dag_id), (facts, verdict.activity), partial(task_samples, verdict)),
                part(("older tasks", dag_id), older_tasks(facts), partial(older_task_samples, facts)),
            ]
            if statsd and (means := statsd.tasks.get(dag_id)):
                details.append(part(("statsd", dag_id), means, partial(statsd_task_samples, dag_id, means)))
        for dag_id, verdict in airflow.dags.items():
            if verdict.failures:
                subject = verdict, airflow.links
                details.append(part(("older failures", dag_id), subject, partial(older_failure_samples, *subject)))
        left_out = self._add_within_budget(blocks, details)
        return blocks, left_out + sum(map(unlisted_series, airflow.dags.values()))

    def _add_within_budget(self, blocks: list[Block], details: list[_Part]) -> int:
        """Appends `details` to `blocks`, in order, until one does not fit. Returns how many series were left out."""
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
