"""The contexts are shaped like those that Airflow 1.10.15, 2.11.2 and 3.3.2 passed; tests/live has the real ones."""

import ast
import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from alerting.airflow_hooks import oncall_callback
from alerting.airflow_hooks.oncall_callback import OncallError, add_oncall_callback, notify_oncall, post
from tests.support.servers import free_port

TOKEN = "hook-t0ken"
RUN_ID = "manual__2026-12-31T03:31:14+00:00"
MASKERS = {
    "2.1.0": "airflow.utils.log.secrets_masker",
    "2.11.2": "airflow.utils.log.secrets_masker",
    "3.0.6": "airflow.sdk.execution_time.secrets_masker",
    "3.3.2": "airflow.sdk._shared.secrets_masker",
}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        self.server.answer(self.wfile)


@pytest.fixture
def service(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        server.answer = lambda out: out.write(b"HTTP/1.0 202 Accepted\r\n\r\n")
        monkeypatch.setenv("AIRFLOW_ONCALL_URL", server.url)
        monkeypatch.setenv("AIRFLOW_ONCALL_HOOK_TOKEN", TOKEN)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def airflow(monkeypatch):
    def pretend(version, redact=lambda text: text.replace("hunter2", "***")):
        monkeypatch.setitem(sys.modules, "airflow", SimpleNamespace(__version__=version))
        for module in MASKERS.values():
            monkeypatch.setitem(sys.modules, module, None)
        if version in MASKERS:
            monkeypatch.setitem(sys.modules, MASKERS[version], SimpleNamespace(redact=redact))

    pretend("3.3.2")
    return pretend


@pytest.fixture
def released():
    """What hangs in a test waits for this, which comes only when the test is over."""
    event = threading.Event()
    yield event
    event.set()


def raised(message="row 17 has no currency"):
    try:
        raise ValueError(message) from KeyError("currency")
    except ValueError as error:
        return error


def context(instance=None, **more):
    instance = SimpleNamespace(task_id="validate", **(instance or {"try_number": 1, "map_index": -1}))
    return {"dag": SimpleNamespace(dag_id="etl"), "run_id": RUN_ID, "ti": instance, **more}


def sent(service):
    (request,) = service.requests
    return json.loads(request.body)


@pytest.mark.parametrize(
    ("version", "instance", "map_index"),
    [
        ("1.10.15", {"try_number": 2, "_try_number": 1}, None),
        ("2.1.0", {"try_number": 2, "_try_number": 1}, None),
        ("2.11.2", {"try_number": 1, "map_index": -1}, -1),
        ("3.3.2", {"try_number": 1, "map_index": 3}, 3),
    ],
)
def test_a_failure_is_sent_with_its_chained_traceback(service, airflow, version, instance, map_index):
    airflow(version)
    notify_oncall(context(instance, exception=raised()))
    body = sent(service)
    trace = body.pop("traceback")
    assert body == {"dag_id": "etl", "run_id": RUN_ID, "task_id": "validate", "map_index": map_index, "try_number": 1}
    assert trace.startswith("KeyError: 'currency'\n")
    assert ", in raised\n" in trace
    assert trace.endswith("ValueError: row 17 has no currency\n")
    assert service.requests[0].path == "/hooks/airflow"
    assert service.requests[0].headers["Authorization"] == f"Bearer {TOKEN}"


@pytest.mark.parametrize("killed", [{}, {"exception": None}, {"exception": "{'DAG Id': 'etl'}"}])
def test_a_killed_task_is_sent_without_a_traceback(service, killed):
    notify_oncall(context(**killed))
    assert (sent(service)["task_id"], sent(service)["traceback"]) == ("validate", None)


def test_a_dag_level_call_needs_no_task(service):
    notify_oncall({"dag": SimpleNamespace(dag_id="etl"), "run_id": RUN_ID, "reason": "timed_out"})
    assert (sent(service)["run_id"], sent(service)["task_id"]) == (RUN_ID, None)


@pytest.mark.parametrize("version", MASKERS)
def test_airflows_masker_is_applied_before_the_text_is_cut(service, airflow, version):
    airflow(version)
    notify_oncall(context(exception=raised("hunter2" * 10_000)))
    assert set(sent(service)["traceback"].rpartition("ValueError: ")[2]) == set("*\n[.]")


def test_nothing_is_sent_if_the_masker_fails(service, airflow, caplog):
    airflow("2.11.2", redact=lambda text: 1 / 0)
    notify_oncall(context(exception=raised("hunter2")))
    assert not service.requests
    assert "division by zero" in caplog.text


@pytest.mark.parametrize("filler", ["x", "\x00", "\n", "🔥", "\udcff"])
def test_a_huge_chain_of_huge_errors_stays_small_and_keeps_the_exceptions_line(service, filler):
    error = None
    for number in range(50):
        cause, error = error, ValueError(f"attempt {number} failed: {filler * 100_000}")
        error.__cause__ = cause
    notify_oncall(context(exception=error))
    assert len(service.requests[0].body) < 250_000
    assert "\nValueError: attempt 49 failed: " in sent(service)["traceback"]


@pytest.mark.parametrize("broken", [None, {}, {"dag": None}])
def test_a_context_of_another_shape_only_logs(service, caplog, broken):
    notify_oncall(broken)
    assert "was not sent" in caplog.text


def test_a_service_that_is_down_only_logs(service, monkeypatch, caplog):
    monkeypatch.setenv("AIRFLOW_ONCALL_URL", f"http://127.0.0.1:{free_port()}")
    notify_oncall(context())
    assert "Connection refused" in caplog.text


def test_an_answer_that_trickles_is_given_up_on(service, released, monkeypatch, caplog):
    def trickle(out):
        while not released.wait(0.05):
            out.write(b"H")

    service.answer = trickle
    monkeypatch.setattr(oncall_callback, "CALLBACK_SECONDS", 0.3)
    notify_oncall(context())
    assert "no answer within 0.3 s" in caplog.text


def test_a_name_lookup_that_hangs_is_given_up_on_and_cannot_hold_the_process(service, released, monkeypatch, caplog):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: released.wait() and [])
    before = set(threading.enumerate())
    notify_oncall(context())
    assert "no answer within 3 s" in caplog.text
    assert {thread.daemon for thread in set(threading.enumerate()) - before} == {True}


def test_a_redirect_is_not_followed(service):
    redirect = f"HTTP/1.0 307 Temporary Redirect\r\nLocation: {service.url}/elsewhere\r\n\r\n"
    service.answer = lambda out: out.write(redirect.encode())
    with pytest.raises(OncallError, match="HTTP 307"):
        post("/reports/hourly", {}, 30)
    assert [request.path for request in service.requests] == ["/reports/hourly"]


def test_a_refusal_is_logged_without_the_token(service, caplog):
    service.answer = lambda out: out.write(f"HTTP/1.0 401 No\r\n\r\nunknown token {TOKEN}".encode())
    notify_oncall(context())
    assert "HTTP 401 unknown token ***" in caplog.text
    assert TOKEN not in caplog.text


@pytest.mark.parametrize(
    ("name", "value"),
    [("URL", ""), ("URL", "oncall:9112"), ("HOOK_TOKEN", " "), ("HOOK_TOKEN", f"{TOKEN}\nsecond line")],
)
def test_a_wrong_setting_is_named(service, monkeypatch, caplog, name, value):
    monkeypatch.setenv(f"AIRFLOW_ONCALL_{name}", value)
    notify_oncall(context())
    assert f"AIRFLOW_ONCALL_{name} " in caplog.text
    assert TOKEN not in caplog.text
    assert not service.requests


def test_a_token_file_saved_on_windows_and_a_path_prefix(service, monkeypatch, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbffrom-file\r\n")
    monkeypatch.setenv("AIRFLOW_ONCALL_HOOK_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AIRFLOW_ONCALL_URL", f"{service.url}/oncall/")
    post("/reports/hourly", {}, 30)
    (request,) = service.requests
    assert (request.path, request.headers["Authorization"]) == ("/oncall/reports/hourly", "Bearer from-file")


def faulty(_context):
    raise RuntimeError("their own callback")


@pytest.mark.parametrize("version", ["2.6.0", "2.11.2", "3.0.0rc1", "3.3.2"])
@pytest.mark.parametrize(
    ("own", "kept"), [(None, []), ([], []), (faulty, [faulty]), ([faulty, print], [faulty, print])]
)
def test_the_policy_puts_ours_first_in_a_list_once(airflow, version, own, kept):
    airflow(version)
    task = SimpleNamespace(on_failure_callback=own)
    add_oncall_callback(task)
    add_oncall_callback(task)
    assert task.on_failure_callback == [notify_oncall, *kept]
    assert task.on_failure_callback is not own, "default_args shares one list among tasks"


@pytest.mark.parametrize("version", ["1.10.15", "2.0.0", "2.5.3+composer"])
def test_before_2_6_one_callable_runs_ours_once_and_then_theirs(service, airflow, version):
    airflow(version)
    task = SimpleNamespace(on_failure_callback=faulty)
    add_oncall_callback(task)
    add_oncall_callback(task)
    with pytest.raises(RuntimeError, match="their own callback"):
        task.on_failure_callback(context())
    assert sent(service)["task_id"] == "validate"


def test_the_policy_reaches_a_mapped_task_whose_attribute_is_read_only(service, airflow):
    class Mapped:
        def __init__(self):
            self.partial_kwargs = {}

        @property
        def on_failure_callback(self):
            return self.partial_kwargs.get("on_failure_callback")

    airflow("2.3.4")
    task = Mapped()
    add_oncall_callback(task)
    task.on_failure_callback(context())
    assert sent(service)["dag_id"] == "etl"


@pytest.mark.parametrize("path", sorted(Path(oncall_callback.__file__).parent.glob("[a-z]*.py")), ids=lambda p: p.name)
def test_the_files_need_only_python_3_6_and_airflow(path):
    nodes = list(ast.walk(ast.parse(path.read_text(), feature_version=(3, 6))))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    assert {name.partition(".")[0] for name in modules} <= {*sys.stdlib_module_names, "airflow", "oncall_callback"}


def test_the_captured_output_of_a_subprocess_is_sent(service):
    notify_oncall(context(exception=subprocess.CalledProcessError(1, "psql", stderr=b"FATAL: no role hunter2")))
    assert sent(service)["traceback"].endswith("exit status 1.\nFATAL: no role ***")


@pytest.mark.parametrize("version", ["2.11.2", "3.3.2"])
def test_an_exit_is_sent_with_the_last_whole_lines_of_the_log(service, airflow, monkeypatch, tmp_path, version):
    airflow(version)
    path = tmp_path / f"dag_id=etl/run_id={RUN_ID}/task_id=validate/attempt=1.log"
    path.parent.mkdir(parents=True)
    path.write_text("x" * 200_000 + "\nno role hunter2\n")
    conf = SimpleNamespace(get=lambda *key: {("logging", "base_log_folder"): tmp_path}[key])
    monkeypatch.setitem(sys.modules, "airflow.configuration", SimpleNamespace(conf=conf))
    task_handler = SimpleNamespace(handler=SimpleNamespace(baseFilename=path))
    monkeypatch.setattr(oncall_callback.log, "handlers", [task_handler] if version < "3" else [])
    notify_oncall(context(exception=SystemExit(3)))
    assert sent(service)["log"] == "no role ***\n"
