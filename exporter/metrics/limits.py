"""Drops series from the largest gauges, so that Prometheus or VictoriaMetrics never rejects a scrape as too big."""

from bisect import bisect_right
from collections.abc import Collection, Mapping
from itertools import accumulate

from exporter.metrics import catalog
from exporter.metrics.metric import Metric

SHORTEST_LIST = 100
"""`series_budget` never cuts a gauge to fewer series than this."""
_LIST_LABELS = {"run_id", "task_id", "file", "subject", "cause"}
_LISTS = {metric for metric in catalog.ALL if _LIST_LABELS.intersection(metric.labels)}


def _equal_share(sizes: Collection[int], room: int) -> int:
    """Returns the highest cap such that `sizes`, each cut to that cap, add up to at most `room`."""
    for position, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - position)):
            return share
        room -= size
    return max(sizes, default=0)


def cut_to_fit(texts: Mapping[Metric, bytes], budget: int, most_bytes: int) -> tuple[dict[Metric, bytes], int]:
    """Drops series to fit a scrape into `budget` series and `most_bytes`. Returns the texts and the number dropped.

    A gauge loses its zeros first, then its last lines. To meet `budget`, only gauges that list runs, tasks, files or
    problems are cut, and never below `SHORTEST_LIST` series, so the result can exceed `budget`. To meet `most_bytes`,
    any gauge may be cut.
    """
    counts = {metric: text.count(b"\n") for metric, text in texts.items()}
    lists = [count for metric, count in counts.items() if metric in _LISTS]
    room_for_lists = budget - (sum(counts.values()) - sum(lists))
    longest_list = max(_equal_share(lists, room_for_lists), SHORTEST_LIST)
    kept = {
        metric: b"".join(_lines(text)[:longest_list]) if metric in _LISTS and counts[metric] > longest_list else text
        for metric, text in texts.items()
    }
    share = _equal_share([len(text) for text in kept.values()], most_bytes)
    for metric, text in kept.items():
        if len(text) > share:
            lines = _lines(text)
            kept[metric] = b"".join(lines[: bisect_right(list(accumulate(map(len, lines))), share)])
    left_out = sum(counts[metric] - text.count(b"\n") for metric, text in kept.items() if text is not texts[metric])
    return kept, left_out


def _lines(text: bytes) -> list[bytes]:
    # Not `splitlines`: a label may hold a carriage return.
    lines = [line + b"\n" for line in text.split(b"\n")[:-1]]
    return sorted(lines, key=lambda line: line.endswith(b" 0.0\n"))
