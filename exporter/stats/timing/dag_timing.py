"""Judges one DAG's durations: which runs are running long, when they should end, and whether it is getting slower."""

from collections.abc import Mapping
from functools import cached_property
from itertools import islice, pairwise
from statistics import median_low

from exporter.model.facts import DagFacts, Run, RunKind, newest_finished
from exporter.model.schedule import ScheduleKind
from exporter.stats.timing.finish_range import late_finish
from exporter.stats.timing.finished import FinishedRuns, known_at
from exporter.stats.timing.forecast import Forecast
from exporter.stats.timing.model import Baseline, DurationStats, Plan, RunningRun, Step, Timing
from exporter.stats.timing.tasks import TaskBaselines
from exporter.stats.timing.timeline import Timeline, start_of
from exporter.thresholds import Thresholds

_INTERVALS_SAMPLED = 5
_HABITUAL_SHARE = 0.25


def _only_unfinished_tasks_differ(facts: DagFacts, earlier: DagFacts) -> bool:
    if facts.runs is not earlier.runs or (facts.dag, facts.structure) != (earlier.dag, earlier.structure):
        return False
    ignored = dict.fromkeys(run.id for run in facts.unfinished_runs)
    return {**facts.tasks, **ignored} == {**earlier.tasks, **ignored}


class DagTiming:
    """Works out whether one DAG's runs take too long, when they should end, and whether the DAG is getting slower.

    `earlier` is the DAG's previous `DagTiming`. Its results for finished runs are reused where still valid.
    """

    def __init__(self, facts: DagFacts, thresholds: Thresholds, earlier: "DagTiming | None" = None) -> None:
        self._facts = facts
        self._thresholds = thresholds
        self._finished: FinishedRuns
        if earlier and earlier._thresholds == thresholds and _only_unfinished_tasks_differ(facts, earlier._facts):
            self._finished = earlier._finished
        else:
            self._finished = FinishedRuns.of(facts, thresholds, earlier._finished if earlier else None)
        running = (run for run in facts.unfinished_runs if run.state == "running")
        starts = ((start_of(run, facts.tasks.get(run.id, ())), run) for run in running)
        self._running = sorted((start, run.id, run) for start, run in starts if start)
        self._task_baselines: dict[int, TaskBaselines] = {}

    def timing(self, now: float) -> Timing:
        """Returns how long the DAG's running runs are taking at `now`, with its usual durations and their trend.

        While no run is running, only the count of recent long runs (`long_runs`) depends on `now`.
        """
        # If the runs cannot be read, one that was running at the last read may have ended long ago.
        known_to_run = () if self._facts.runs_unknown else self._running
        running = tuple(self._assess(run, start, now) for start, _, run in known_to_run)
        steps = next((each.steps for each in running if each.run is self._facts.runs[0]), None) or self._newest_steps
        if self._facts.dag.paused:
            return Timing(running, stats=self._stats, steps=steps, plans=self.plans)
        trend = self._finished.trend
        return Timing(
            running,
            getting_slower=bool(trend and trend.slower),
            step_up=trend.step_up if trend else None,
            about_to_overrun=any(map(self._overruns, running)),
            long_runs=self.long_runs(now),
            stats=self._stats,
            steps=steps,
            plans=self.plans,
        )

    def long_runs(self, now: float) -> int:
        """Returns how many runs ended in the last 24 h and took longer than their limit, or 0 if the DAG is paused."""
        return 0 if self._facts.dag.paused else self._finished.long_runs(now)

    def baseline(self, run: Run) -> Baseline | None:
        return self._finished.baseline(run.due, known_at(run))

    def limit(self, run: Run) -> float:
        return self._finished.limit(run)

    def ran_long(self, run: Run) -> bool:
        return self._finished.ran_long(run)

    def task_limit(self, run: Run, task_id: str) -> float | None:
        baseline = self._tasks_seen_from(run).baseline(task_id)
        return baseline.limit if baseline else None

    def plans(self, run: Run) -> Mapping[str, Plan]:
        made = run.id in self._facts.runs_by_id
        return (self._tasks_seen_from(run) if made else self._finished.task_baselines(run.due)).plans

    def _assess(self, run: Run, start: float, now: float) -> RunningRun:
        baseline, of_tasks = self.baseline(run), self._tasks_seen_from(run)
        usual = baseline.usual if baseline else None
        forecast = Forecast(start, self._facts.tasks.get(run.id, ()), self._finished.graph, now, of_tasks, usual)
        timeline = forecast.timeline()
        elapsed, limit = max(0, now - start), self.limit(run)
        earliest = None if usual is None else timeline.finish(usual)
        expected, finish_range = None if timeline.open_ended else earliest, None
        if expected is not None and usual is not None and elapsed > usual:
            longer = self._finished.history.longer_than(elapsed)
            expected, finish_range = late_finish(timeline, expected, longer, start, now)
        return RunningRun(
            run,
            elapsed,
            usual,
            limit,
            long=elapsed > limit and not self._facts.dag.paused,
            expected_finish=expected,
            current_task=timeline.current_task(),
            steps=timeline.steps(of_tasks.baseline),
            waits_in=tuple(timeline.waits_in),
            finish_range=finish_range,
            earliest_finish=earliest,
            finish_if=forecast.finish_if,
        )

    def _overruns(self, running: RunningRun) -> bool:
        run, interval = running.run, self._stats.interval
        if run.kind is not RunKind.SCHEDULED or running.earliest_finish is None or interval is None:
            return False
        next_due = self._facts.dag.schedule.tick_after(run.due) or run.due + interval
        # A run that started after the next was due is catching up, however fast it is.
        if not (run.started or run.due) < next_due < running.earliest_finish:
            return False
        recent = self._finished.history.times_from_due_to_end()
        habitual = sum(seconds > interval for seconds in recent) > _HABITUAL_SHARE * len(recent)
        return not habitual and run.due + (running.usual or 0) < next_due

    def _tasks_seen_from(self, run: Run) -> TaskBaselines:
        if run.id not in self._task_baselines:
            self._task_baselines[run.id] = self._finished.task_baselines(run.due, known_at(run), without=run.id)
        return self._task_baselines[run.id]

    @cached_property
    def _newest_steps(self) -> tuple[Step, ...]:
        if not self._facts.runs:
            return ()
        run = self._facts.runs[0]
        tasks = self._facts.tasks.get(run.id, ())
        start = start_of(run, tasks) or run.due
        timeline = Timeline(start, tasks, self._finished.graph, run.ended or start)
        return timeline.steps(self._tasks_seen_from(run).baseline)

    @cached_property
    def _recent_dues(self) -> list[float]:
        dues = (run.due for run in self._facts.runs if run.kind is RunKind.SCHEDULED)
        return list(islice(dues, _INTERVALS_SAMPLED + 1))

    @cached_property
    def _next_due(self) -> float | None:
        dag, dues = self._facts.dag, self._recent_dues
        return dag.next_due or (dag.schedule.tick_after(dues[0]) if dues else None)

    @cached_property
    def _stats(self) -> DurationStats:
        last, trend = newest_finished(self._facts.runs), self._finished.trend
        before_last = self.baseline(last) if last else None
        return DurationStats(
            upcoming=self._finished.baseline(self._next_due),
            last_duration=last.duration if last else None,
            last_usual=before_last.usual if before_last else None,
            trend=trend.ratio if trend else None,
            spread=self._finished.history.spread(),
            interval=self._interval(self._next_due, self._recent_dues),
        )

    def _interval(self, next_due: float | None, past_dues: list[float]) -> float | None:
        """Returns the usual seconds between the DAG's scheduled runs, or None if that is unknown.

        This is the median of several gaps, since weekends and clock changes make some gaps longer.
        """
        schedule = self._facts.dag.schedule
        ticks = [next_due] if next_due else []
        while 0 < len(ticks) <= _INTERVALS_SAMPLED and (tick := schedule.tick_after(ticks[-1])):
            ticks.append(tick)
        if schedule.kind is ScheduleKind.UNKNOWN:
            ticks = past_dues[::-1]
        gaps = [later - earlier for earlier, later in pairwise(ticks) if later > earlier]
        return median_low(gaps) if gaps else None
