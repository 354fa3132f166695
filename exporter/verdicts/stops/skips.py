"""A task that used to run, and is now skipped run after run."""

from collections.abc import Mapping
from itertools import groupby

from exporter.model.facts import DagFacts
from exporter.model.skips import regular_successes
from exporter.verdicts.stops.model import Skips
from exporter.verdicts.thresholds import Thresholds

RAN_BEFORE = 10


def judge_skips(facts: DagFacts, task_id: str, history: Mapping[int, str], thresholds: Thresholds) -> Skips | None:
    runs = regular_successes(facts)
    stretches = [(state, len(list(same))) for state, same in groupby(history.get(run.id) for run in runs)]
    match stretches:
        case [("skipped", skipped), ("success", ran), *older] if ran >= RAN_BEFORE:
            # Weekends off, say, leave a stretch like this one behind.
            habit = max((length for state, length in older if state == "skipped"), default=0)
            if skipped >= thresholds.skipped_runs and skipped > 2 * habit:
                return Skips(task_id, skipped, runs[skipped - 1], ran)
    return None
