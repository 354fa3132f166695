"""One night from a seed: it plays Airflow and the service, what people tell the service, and what befalls it."""

from collections import Counter
from datetime import UTC, datetime
from random import Random
from typing import NamedTuple

from tests.simulation.airflow import DAY, SENSOR_CRASH, Airflow
from tests.simulation.airflow_events import AirflowEvents
from tests.simulation.judge.pages import Judge
from tests.simulation.judge.timeline import Look
from tests.simulation.layout import make_config, make_dags, make_route, make_window
from tests.simulation.product import Installation
from tests.simulation.teams import Match, Silence

START = datetime(2026, 11, 4, 1, tzinfo=UTC).timestamp()
REFRESHES = 100
"""In which things go wrong. A few more follow, in which all is put right."""
MINUTE, HOUR = 60, 3600


class Result(NamedTuple):
    seed: int
    counts: Counter
    violations: list
    story: list
    """Of pairs: the time, and a line about what happened or was posted."""


class Night:
    def __init__(self, seed, **rates):
        """A keyword fixes how often that kind of event is tried, as in `backfill=10`."""
        self._seed, self._random = seed, Random(seed)
        pace = self._random.choice([30, 60, 60, 180])
        self._airflow = Airflow(make_dags(self._random, pace), Random(f"tries {seed}"), START, pace)
        self._config = make_config(self._random, START, REFRESHES * pace)
        self._judge = Judge(self._airflow)
        self._counts, self._story = Counter(nights=1, DAGs=len(self._airflow.dags)), []
        self._seconds_into_tick = self._clock_offset = self._messages_seen = self._failures_seen = 0
        self._silences, self._late_tracebacks, self._later = [], [], []
        self._leader = self._standby = self._installation = None
        self._blind = self._leader_is_blind = False
        self._in_airflow = AirflowEvents(self._airflow, self._random, self._count, self._after)
        drawn = self._draw_rates().items()
        self._rates = {event: rates.pop(event.__name__.lstrip("_"), rate) for event, rate in drawn}
        assert not rates, f"there is no such event: {rates}"

    def play(self, stop_at=None):
        """It ends early at the first violation of the kind `stop_at`."""
        with self._install(lambda: self._time + self._clock_offset) as self._installation:
            self._installation.configure(self._config)
            if self._random.random() < 0.2:
                self._count("failures before the first start")
                for _ in range(3):
                    self._in_airflow.break_a_task()
            while self._airflow.tick < 0:
                self._advance_airflow()
            self._leader = self._installation.start_replica()
            for _ in range(REFRESHES):
                self._advance_airflow()
                self._refresh()
                if any(violation.kind == stop_at for violation in self._judge.violations):
                    break
                self._let_things_happen()
            else:
                self._put_all_right()
                self._judge.expect_quiet(self._installation.errors_logged)
        self._counts["retries"] = self._airflow.retries
        return Result(self._seed, self._counts + self._judge.counts, self._judge.violations, self._story)

    def _draw_rates(self):
        """How often each kind of event is tried tonight. Each night leaves some out, so that the others meet more."""
        events = {
            self._in_airflow.break_another_task_of_a_failing_dag: 1,
            self._in_airflow.change_an_error: 1,
            self._in_airflow.backfill: 1,
            self._in_airflow.clear: 6,
            self._in_airflow.mark_a_success: 1,
            self._in_airflow.pause: 1,
            self._in_airflow.change_an_owner: 0.5,
            self._ack: 6,
            self._snooze: 1.5,
            self._silence: 2,
            self._restart: 1,
            self._go_down_for_a_while: 0.4,
            self._change_the_config: 0.7,
            self._fail_over: 1,
            self._blind_only_the_leader: 0.2,
            self._go_blind: 0.5,
            self._take_the_chat_down: 0.6,
            self._move_the_clock: 0.3,
        }
        breakages = {
            self._in_airflow.break_a_task: 2,
            self._in_airflow.break_a_much_needed_task: 2,
            self._in_airflow.make_a_dag_flap: 0.7,
            self._in_airflow.fail_once: 1,
            self._in_airflow.slow_a_task_down: 1,
            self._in_airflow.hang_a_task: 0.7,
            self._in_airflow.crash_a_sensor: 0.5,
            self._in_airflow.raise_a_storm: 0.25,
            self._in_airflow.break_something_shared: 0.5,
            self._in_airflow.fail_with_a_stock_sentence: 0.5,
            self._in_airflow.trigger_overlapping_runs: 0.7,
        }
        rates = {event: rate * self._random.choice([0, 1, 1, 2]) for event, rate in events.items()}
        how_bad = self._random.choice([0.2, 0.3, 0.5, 0.8])
        return rates | {event: rate * how_bad * self._random.choice([0, 1, 2]) for event, rate in breakages.items()}

    def _install(self, clock):
        return Installation(self._airflow, clock)

    @property
    def _time(self):
        return self._airflow.now + self._seconds_into_tick

    def _count(self, event, detail=""):
        self._counts[event] += 1
        self._story.append((self._time, f"{event}: {detail}" if detail else event))

    def _after(self, least_ticks, most_ticks, action):
        self._later.append((self._airflow.tick + self._random.randint(least_ticks, most_ticks), action))

    def _let_things_happen(self):
        due = [action for tick, action in self._later if tick <= self._airflow.tick]
        self._later = [(tick, action) for tick, action in self._later if tick > self._airflow.tick]
        for action in due:
            action()
        for event, rate in self._rates.items():
            if self._random.random() < rate / REFRESHES:
                event()

    def _advance_airflow(self):
        self._seconds_into_tick = 0
        airflow = self._airflow
        airflow.advance()
        for dag in airflow.dags:
            if not dag.period and not dag.paused and self._random.random() < 0.06:
                self._in_airflow.trigger(dag)
        new, self._failures_seen = airflow.failures[self._failures_seen :], len(airflow.failures)
        tracebacks, self._late_tracebacks = self._late_tracebacks, []
        for failure in new:
            self._count(f"failures: {_shape_of(failure)}", failure)
            if failure.error and (luck := self._random.random()) < 0.9:
                (tracebacks if luck < 0.8 else self._late_tracebacks).append(failure)
        for failure in tracebacks if self._leader else ():
            self._count("tracebacks: late" if failure not in new else "tracebacks: in time", failure)
            self._leader.receive_traceback(failure, self._random.randrange(10, 99999))
            failure.traceback_sent = True

    def _refresh(self):
        self._counts["refreshes"] += 1
        self._seconds_into_tick = 2
        for replica in filter(None, (self._leader, self._standby)):
            blind = self._blind or (replica is self._leader and self._leader_is_blind)
            replica.fail_to_refresh() if blind else replica.refresh()
        self._step()
        self._show_the_judge()

    def _step(self):
        """The real service steps every five seconds. Here it does so only while a short wait may be running."""
        # A standby steps on either side of the leader, since a handover of the lead takes those three steps.
        replicas = list(filter(None, (self._standby, self._leader, self._standby)))
        waiting = [replica.step() for replica in replicas]
        newest = self._airflow.failures[-len(self._airflow.dags) :]
        in_grace = any(failure.blockers and failure.time == self._airflow.now for failure in newest)
        for seconds in [11] * in_grace + [5] * 2:
            if seconds == 11 or any(waiting):
                self._seconds_into_tick += seconds
                waiting = [replica.step() for replica in replicas]
        for replica in replicas:
            replica.deliver()

    def _show_the_judge(self, *, stale=False):
        chat = self._installation.chat
        messages, self._messages_seen = chat.received[self._messages_seen :], len(chat.received)
        for message in messages:
            verb = "edit" if message.is_edit else "PAGE" if message.mentioned else "post"
            self._story.append((self._time, f"{verb} {message.message_id} in {message.channel}: {message.text}"))
        look = Look(
            time=self._time,
            clock=self._time + self._clock_offset,
            config=self._config,
            silences=self._silences,
            blind=self._blind,
            channels_down=frozenset(chat.channels_down),
            has_never_read=not self._leader.has_read,
            since_the_refresh=self._seconds_into_tick - 2,
            stale=stale,
        )
        self._judge.review(look, messages)

    def _put_all_right(self):
        airflow = self._airflow
        self._count("mornings")
        for _, action in self._later:
            action()
        for silence in self._silences:
            self._end_silence(silence)
        if self._config.windows:
            self._restart(self._config._replace(windows=()))
        for dag in airflow.dags:
            dag.breakages.clear()
        # The failed runs are cleared twice, since some fail again while others are still running. The rest are marked.
        morning, morning_tick = airflow.now, airflow.tick
        for ticks in (1, 2, 1, *[12 * MINUTE // airflow.pace] * 5):
            for run in (run for dag in airflow.dags for run in dag.runs if not run.went_well):
                if airflow.tick < morning_tick + 3 and run.standing_failures:
                    airflow.clear(run)
                elif airflow.tick >= morning_tick + 3 and (run.due <= morning or run.standing_failures):
                    airflow.mark_success(run)
            for _ in range(ticks):
                self._advance_airflow()
            self._refresh()

    # What people tell the service.

    def _pick_dag_that_failed_lately(self):
        return self._random.choice(self._airflow.failures[-8:]).run.dag if self._airflow.failures else None

    def _ack(self):
        if dag := self._pick_dag_that_failed_lately():
            printed = self._installation.ack(dag.dag_id)
            self._count("acknowledgements" if printed else "refused commands", f"ack {dag.dag_id}: {printed}")
            self._judge.note_ack(dag.dag_id, printed)
            if printed and self._random.random() < 0.15:
                self._after(2, 10, lambda: self._unack(dag))

    def _unack(self, dag):
        if printed := self._installation.unack(dag.dag_id):
            self._count("acknowledgements taken back", printed)
            self._judge.note_unack(printed)

    def _snooze(self):
        if dag := self._pick_dag_that_failed_lately():
            seconds = self._random.randint(3, 30) * self._airflow.pace
            printed = self._installation.snooze(dag.dag_id, seconds)
            self._count("snoozes" if printed else "refused commands", f"snooze {dag.dag_id} {seconds} s: {printed}")
            self._judge.note_ack(dag.dag_id, printed, self._time + self._clock_offset + seconds)

    def _silence(self):
        dag = self._random.choice([self._pick_dag_that_failed_lately(), None]) or self._random.choice(
            self._airflow.dags
        )
        match = self._random.choice([Match("dag", dag.dag_id), Match("dag", dag.dag_id), Match("owner", dag.owner)])
        seconds, downstream = self._random.randint(5, 50) * self._airflow.pace, self._random.random() < 0.35
        number, clock = self._installation.add_silence(match, seconds, downstream), self._time + self._clock_offset
        self._count("silences with --downstream" if downstream else "silences", f"{match.value} for {seconds} s")
        self._silences.append(silence := Silence(number, match, clock, clock + seconds, downstream))
        if self._random.random() < 0.2:
            self._after(2, 10, lambda: self._end_silence(silence))

    def _end_silence(self, silence):
        if (clock := self._time + self._clock_offset) < silence.ends:
            self._count("silences ended early", silence.match.value)
            self._installation.end_silence(silence.number)
            silence.ends = clock

    # What befalls the service.

    def _restart(self, config=None, ticks_away=0):
        self._count("restarts")
        for replica in filter(None, (self._standby, self._leader)):
            replica.stop()
        self._leader = self._standby = None
        self._leader_is_blind = False
        for _ in range(ticks_away):
            self._advance_airflow()
        self._seconds_into_tick = 29
        self._config = config or self._config
        self._installation.configure(self._config)
        self._leader = self._installation.start_replica()

    def _go_down_for_a_while(self):
        ticks = self._random.randint(3, 30)
        self._count("times the service was down", f"{ticks} ticks")
        self._restart(ticks_away=ticks)

    def _change_the_config(self):
        *routes, top = self._config.routes
        route = make_route(self._random, START, REFRESHES * self._airflow.pace, [each.rota for each in (*routes, top)])
        others = [each for each in routes if each.name != route.name]
        config = self._random.choice(
            [
                self._config._replace(routes=(route, *others, top)),
                self._config._replace(routes=(*others, top)),
                self._config._replace(windows=(make_window(self._random, self._time, 30 * self._airflow.pace),)),
            ]
        )
        self._count("config changes", config)
        self._restart(config)

    def _fail_over(self):
        """The standby last read Airflow a few refreshes before it takes over."""
        if self._standby or self._blind:
            return
        standby = self._installation.start_replica()
        standby.refresh()
        leader = self._leader

        def take_over():
            if self._leader is leader and not self._standby and not self._blind:
                self._count("takeovers with an old snapshot")
                leader.stop()
                self._leader = standby
                standby.step()
                standby.deliver()
                self._show_the_judge(stale=True)

        self._after(1, 2, take_over)

    def _blind_only_the_leader(self):
        if self._standby or self._blind:
            return
        self._count("times only the leader was blind")
        self._standby, self._leader_is_blind = self._installation.start_replica(), True
        self._after(4, 12, self._restart)

    def _go_blind(self):
        if not self._blind and not self._standby:
            self._count("times the service was blind")
            self._blind = True
            self._after(2, 15, lambda: (self._count("times it could read again"), setattr(self, "_blind", False)))

    def _take_the_chat_down(self):
        down = self._installation.chat.channels_down
        if not down:
            channels = sorted({route.channel for route in self._config.routes})
            down.update(self._random.choice([channels, [self._random.choice(channels)]]))
            self._count("chat outages", ", ".join(sorted(down)))
            self._after(1, 15, lambda: (self._count("times the chat came back"), down.clear()))

    def _move_the_clock(self):
        """Only the service's own clock jumps. Airflow's database keeps the right time."""
        if not self._clock_offset:
            self._clock_offset = self._random.choice([-DAY, -HOUR, -5 * MINUTE, 5 * MINUTE, 5 * HOUR, 365 * DAY])
            self._count("clock jumps", f"{self._clock_offset:+} s")
            self._after(1, 15, lambda: (self._count("clock jumps", "back"), setattr(self, "_clock_offset", 0)))


def _shape_of(failure):
    if not failure.task_id:
        return "run timed out while waiting" if failure.blockers else "run timed out"
    spec = failure.run.dag.tasks[failure.task_id]
    if spec.sensor:
        return "sensor crashed" if failure.error is SENSOR_CRASH else "sensor gave up"
    if failure.run.kind != "scheduled":
        return f"in a {failure.run.kind} run"
    if any(run.kind == "scheduled" and run.due > failure.run.due for run in failure.run.dag.runs):
        return "in a run that overlaps the next"
    if any(each.all_done for each in failure.run.dag.tasks.values()):
        return "in a run that ends green"
    return "mapped task" if spec.instances > 1 else "plain task"
