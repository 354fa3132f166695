import threading

import pytest
from flask import Flask, request
from werkzeug.serving import make_server

from airflow_oncall.doctor.tracebacks import check_tracebacks
from alerting.settings import TracebackSettings
from alerting.store.store import StateStore
from alerting.tracebacks.cache import TracebackCache
from alerting.tracebacks.log_text import failure_in_log
from alerting.tracebacks.logs import TAIL_BYTES, read_log
from alerting.tracebacks.search import LogSearch
from alerting.tracebacks.trace import Attempt, GoodRun
from exporter.errors import SourceError
from exporter.model.facts import Release
from tests.support.announcements import DUTY, bad, dag, good
from tests.support.facts import NOW
from tests.support.servers import wait_for
from tests.support.task_logs import BASH, lay_out_log, recorded_log, task_log

DATE = "2026-01-05T03:00:00+00:00"
MAPPED = Attempt("files", f"manual__{DATE}", "process", 1, 1, DATE)
LOGIN = {"username": "viewer", "password": "s3cret"}
PATH = "/dags/<dag_id>/dagRuns/<run_id>/taskInstances/<task_id>/logs/<int:number>"


@pytest.fixture
def api():
    """The log endpoints of Airflow 2.11 and 3.3, with the logins and formats that they insist on."""
    app = Flask(__name__)
    app.answering = threading.Event()
    app.answering.set()
    app.mapped_on_2_3 = 0

    def log(release, dag_id, run_id, task_id, number):
        app.answering.wait()
        if app.mapped_on_2_3:
            if "map_index" in request.args:
                return {"detail": "Extra query parameter(s) map_index not in spec"}, 400
            return recorded_log(release, task_id) if app.mapped_on_2_3 == 1 else ("", 500)
        if task_id == "none":
            return {"detail": "TaskInstance not found"}, 404
        if task_id == "process" and (run_id, request.args.get("map_index")) != (MAPPED.run_id, "1"):
            return "", 404
        return "earlier line\n" * 100_000 + recorded_log(release, task_id)

    @app.post("/airflow/auth/token")
    def token():
        return ({"access_token": "jwt"}, 201) if request.json == LOGIN else ({}, 401)

    @app.get("/airflow/api/v1" + PATH)
    def v1(**ids):
        if not request.authorization or dict(request.authorization.parameters) != LOGIN:
            return "", 401
        return log("2.11.2", **ids) if request.headers["Accept"] == "text/plain" else {"content": "[('host', '')]"}

    @app.get("/airflow/api/v2" + PATH)
    def v2(**ids):
        if request.headers.get("Authorization") != "Bearer jwt":
            return "", 401
        return log("3.3.2", **ids) if request.headers["Accept"] == "application/x-ndjson" else ("", 406)

    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    app.settings = {"api_url": f"http://127.0.0.1:{server.port}/airflow", **LOGIN}
    yield app
    app.answering.set()
    server.shutdown()


@pytest.mark.parametrize(
    ("recorded", "attempt"),
    [("1.10.15", MAPPED._replace(task_id="validate", map_index=-1)), ("2.11.2", MAPPED), ("3.3.2", MAPPED)],
)
def test_each_layout_is_found_and_only_the_end_of_a_huge_log_is_read(tmp_path, recorded, attempt):
    path = lay_out_log(tmp_path, recorded, attempt.task_id, attempt.dag_id, attempt.run_id, DATE, attempt.map_index)
    with path.open("w") as file:
        file.seek(2**31)
        file.write("\n" + recorded_log(recorded, attempt.task_id))

    text = read_log(TracebackSettings(log_dir=tmp_path), Release.V3, attempt)
    assert 0 < len(text) <= TAIL_BYTES
    assert failure_in_log(text).error.endswith(("row 17 has no currency", "b.csv is truncated"))


@pytest.mark.parametrize("dag_id", ["../outside", "{folder}/outside", "link"])
def test_an_id_does_not_lead_out_of_the_folder(tmp_path, dag_id):
    lay_out_log(tmp_path, "1.10.15", "validate", "outside", "", DATE)
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/link").symlink_to(tmp_path / "outside")
    attempt = MAPPED._replace(dag_id=dag_id.format(folder=tmp_path), task_id="validate")
    assert read_log(TracebackSettings(log_dir=tmp_path), Release.V1_10, attempt._replace(dag_id="outside"))
    assert read_log(TracebackSettings(log_dir=tmp_path / "logs"), Release.V1_10, attempt) == ""


@pytest.mark.parametrize("release", [Release.V2_3, Release.V3])
def test_the_rest_api(api, release):
    settings = TracebackSettings(**api.settings)
    text = read_log(settings, release, MAPPED)
    assert TAIL_BYTES - 20 < len(text) <= TAIL_BYTES
    assert failure_in_log(text).error.endswith("RuntimeError: b.csv is truncated")
    assert read_log(settings, release, MAPPED._replace(map_index=2)) == ""
    with pytest.raises(SourceError, match="answered 401"):
        read_log(TracebackSettings(**api.settings | {"password": "wrong"}), release, MAPPED)


def test_a_pass_of_a_loop_has_its_own_log(tmp_path):
    path = tmp_path / "dag_id=looped/run_id=recorded/task_id=fit.refine/pass=1/attempt=1.log"
    path.parent.mkdir(parents=True)
    path.write_text("second pass")
    attempt = Attempt("looped", "recorded", "fit.refine", -1, 1, DATE, "a-region", 1)
    assert read_log(TracebackSettings(log_dir=tmp_path), Release.V3, attempt) == "second pass"


def test_the_api_of_2_3_serves_a_mapped_task_only_if_it_has_one_instance(api):
    settings = TracebackSettings(**api.settings)
    api.mapped_on_2_3 = 1
    assert "b.csv is truncated" in read_log(settings, Release.V2_3, MAPPED._replace(map_index=0))
    api.mapped_on_2_3 = 2
    for index in (0, 1):
        with pytest.raises(SourceError, match=r"only from Airflow 2\.4 on: set tracebacks\.log_dir"):
            read_log(settings, Release.V2_3, MAPPED._replace(map_index=index))


@pytest.mark.parametrize("release", [Release.V2_3, Release.V3])
def test_doctor_names_a_wrong_password_and_a_wrong_address(api, release):
    def finding(**spoilt):
        [found] = check_tracebacks(TracebackSettings(**api.settings | spoilt), release)
        return found

    assert finding().level == "ok"
    refused = finding(password="wrong")
    assert (refused.level, "401" in refused.text, "tracebacks.password" in refused.remedy) == ("FAIL", True, True)
    assert finding(api_url=api.settings["api_url"] + "/home").level == "FAIL"


@pytest.mark.parametrize("recorded", ["1.10.15", "3.3.2"])
def test_doctor_names_a_folder_with_no_logs_or_with_unreadable_ones(tmp_path, monkeypatch, recorded):
    def level():
        [found] = check_tracebacks(TracebackSettings(log_dir=tmp_path), None)
        return found.level

    def refuse(path, *_):
        raise PermissionError(13, "Permission denied", str(path))

    assert level() == "warn"
    lay_out_log(tmp_path, recorded, "validate", "etl", "manual__1", DATE)
    assert level() == "ok"
    # File modes do not stop root, whom CI runs as.
    with monkeypatch.context() as patch:
        patch.setattr(type(tmp_path), "open", refuse)
        assert level() == "FAIL"


def test_the_search_passes_over_errors_that_the_last_good_try_printed_too(tmp_path):
    daily = 'ERROR:  table "scratch_7" does not exist'
    logs = {
        ("tonight", 1): task_log(["gzip: a.gz: not in gzip format", daily], BASH),
        ("yesterday", 1): task_log(["gzip: a.gz: not in gzip format"], BASH),
        ("yesterday", 2): task_log([daily.replace("7", "6")]),
    }
    for (run_id, number), text in logs.items():
        path = tmp_path / f"dag_id=etl/run_id={run_id}/task_id=load/attempt={number}.log"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def headline(last_good):
        found = {}
        attempt = Attempt("etl", "tonight", "load", -1, 1, DATE, last_good=last_good)
        LogSearch(TracebackSettings(log_dir=tmp_path), (), found.update).look_for([attempt], Release.V2_3, 0)
        return wait_for(lambda: found, "the trace")[attempt.keys[0]].headline

    assert headline(GoodRun("yesterday", DATE)) == "gzip: a.gz: not in gzip format"
    assert headline(None) == headline(GoodRun("its log is gone", DATE)) == daily


def test_the_service_compares_with_the_last_good_run_also_after_a_restart(channel):
    older, passed, failed, logs = good(NOW - 9000), good(), bad(), channel.folder / "logs"
    daily, fault = "ERROR: could not send the metrics", "orders.csv: checksum mismatch in block 7"
    logs.mkdir()
    channel.restart(tracebacks={"log_dir": logs})
    channel.show(dag(older, passed, failed))
    channel.close()
    for (run, _), text in (
        (older, task_log([fault])),
        (passed, task_log([daily])),
        (failed, task_log([fault, daily], BASH)),
    ):
        path = logs / f"dag_id=etl/run_id={run.run_id}/task_id=validate/attempt=1.log"
        path.parent.mkdir(parents=True)
        path.write_text(text)

    channel.restart(tracebacks={"log_dir": logs})
    wait_for(lambda: channel.show(dag(older, passed, failed), after=2) or len(channel.replies) == 2, "the traceback")
    with StateStore(channel.folder / "state").reading() as state:
        attempt = Attempt("etl", failed[0].run_id, "validate", -1, 1, DATE)
        assert TracebackCache(state).of(attempt).headline == fault


def test_a_slow_log_server_holds_up_no_mention(channel, api):
    api.answering.clear()
    channel.restart(tracebacks=api.settings)
    channel.show(dag(bad()), dag(bad(), dag_id="other"))
    assert channel.mentions == [DUTY, DUTY]

    api.answering.set()
    wait_for(lambda: channel.settle() or len(channel.replies) == 4, "the late tracebacks")
    assert all(reply.in_style("pre").endswith("row 17 has no currency") for reply in channel.replies[2:])


def test_a_log_that_is_written_late_is_looked_for_again(channel):
    failed, logs = bad(), channel.folder / "logs"
    logs.mkdir()
    channel.restart(tracebacks={"log_dir": logs})
    channel.show(dag(failed))
    assert "There is no traceback" in channel.replies[0].text

    lay_out_log(logs, "3.3.2", "validate", "etl", failed[0].run_id, DATE)
    wait_for(lambda: channel.show(dag(failed), after=2) or len(channel.replies) == 2, "the late traceback")
    assert "row 17 has no currency" in channel.replies[1].text
