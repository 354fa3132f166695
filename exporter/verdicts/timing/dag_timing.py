"""One DAG's timing. All that does not depend on the time is worked out once, when it is first asked for."""

from bisect import bisect_right
from functools import cached_property
from itertools import pairwise
from math import inf
from statistics import median_low

from exporter.model.facts import DagFacts, Run, RunKind, newest_finished
from exporter.model.schedule import ScheduleKind
from exporter.settings import DAY
from exporter.verdicts.failures import went_wrong
from exporter.verdicts.thresholds import Thresholds
from exporter.verdicts.timing.baseline import SETTLED_RUNS, History, Trend, is_regular, successes
from exporter.verdicts.timing.graph import Graph
from exporter.verdicts.timing.model import Baseline, Habits, RunningRun, Step, Timing
from exporter.verdicts.timing.tasks import PastRun, TaskHabits
from exporter.verdicts.timing.timeline import Timeline, predates, start_of

_INTERVALS_SAMPLED = 5
_HABITUAL_SHARE = 0.25


def could_be_long(run: Run, thresholds: Thresholds) -> bool:
    """No limit is lower than this, which spares working one out for each run of a frequent DAG."""
    return (run.duration or 0) > min(thresholds.limit_min_margin, thresholds.no_baseline_limit)


def _known_at(run: Run) -> float:
    """A finished run is judged by what was known when it started; one that goes on, by all there is."""
    return (run.started or run.due) if run.finished else inf


class DagTiming:
    def __init__(self, facts: DagFacts, thresholds: Thresholds, earlier: "DagTiming | None" = None) -> None:
        self._facts = facts
        self._thresholds = thresholds
        self._graph: Graph | None = None
        if earlier and earlier._facts.structure == facts.structure:
            self._graph = earlier._graph
        elif facts.structure:
            self._graph = Graph(facts.structure.downstream)
        self._meddled = {run.id for run in facts.runs if run.id in facts.tasks and self._was_meddled_with(run)}
        observations = [each for each in successes(facts.runs) if each.run_pk not in self._meddled]
        self._history = History(observations, thresholds, facts.dag.schedule.zone)
        starts = ((start_of(run, facts.tasks.get(run.id, ())), run) for run in facts.runs if run.state == "running")
        self._running = sorted((start, run.id) for start, run in starts if start)
        self._baselines: dict[int, Baseline | None] = {}
        self._task_habits: dict[int, TaskHabits] = {}
        self._long_ends: list[float] | None = None

    def timing(self, now: float) -> Timing:
        running = tuple(self._assess(self._facts.runs_by_id[pk], start, now) for start, pk in self._running)
        steps = next((each.steps for each in running if each.run is self._facts.runs[0]), None) or self._newest_steps
        if self._facts.dag.paused:
            return Timing(running, habits=self._habits, steps=steps)
        slower = bool(self._trend and self._trend.slower)
        return Timing(running, slower, any(map(self._overruns, running)), self._long_runs(now), self._habits, steps)

    def baseline(self, run: Run) -> Baseline | None:
        if run.id not in self._baselines:
            self._baselines[run.id] = self._history.baseline(run.due, _known_at(run))
        return self._baselines[run.id]

    def limit(self, run: Run) -> float:
        baseline = self.baseline(run)
        return baseline.limit if baseline else self._thresholds.no_baseline_limit

    def ran_long(self, run: Run) -> bool:
        return could_be_long(run, self._thresholds) and (run.duration or 0) > self.limit(run)

    def task_limit(self, run: Run, task_id: str) -> float | None:
        baseline = self._tasks_seen_from(run).baseline(task_id)
        return baseline.limit if baseline else None

    def _assess(self, run: Run, start: float, now: float) -> RunningRun:
        baseline, habits = self.baseline(run), self._tasks_seen_from(run)
        timeline = Timeline(start, self._facts.tasks.get(run.id, ()), self._graph, now, habits.plans)
        elapsed, limit = max(0, now - start), self.limit(run)
        return RunningRun(
            run,
            elapsed,
            baseline.usual if baseline else None,
            limit,
            long=elapsed > limit and not self._facts.dag.paused,
            expected_finish=timeline.finish(baseline.usual) if baseline else None,
            current_task=timeline.current_task(),
            steps=timeline.steps(habits.baseline),
        )

    def _overruns(self, running: RunningRun) -> bool:
        run, interval = running.run, self._habits.interval
        if run.kind is not RunKind.SCHEDULED or running.expected_finish is None or interval is None:
            return False
        next_due = self._facts.dag.schedule.tick_after(run.due) or run.due + interval
        # A run that started after the next was due is catching up, however fast it is.
        if not (run.started or run.due) < next_due < running.expected_finish:
            return False
        recent = self._history.observations[-SETTLED_RUNS:]
        habitual = sum(each.ended - each.due > interval for each in recent) > _HABITUAL_SHARE * len(recent)
        return not habitual and run.due + (running.usual or 0) < next_due

    def _long_runs(self, now: float) -> int:
        if self._long_ends is None:
            ends = ((run.ended, run) for run in self._facts.runs if run.ended and run.ended > now - DAY)
            self._long_ends = sorted(ended for ended, run in ends if self.ran_long(run))
        return len(self._long_ends) - bisect_right(self._long_ends, now - DAY)

    def _was_meddled_with(self, run: Run) -> bool:
        """Partly cleared, which Airflow before 2.8 does not count, or marked as a success by hand."""
        tasks = self._facts.tasks[run.id]
        if run.started and any(predates(task, run.started) for task in tasks):
            return True
        return any(task.failed for task in tasks) and not went_wrong(self._facts, run)

    def _tasks_seen_from(self, run: Run) -> TaskHabits:
        if run.id not in self._task_habits:
            known_at = _known_at(run)
            past = [each for each in self._past if each.ended <= known_at and each.run_pk != run.id]
            rhythm = self._history.rhythm(run.due, known_at)
            self._task_habits[run.id] = TaskHabits(past, rhythm, self._graph, self._thresholds)
        return self._task_habits[run.id]

    @cached_property
    def _past(self) -> list[PastRun]:
        """Failed runs count too: the tasks that succeeded in them took their usual time."""
        runs = (run for run in self._facts.runs if run.id in self._facts.tasks and run.id not in self._meddled)
        past = [
            PastRun(run.id, run.due, run.started, run.ended, self._facts.tasks[run.id])
            for run in runs
            if run.finished and run.started and run.ended and is_regular(run)
        ]
        return past[: 2 * SETTLED_RUNS]

    @cached_property
    def _newest_steps(self) -> tuple[Step, ...]:
        if not self._facts.runs:
            return ()
        run = self._facts.runs[0]
        tasks = self._facts.tasks.get(run.id, ())
        start = start_of(run, tasks) or run.due
        return Timeline(start, tasks, self._graph, run.ended or start).steps(self._tasks_seen_from(run).baseline)

    @cached_property
    def _trend(self) -> Trend | None:
        return self._history.trend()

    @cached_property
    def _habits(self) -> Habits:
        dag = self._facts.dag
        dues = [run.due for run in self._facts.runs if run.kind is RunKind.SCHEDULED][: _INTERVALS_SAMPLED + 1]
        next_due = dag.next_due or (dag.schedule.tick_after(dues[0]) if dues else None)
        last = newest_finished(self._facts.runs)
        before_last = self.baseline(last) if last else None
        return Habits(
            upcoming=self._history.baseline(next_due),
            last_duration=last.duration if last else None,
            last_usual=before_last.usual if before_last else None,
            trend=self._trend.ratio if self._trend else None,
            spread=self._history.spread(),
            interval=self._interval(next_due, dues),
        )

    def _interval(self, next_due: float | None, past_dues: list[float]) -> float | None:
        """The median of several, as weekends and clock changes make some longer."""
        schedule = self._facts.dag.schedule
        ticks = [next_due] if next_due else []
        while 0 < len(ticks) <= _INTERVALS_SAMPLED and (tick := schedule.tick_after(ticks[-1])):
            ticks.append(tick)
        if schedule.kind is ScheduleKind.UNKNOWN:
            ticks = past_dues[::-1]
        gaps = [later - earlier for earlier, later in pairwise(ticks) if later > earlier]
        return median_low(gaps) if gaps else None
