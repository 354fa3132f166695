"""Caches the duration statistics of a DAG's finished runs, which stay valid while only unfinished runs change."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from math import inf

from exporter.checks.failures import went_wrong
from exporter.model.facts import FINISHED_RUN_STATES, DagFacts, Run, RunKind
from exporter.model.packed_tasks import any_failed
from exporter.settings import DAY
from exporter.stats.timing.baseline import SETTLED_RUNS, DurationRhythm, History, Trend
from exporter.stats.timing.graph import Graph
from exporter.stats.timing.model import Baseline
from exporter.stats.timing.past_run import PastRun
from exporter.stats.timing.tasks import TaskBaselines
from exporter.stats.timing.timeline import predates
from exporter.thresholds import Thresholds


def _lowest_limit(thresholds: Thresholds) -> float:
    return min(thresholds.limit_min_margin, thresholds.no_baseline_limit)


def could_be_long(run: Run, thresholds: Thresholds) -> bool:
    """Whether the run might count as too long: it exceeded the lowest long-running limit that the settings allow.

    This quick test saves calculating the real limit for each run of a frequent DAG.
    """
    return (run.duration or 0) > _lowest_limit(thresholds)


def known_at(run: Run) -> float:
    """Returns the cut-off time for the history that a run's duration is compared with.

    A finished run is compared with the runs that ended before it started, and an unfinished run with all (`inf`).
    """
    return (run.started or run.due) if run.finished else inf


class FinishedRuns:
    """The duration statistics of one DAG's finished runs and their tasks, cached once they are calculated.

    `with_tasks` holds, by `Run.id`, those of `runs` whose tasks are in memory.
    """

    @classmethod
    def of(cls, facts: DagFacts, thresholds: Thresholds, earlier: "FinishedRuns | None") -> "FinishedRuns":
        """Builds the statistics of the DAG's finished runs, reusing the results in `earlier` that are still valid."""
        if earlier is None or earlier._inputs != (facts.structure, facts.dag.schedule.zone, thresholds):
            graph, known = Graph(facts.structure.downstream) if facts.structure else None, {}
        else:
            graph, known = earlier.graph, earlier._with_tasks
        runs = [run for run in facts.runs if run.state in FINISHED_RUN_STATES]
        with_tasks = {}
        for run in runs:
            if (tasks := facts.tasks.get(pk := run.id)) is not None:
                past = known.get(pk)
                if past is None or (past.run, past.tasks) != (run, tasks):
                    past = PastRun(run, tasks, _was_changed_by_hand(facts, run))
                with_tasks[pk] = past
        if earlier and known is earlier._with_tasks and (runs, with_tasks) == (earlier._runs, known):
            return earlier
        return cls(facts, thresholds, graph, runs, with_tasks)

    def __init__(
        self,
        facts: DagFacts,
        thresholds: Thresholds,
        graph: Graph | None,
        runs: list[Run],
        with_tasks: dict[int, PastRun],
    ) -> None:
        zone = facts.dag.schedule.zone
        self._inputs = facts.structure, zone, thresholds
        self._thresholds, self._runs, self._with_tasks = thresholds, runs, with_tasks
        self.graph = graph
        misleading = {pk for pk, past in with_tasks.items() if past.changed_by_hand}
        # Plain tuples, since building an `Observation` for each of a frequent DAG's runs would double the time.
        observations = [
            (run.ended or 0, run.due, seconds, run.id)
            for run in _typical(runs)
            if run.state == "success" and (seconds := run.duration) is not None and run.id not in misleading
        ]
        self.history = History(observations, thresholds, zone)
        self._baselines: dict[tuple[float | None, float], Baseline | None] = {}
        self._task_baselines: dict[tuple[tuple[PastRun, ...], DurationRhythm | None], TaskBaselines] = {}
        self._long_ends: list[float] | None = None

    def baseline(self, due: float | None, known_at: float = inf) -> Baseline | None:
        if (due, known_at) not in self._baselines:
            self._baselines[due, known_at] = self.history.baseline(due, known_at)
        return self._baselines[due, known_at]

    def limit(self, run: Run) -> float:
        baseline = self.baseline(run.due, known_at(run))
        return baseline.limit if baseline else self._thresholds.no_baseline_limit

    def ran_long(self, run: Run) -> bool:
        return could_be_long(run, self._thresholds) and (run.duration or 0) > self.limit(run)

    def long_runs(self, now: float) -> int:
        """Returns how many of the runs that ended in the last 24 h took longer than their limit."""
        if self._long_ends is None:
            lowest = _lowest_limit(self._thresholds)
            ends = [(run.ended, run) for run in self._runs if run.ended and run.ended - (run.started or 0) > lowest]
            self._long_ends = sorted(ended for ended, run in ends if ended > now - DAY and self.ran_long(run))
        return len(self._long_ends) - bisect_right(self._long_ends, now - DAY)

    def task_baselines(self, due: float | None, known_at: float = inf, without: int | None = None) -> TaskBaselines:
        """Returns the tasks' usual durations for a run that is due at `due`.

        Only runs that ended by `known_at` count, and the run whose id is `without` is left out. The result is cached.
        """
        past = tuple(each for each in self._learnt_from if (each.run.ended or 0) <= known_at and each.run.id != without)
        rhythm = None if due is None or not past else self.history.rhythm(due, known_at)
        if (past, rhythm) not in self._task_baselines:
            self._task_baselines[past, rhythm] = TaskBaselines(past, rhythm, self.graph, self._thresholds)
        return self._task_baselines[past, rhythm]

    @cached_property
    def trend(self) -> Trend | None:
        return self.history.trend()

    @cached_property
    def _learnt_from(self) -> list[PastRun]:
        """The newest finished runs from which the tasks' usual durations are learnt.

        Failed runs are included, since the tasks that succeeded in them took their usual time.
        """
        typical = _typical(each.run for each in self._with_tasks.values() if not each.changed_by_hand)
        runs = (self._with_tasks[run.id] for run in typical if run.duration is not None)
        return list(islice(runs, 2 * SETTLED_RUNS))


def _typical(runs: Iterable[Run]) -> Iterator[Run]:
    """Yields the runs from which usual durations can be learnt.

    A backfill runs under other conditions, and a cleared run may have repeated only a part.
    """
    backfill = RunKind.BACKFILL
    return (run for run in runs if run.kind is not backfill and not run.clears)


def _was_changed_by_hand(facts: DagFacts, run: Run) -> bool:
    """Whether somebody cleared a part of the run, or marked it as a success, so that its duration is misleading.

    Airflow before 2.8 does not count clears, so a task that ended before the run started is taken as the sign of one.
    """
    tasks = facts.tasks.get(run.id, ())
    if run.started and any(predates(task, run.started) for task in tasks):
        return True
    return any_failed(tasks) and not went_wrong(facts, run)
