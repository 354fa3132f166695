"""The threads of a monitor, with sources that the test makes answer or hang."""

import threading
from contextlib import closing

import pytest

from exporter import evaluate as evaluate_module
from exporter import monitor as monitor_module
from exporter import registry
from exporter.causes.tracer import Tracer
from exporter.checks.monitoring import RotaFault
from exporter.monitor import Monitor
from exporter.registry import SourceSettings
from tests.support.dependencies import at, loaded, mart, sensed, source
from tests.support.facts import airflow_facts, dag_facts, run
from tests.support.servers import wait_for

FAILING = airflow_facts(dag_facts([run("failed")]))
SETTINGS = SourceSettings.model_validate(
    {
        "airflow": {"database_url": "sqlite://", "refresh": "0.3s"},
        "workers": {"flower_url": "http://127.0.0.1:1", "minimum": 2, "refresh": "0.3s"},
    }
)


class Gate:
    """Lets calls through until it is shut."""

    def __init__(self):
        self.open, self.threads = threading.Event(), set()
        self.open.set()

    def around(self, function):
        def gated(*arguments, **keywords):
            self.threads.add(threading.current_thread().name)
            self.open.wait()
            return function(*arguments, **keywords)

        return gated


@pytest.fixture
def gates(monkeypatch):
    gates = {name: Gate() for name in ("airflow", "workers", "evaluate")}
    monkeypatch.setattr(registry.Airflow, "read", gates["airflow"].around(lambda _: FAILING))
    monkeypatch.setattr(registry.Workers, "read", gates["workers"].around(lambda _: 1))
    monkeypatch.setattr(monitor_module, "evaluate", gates["evaluate"].around(evaluate_module.evaluate))
    judge = evaluate_module.SourceJudges.judge
    monkeypatch.setattr(evaluate_module.SourceJudges, "judge", gates["evaluate"].around(judge))
    yield gates
    for gate in gates.values():
        gate.open.set()


@pytest.fixture
def rota_faults():
    return []


@pytest.fixture
def monitor(gates, rota_faults):
    with closing(Monitor(SETTINGS, rota_faults=lambda: tuple(rota_faults))) as monitor:
        gates["evaluate"].threads.clear()
        monitor.start(lambda: None)
        shows(monitor, "failing:etl", "workers:workers")
        yield monitor


def shows(monitor, *ids):
    def listed():
        evaluation = monitor.evaluation()
        return {problem.id for problem in evaluation.problems} == set(ids) and evaluation

    return wait_for(listed, " and ".join(ids))


def test_sources_read_in_their_own_threads_and_one_thread_evaluates(monitor, gates):
    assert {name: gate.threads for name, gate in gates.items()} == {name: {name} for name in gates}


def test_a_read_that_hangs_makes_only_its_source_unknown(monitor, gates):
    gates["airflow"].open.clear()
    evaluation = shows(monitor, "blind:airflow", "workers:workers")
    assert evaluation.airflow.error.startswith("no answer for")
    gates["airflow"].open.set()
    shows(monitor, "failing:etl", "workers:workers")


def test_an_evaluation_that_hangs_makes_all_unknown_and_ends_nothing(monitor, gates):
    failing = monitor.evaluation().problems[-1]
    gates["evaluate"].open.clear()
    # The sources can expire a moment before the checks count as hung.
    wait_for(lambda: "itself hangs" in (monitor.evaluation().airflow.error or ""), "the hang to be named")
    evaluation = shows(monitor, "blind:airflow", "blind:workers")
    assert evaluation.airflow.error.startswith("airflow-oncall itself hangs: its checks have run for")
    assert evaluation.ending_of(failing.kind, failing.subject) is None
    gates["evaluate"].open.set()
    shows(monitor, "failing:etl", "workers:workers")


def test_an_evaluation_that_raises_makes_all_unknown(monitor, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(monitor_module, "evaluate", lambda **_: 1 / 0)
        assert "ZeroDivisionError" in shows(monitor, "blind:airflow", "blind:workers").airflow.error
    shows(monitor, "failing:etl", "workers:workers")


@pytest.fixture
def no_search_for_changes(monkeypatch):
    """Turns off the search for what changed before a failure, which would soon replace the first evaluation."""
    monkeypatch.setattr(Monitor, "_look_for_changes", lambda _: False)


@pytest.mark.usefixtures("gates", "no_search_for_changes")
def test_the_evaluation_stays_the_same_object_until_an_input_changes(rota_faults):
    hourly = SourceSettings.model_validate({"airflow": {"database_url": "sqlite://", "refresh": "1h"}})
    with closing(Monitor(hourly, rota_faults=lambda: tuple(rota_faults))) as monitor:
        monitor.start(lambda: None)
        first = shows(monitor, "failing:etl")
        assert monitor.evaluation() is first
        rota_faults.append(RotaFault("rota", "no such file"))
        shows(monitor, "failing:etl", "rota:rota")


@pytest.mark.usefixtures("gates", "no_search_for_changes")
def test_the_checks_run_again_for_a_new_count_of_workers_and_not_for_the_same(monkeypatch):
    # The count is read seldom enough that a short stall of the machine does not make it expire.
    refreshes = {"airflow": 3600, "workers": 1}
    sources = {name: getattr(SETTINGS, name).model_copy(update={"refresh": each}) for name, each in refreshes.items()}
    alive = [1]
    monkeypatch.setattr(registry.Workers, "read", lambda _: alive[0])
    with closing(Monitor(SETTINGS.model_copy(update=sources))) as monitor:
        monitor.start(lambda: None)
        first = shows(monitor, "failing:etl", "workers:workers")
        wait_for(lambda: monitor.evaluation().workers.last_success > first.workers.last_success, "another count")
        assert monitor.evaluation().standings is first.standings
        alive[0] = 2
        shows(monitor, "failing:etl")


def raising(*_):
    raise KeyError("injected")


def errors_of_two_refreshes(monkeypatch, caplog, facts):
    monkeypatch.setattr(registry.Airflow, "read", lambda _: facts)
    with closing(Monitor(SourceSettings.model_validate({"airflow": {"database_url": "sqlite://"}}))) as monitor:
        monitor.refresh_all()
        monitor.refresh_all()
    return [
        each.getMessage() for each in caplog.records if (each.name, each.levelname) == ("exporter.monitor", "ERROR")
    ]


@pytest.mark.parametrize(
    ("name", "broken", "subject"),
    [("queue_problems", raising, "queues"), ("_CHECKS_OF_EACH_DAG", (raising,), "etl")],
    ids=["of the installation", "of a DAG"],
)
def test_a_check_that_raises_is_logged_once_with_its_traceback(monkeypatch, caplog, name, broken, subject):
    monkeypatch.setattr(evaluate_module, name, broken)
    (logged,) = errors_of_two_refreshes(monkeypatch, caplog, FAILING)
    assert logged.startswith(f"cannot check {subject}:\nTraceback")
    assert logged.endswith("KeyError: 'injected'\n")


def test_an_exception_while_causes_are_traced_is_logged_once_with_its_traceback(monkeypatch, caplog):
    failed_waits = Tracer.failed_waits
    monkeypatch.setattr(
        Tracer, "failed_waits", lambda tracer, run: raising() if run.dag_id == "mart" else failed_waits(tracer, run)
    )
    facts = airflow_facts(source(loaded(at(1), state="failed")), mart(sensed(at(2), state="failed")), now=at(3))
    (logged,) = errors_of_two_refreshes(monkeypatch, caplog, facts)
    assert logged.startswith("cannot check mart:\nTraceback")
    assert logged.endswith("KeyError: 'injected'\n")
