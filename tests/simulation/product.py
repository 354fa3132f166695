"""All contact with the product: the real checks, causes, incidents, dispatch, store and outbox, on a chat in memory."""

import io
import json
import logging
import math
import os
import re
import shutil
import tempfile
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import jinja2
from sqlalchemy import StaticPool, create_engine, event

from airflow_oncall.commands import ack as ack_command
from airflow_oncall.commands import silence as silence_command
from airflow_oncall.config import Config
from alerting.chat.client import ChatError, Pace, Unreachable
from alerting.chat.markup import on_own_lines
from alerting.dispatch.taking import incidents_to_take
from alerting.incidents.commands import acknowledge
from alerting.routes import Routes
from alerting.service import AlertingService
from alerting.store.records import editing
from alerting.store.store import StateStore
from exporter.errors import OncallError
from exporter.evaluate import evaluate
from exporter.feed import Reading
from exporter.model import facts
from exporter.model.edges import Sensor
from exporter.settings import validate
from tests.simulation.teams import ALWAYS, NEVER, Message
from tests.support import facts as builders

MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None
_FAST_SQLITE = "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF"
STACK = 'Traceback (most recent call last):\n  File "/opt/dags/jobs.py", line 7, in execute\n'


class Chat:
    """Every channel's messages, in the order of their arrival."""

    def __init__(self):
        self.received = []
        self.channels_down = set()
        self._threads = {}

    def receive(self, channel, spans, *, root_id=None, edited_id=None):
        if channel in self.channels_down:
            raise ChatError("connection refused")
        text = "".join(f"@{span.who}" if span.who else span.text for span in on_own_lines(spans))
        message_id = edited_id or f"m{len(self.received)}"
        thread_id = self._threads.setdefault(message_id, root_id or message_id)
        mentioned = () if edited_id else tuple(dict.fromkeys(span.who for span in spans if span.who))
        self.received.append(Message(channel, message_id, thread_id, text, mentioned, bool(edited_id)))
        return message_id


class _ChatClient:
    pace = Pace(burst=1, per_minute=math.inf)

    def __init__(self, chat, settings):
        self._chat, self._channel = chat, settings.channel
        self.destination = self.pace_shared_by = f"slack {settings.channel}"

    def post(self, message, nonce, root_id=None):
        return self._chat.receive(self._channel, message, root_id=root_id)

    def edit(self, message, nonce, message_id):
        self._chat.receive(self._channel, message, edited_id=message_id)

    def check(self):
        return "the chat is in memory"

    def unreachable(self, handles):
        return Unreachable([])


class _Reader:
    """Turns the simulated Airflow into facts. Like the real readers, it keeps a DAG's facts until the DAG changes."""

    def __init__(self, airflow):
        self._airflow, self._dags, self._structures, self._finished_runs = airflow, {}, {}, {}

    def read(self, *, after_a_gap):
        airflow, now = self._airflow, self._airflow.now + 2
        active = [
            builders.active(self._run(run), name, task.state, task.started, heartbeat=now, try_number=task.tries)
            for dag in airflow.dags
            for run in dag.runs
            if run.state == "running"
            for name, task in run.tasks.items()
            if task.state in ("running", "up_for_retry")
        ]
        cleared = {}
        for failure in airflow.failures if after_a_gap else ():
            if failure.undone == "cleared" and failure.task_id:
                task = builders.task(failure.task_id, "failed", failure.time - 1, failure.time)
                cleared.setdefault(failure.run.number, {})[task.task_id] = task._replace(try_number=failure.try_number)
        return builders.airflow_facts(
            *map(self._dag, airflow.dags),
            now=now,
            active_tasks=tuple(active),
            cleared_failures={number: tuple(tasks.values()) for number, tasks in cleared.items()},
        )

    def _dag(self, dag):
        airflow, schedule, next_due = self._airflow, "None", None
        if dag.period:
            minutes, first = dag.period * airflow.pace // 60, dag.offset * airflow.pace // 60
            schedule = ",".join(map(str, range(first, 60, minutes))) + " * * * *"
            next_due = airflow.now + ((dag.offset - airflow.tick - 1) % dag.period + 1) * airflow.pace
        version, known = self._dags.get(dag.dag_id, (None, None))
        if version != (dag.changes, next_due):
            tasks = dict(map(self._run_with_tasks, dag.runs))
            fields = {"owners": (dag.owner,), "tags": dag.tags, "paused": dag.paused, "next_due": next_due}
            known = builders.dag_facts(tasks, tasks, dag.dag_id, schedule, self._structure(dag), **fields)
            self._dags[dag.dag_id] = (dag.changes, next_due), known
        return known

    def _run_with_tasks(self, run):
        key = run.number, run.ended
        read = self._finished_runs.get(key) or (self._run(run), list(map(self._task, run.tasks.values())))
        if run.ended:
            self._finished_runs[key] = read
        return read

    def _structure(self, dag):
        if dag.dag_id not in self._structures:
            specs = dag.tasks.values()
            children = {name: [spec.task_id for spec in specs if name in spec.parents] for name in dag.tasks}
            sensors = tuple(
                Sensor(spec.task_id, sensor.dag.dag_id, (sensor.task_id,) if sensor.task_id else ())
                for spec in specs
                if (sensor := spec.sensor)
            )
            self._structures[dag.dag_id] = builders.structure(children, sensors=sensors)
        return self._structures[dag.dag_id]

    @staticmethod
    def _run(run):
        kind, times = facts.RunKind(run.kind), (run.due, run.due, run.started, run.ended)
        return facts.Run(
            run.number, run.dag.dag_id, run.run_id, kind, run.state, *times, run.clears, conf_hash=run.conf
        )

    @staticmethod
    def _task(task):
        spec = task.spec
        fields = {"try_number": task.tries, "retries": max(task.tries - 1, 0), "instances": spec.instances}
        if spec.instances > 1:
            fields["map_index"] = 0
        ended = None if task.state == "up_for_retry" else task.ended
        operator = "ExternalTaskSensor" if spec.sensor else "PythonOperator"
        return builders.task(spec.task_id, task.state, task.started, ended, operator=operator, **fields)


class Replica:
    """One `serve` process."""

    def __init__(self, settings, airflow, clock):
        self._reader, self._judge, self._clock = _Reader(airflow), builders.new_judge(), clock
        self._evaluation, self._after_a_gap, self._last_read = evaluate(Reading("airflow")), True, None
        self._service = AlertingService(
            settings,
            Routes(settings),
            secrets=set(),
            evaluation=lambda: self._evaluation,
            prompt_refresh=lambda: None,
            clock=clock,
        )
        self._woken = {}
        self.receivers = self._service.receivers
        self.take_over_threads(self._service.senders)

    def take_over_threads(self, senders):
        for name, sender in senders.items():
            sender.wake = partial(self._woken.__setitem__, name, sender)

    @property
    def has_read(self):
        return self._last_read is not None

    def refresh(self):
        verdicts = self._judge.judge(self._reader.read(after_a_gap=self._after_a_gap))
        self._after_a_gap, self._last_read = False, self._clock()
        self._evaluation = evaluate(Reading("airflow", verdicts, None, True, self._last_read, 0.1))

    def fail_to_refresh(self):
        self._after_a_gap = True
        self._evaluation = evaluate(Reading("airflow", None, "connection refused", True, self._last_read, 0.1))

    def step(self):
        """True while it waits for a traceback."""
        return self._service.step()

    def deliver(self):
        """Does the work of the senders' threads that the steps have woken."""
        while self._woken:
            self._woken.pop(next(iter(self._woken))).deliver_due()

    def receive_traceback(self, failure, number):
        run = failure.run
        ids = {"dag_id": run.dag.dag_id, "run_id": run.run_id, "task_id": failure.task_id}
        map_index = 0 if run.dag.tasks[failure.task_id].instances > 1 else -1
        traceback = STACK + failure.error.text.format(number)
        self._service.receive_callback(
            ids | {"map_index": map_index, "try_number": failure.try_number, "traceback": traceback}
        )

    def stop(self):
        self._service.stop()


class _Errors(logging.Handler):
    def __init__(self):
        super().__init__(logging.ERROR)
        self.logged = []

    def emit(self, record):
        if not record.getMessage().startswith("cannot deliver to the chat: connection refused"):
            self.logged.append(self.format(record))


class Installation(ExitStack):
    """The state, the config and the chat that the replicas and the commands share. A context manager."""

    def __init__(self, airflow, clock):
        super().__init__()
        self.chat = Chat()
        self._airflow, self._clock, self._settings, self._errors = airflow, clock, None, _Errors()
        # The same path each night, so that the engines can keep their compiled statements.
        self._folder = Path(MEMORY or tempfile.gettempdir()) / f"oncall-night-{os.getpid()}"
        # A process with the same id may have been killed in the middle of a night.
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(mode=0o700)
        self.callback(shutil.rmtree, self._folder)
        self.callback(lambda: [engine.dispose() for engine in _engines.values()])
        for name, content in _empty_state().items():
            (self._folder / name).write_bytes(content)
        for target, replacement in {
            "alerting.service.connect": lambda settings: _ChatClient(self.chat, settings),
            "airflow_oncall.wiring.StateStore": lambda folder, url: StateStore(folder, clock, url),
            "airflow_oncall.commands.ack.settings_from": lambda _: self._settings,
            "airflow_oncall.commands.silence.settings_from": lambda _: self._settings,
            # The rest only saves time. The review's figures feed gauges and the web UI, and no message.
            "jinja2.Environment.compile": _compile_once,
            "alerting.review.keeper.ReviewKeeper.refresh": lambda *_: None,
            "alerting.store.sqlite._engine": _lasting_engine,
            "alerting.store.store._upgrade": lambda _: None,
        }.items():
            self.enter_context(patch(target, replacement))
        logging.getLogger().addHandler(self._errors)
        self.callback(logging.getLogger().removeHandler, self._errors)

    @property
    def errors_logged(self):
        return self._errors.logged

    def configure(self, config):
        """For the replicas that start from now on."""
        *routes, top = config.routes
        sections = self._route(top) | {
            "state_dir": self._folder,
            "routes": [self._route(route) | {"name": route.name, "match": dict([route.match])} for route in routes],
            "maintenance": list(map(_window, config.windows)),
            "reports": {"triggered_only": True, "weekly": False},
        }
        sections["chat"] |= {"kind": "slack", "token": "a-token", "listen": False}
        self._settings = validate(Config, sections, "the simulation")

    def start_replica(self):
        replica = Replica(self._settings, self._airflow, self._clock)
        self.callback(replica.stop)
        return replica

    def ack(self, dag_id):
        """Returns what the command printed, or None if it refused."""
        return _output_of(ack_command.ack, [dag_id], by="somebody")

    def unack(self, dag_id):
        return _output_of(ack_command.unack, [dag_id], by="somebody")

    def snooze(self, dag_id, seconds):
        """The shell has no such command, so this calls what a reply in the thread does."""

        def command():
            with StateStore(self._folder, self._clock).transaction() as state, editing(state) as records:
                incidents = incidents_to_take(records.ledger, records.threads, dag_id)
                acknowledge(records.ledger, incidents, "somebody", until=state.now + seconds)
                print(*(incident.subject for incident in incidents))

        return _output_of(command)

    def add_silence(self, match, seconds, downstream):
        """Returns its number."""
        options = {match.key: [match.value], "length": f"{seconds}s", "reason": "a migration", "by": "somebody"}
        return int(re.match(r"Silence (\d+)", _output_of(silence_command.add, downstream=downstream, **options))[1])

    def end_silence(self, number):
        _output_of(silence_command.end, number)

    def _route(self, route):
        shifts = [{"from": _date(each.start), "to": _date(each.end), "who": each.who} for each in route.rota.shifts]
        path = self._folder / f"{route.rota.name}.yaml"
        path.write_text(json.dumps({"shifts": shifts} | ({"backup": route.rota.backup} if route.rota.backup else {})))
        start, end = route.hours.start, route.hours.start + route.hours.length
        return {
            "chat": {"channel": route.channel},
            "rota": {"file": path},
            "mention": {ALWAYS: "always", NEVER: "never"}.get(route.hours, f"{_date(start)[11:]}-{_date(end)[11:]}"),
            "escalate_after": f"{route.escalate_after}s",
        }


def _date(time):
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M}"


def _window(window):
    hour, minute = divmod(window.span.start // 60, 60)
    times = {"cron": f"{minute} {hour} * * *", "for": f"{window.span.length}s"}
    return times | {"match": dict([window.match]), "downstream": window.downstream}


def _output_of(command, *arguments, **options):
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()):
        try:
            command(*arguments, **options)
        except OncallError:
            return None
    return output.getvalue()


@cache
def _empty_state():
    """The files of a state whose tables exist, so that the migrations need not run each night."""
    folder = Path(tempfile.mkdtemp(dir=MEMORY))
    store = StateStore(folder)
    store.check()
    store.close()
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    shutil.rmtree(folder)
    return files


_engines, _compiled_templates = {}, {}
_compile = jinja2.Environment.compile


def _lasting_engine(url):
    """It keeps its connection, and its journal in memory. No simulated crash happens inside a transaction."""
    if url not in _engines:
        _engines[url] = create_engine(url, poolclass=StaticPool)
        event.listen(_engines[url], "connect", lambda connection, _: connection.executescript(_FAST_SQLITE))
    return _engines[url]


def _compile_once(environment, source, name=None, filename=None):
    if (source, name) not in _compiled_templates:
        _compiled_templates[source, name] = _compile(environment, source, name, filename)
    return _compiled_templates[source, name]
