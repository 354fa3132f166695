import re
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest

from exporter.errors import SourceError
from exporter.sources.statsd import source as source_module
from exporter.sources.statsd.names import Timer
from tests.support.faulty_proxy import FaultyProxy
from tests.support.servers import Prometheus, VictoriaMetrics, free_port, wait_for
from tests.support.timers import END, STOCKED, process, series, source, timer

DAG_RUN, TASK = "airflow_dagrun_duration", "airflow_task_duration"
ETL = Timer("dag", "etl", flattened=False)
SCRAPES = range(END - 4 * 3600, END + 1, 30)
LONG_AGO = END - 30 * 86400
A_RUN = {END - 100: 60}
HOURLY = {END - 3600 * hours - 100: 100 * (hours + 1) for hours in range(4)}


def job(name, *timers, **labels):
    """One statsd_exporter that has been up for long. `timers` are (name, runs, labels)."""
    target = {"job": name, "instance": "statsd-1.example:9102"} | labels
    found = [one for metric, runs, ids in timers for one in timer(metric, runs, SCRAPES, **target, **ids)]
    return [process(LONG_AGO, SCRAPES, **target), *found]


STOCK = [
    *job("hourly", (DAG_RUN, HOURLY, {"dag_id": "etl"})),
    *job("old", (DAG_RUN, {LONG_AGO: 9000, END - 100: 60}, {"dag_id": "etl"})),
    *job("no process", (DAG_RUN, {LONG_AGO: 9000}, {"dag_id": "old"}), (DAG_RUN, A_RUN, {"dag_id": "etl"}))[1:],
    *job(
        "helm",
        (DAG_RUN, A_RUN, {"dag_id": "etl"}),
        (TASK, A_RUN, {"dag_id": "etl", "task_id": "load"}),
        ("airflow_dagrun_duration_success_sales_daily", A_RUN, {}),
        ("airflow_dagrun_duration_success_row_count", A_RUN, {}),
        ("airflow_dag_etl_group_load_duration", A_RUN, {}),
        # None of these is the duration of one task, or of one DAG's successful runs.
        (TASK, A_RUN, {}),
        ("airflow_dagrun_duration_success", A_RUN, {}),
        ("airflow_dagrun_failed", A_RUN, {"dag_id": "etl"}),
        ("airflow_dagrun_duration_failed_sales_daily", A_RUN, {}),
        ("airflow_dag_etl_load_queued_duration", A_RUN, {}),
        ("airflow_dag_etl_load_scheduled_duration", A_RUN, {}),
        ("airflow_dag_processing_last_duration", A_RUN, {}),
    ),
    series("airflow_dagrun_duration_success_row_count", [(END, 60)], job="helm", quantile="0.5"),
    *job(
        "custom",
        ("af_agg_dagrun_duration_success", A_RUN, {"dag": "etl", "airflow_id": "prod"}),
        ("af_agg_dag_task_duration", A_RUN, {"dag": "etl", "task": "load", "airflow_id": "prod"}),
        ("af_agg_dag_task_duration", {END - 100: 5}, {"dag": "etl", "task": "load", "airflow_id": "test"}),
        ("dwh_prod_dag_etl_group_load_duration", A_RUN, {"airflow_id": "prod"}),
    ),
    # One process throughout, whose scrapes gain a label in the middle of the window.
    process(LONG_AGO, SCRAPES[:-60], job="relabelled"),
    *timer(DAG_RUN, HOURLY, SCRAPES[:-60], job="relabelled", dag_id="etl"),
    process(LONG_AGO, SCRAPES[-60:], job="relabelled", chart="2"),
    *timer(DAG_RUN, HOURLY, SCRAPES[-60:], job="relabelled", chart="2", dag_id="etl"),
    process(END - 3000, SCRAPES[-90:], job="restart"),
]
# Sum 600 then 1500, a restart, then sum 300, with no process start to go by.
STOCK += timer(DAG_RUN, {LONG_AGO: 600, END - 1500: 900}, SCRAPES[:-30], job="reset", dag_id="etl")
STOCK += timer(DAG_RUN, {END - 500: 300}, SCRAPES[-30:], job="reset", dag_id="etl")
STOCK += timer(DAG_RUN, {END - 2900: 60}, SCRAPES[-90:], job="restart", dag_id="etl")


@pytest.fixture(scope="module", params=STOCKED)
def engine(request):
    with STOCKED[request.param](STOCK) as server:
        yield server


@pytest.fixture
def proxy(engine):
    with FaultyProxy(engine.url) as server:
        yield server


def ranges_asked(proxy):
    """(start, end) of each request for timers."""
    forms = [parse_qs(form) for form in proxy.forms if "sum%7Ccount" in form]
    ends = [(float(form["time"][0]), int(re.search(r"\[(\d+)ms", form["query"][0])[1])) for form in forms]
    return [(end - length / 1000, end) for end, length in ends]


def test_runs_of_900_and_300_seconds_around_a_restart_and_nothing_while_the_count_is_flat(engine):
    ends = [END, END - 600, END - 1200, END - 1800]
    polling = source(engine.url, "reset", ends.pop)
    assert [polling.read().totals[ETL] for _ in range(4)] == [(0, 0), (1, 900), (1, 900), (2, 1200)]


@pytest.mark.parametrize("name", ["old", "restart", "no process"])
def test_a_first_sample_counts_only_if_its_runs_are_known_to_be_recent(engine, name):
    assert source(engine.url, name).read().totals[ETL] == (1, 60)


def test_totals_are_not_counted_again_when_a_target_gains_a_label(engine):
    assert source(engine.url, "relabelled").read().totals[ETL] == (1, 100)


def test_helm_names_are_read_together_with_the_dotted_ids_that_its_mapping_misses(engine):
    facts = source(engine.url, "helm").read()
    row_count = Timer("dag", "row_count", flattened=True)
    assert facts.totals == {
        ETL: (1, 60),
        Timer("task", "etl.load", flattened=False): (1, 60),
        Timer("dag", "sales_daily", flattened=True): (1, 60),
        row_count: (1, 60),
        Timer("task", "etl_group_load", flattened=True): (1, 60),
    }
    assert facts.with_quantile == {row_count}


def test_other_names_labels_and_prefix_for_one_airflow_of_two(engine):
    names = {"dag_metric": "af_agg_dagrun_duration_success", "task_metric": "af_agg_dag_task_duration"}
    labels = {"dag_label": "dag", "task_label": "task", "selector": '{airflow_id="prod"}'}
    assert source(engine.url, "custom", prefix="dwh.prod", **names, **labels).read().totals == {
        ETL: (1, 60),
        Timer("task", "etl.load", flattened=False): (1, 60),
        Timer("task", "etl_group_load", flattened=True): (1, 60),
    }


def test_runs_leave_the_window_and_a_poll_reads_only_the_last_minutes(proxy):
    ends = [END, END - 60, END - 3600]
    polling = source(proxy.url, "hourly", ends.pop, window="2h")
    assert polling.read().totals[ETL] == (2, 300 + 200)
    assert polling.read().totals[ETL] == (2, 200 + 100)
    proxy.forms.clear()
    assert polling.read().totals[ETL] == (2, 200 + 100)
    assert ranges_asked(proxy) == [(END - 300, END)]


def test_after_an_outage_longer_than_the_window_old_runs_are_not_taken_for_new(engine):
    polling = source(engine.url, "hourly", [END, END - 3 * 3600].pop)
    assert polling.read().totals[ETL] == (1, 400)
    assert polling.read().totals[ETL] == (1, 100)


def test_timers_that_are_no_longer_scraped_are_forgotten(engine):
    polling = source(engine.url, "hourly", [END + 2400, END].pop, window="10m")
    assert ETL in polling.read().totals
    assert polling.read().totals == {}


def test_a_piece_that_is_too_large_is_asked_for_in_smaller_ones(proxy, monkeypatch):
    monkeypatch.setattr(source_module, "USUAL_LIMIT", 1000)
    assert source(proxy.url, "hourly", window="5h").read().totals[ETL] == (4, 1000)
    starts = [start for start, _ in ranges_asked(proxy)]
    assert len(set(starts)) < len(starts)


def test_too_many_timers_for_even_the_shortest_piece_are_refused(engine, monkeypatch):
    monkeypatch.setattr(source_module, "HIGHEST_LIMIT", 100)
    with pytest.raises(SourceError, match=r"one minute of timers; narrow them with statsd\.selector"):
        source(engine.url, "hourly").read()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("down", "closed connection"),
        ("slow", "did not answer within 2 s"),
        ("cut off", "broke off"),
        ("two documents", "one whole query result"),
        ("partial", "partial answer: a storage node is missing"),
        ("warnings", "partial answer: remote read failed"),
        ("bad gateway", "answered 502"),
        ("login page", "not a Prometheus API"),
    ],
)
def test_a_fault_in_the_first_read_publishes_nothing_and_the_next_read_goes_on_from_there(proxy, fault, message):
    reading = source(proxy.url, "hourly", window="3h", timeout="2s" if fault == "slow" else "60s")
    proxy.fault, proxy.spare = fault, 10
    with pytest.raises(SourceError, match=rf"{message}.* \([1-8]0% of the window is read\)"):
        reading.read()
    stopped_at = ranges_asked(proxy)[-1][0]

    proxy.fault = None
    proxy.forms.clear()
    assert reading.read().totals[ETL] == (3, 600)
    assert ranges_asked(proxy)[0][0] == stopped_at - 240
    assert reading.progress is None


@pytest.mark.parametrize("spare", [0, 1, 2], ids=["timers", "process start", "quantiles"])
def test_a_run_that_ends_while_polls_fail_is_counted_once_afterwards(proxy, spare):
    polling = source(proxy.url, "hourly", [END, END - 60, END - 600].pop, window="2h")
    assert polling.read().totals[ETL] == (2, 500)
    proxy.fault, proxy.spare = "two documents", len(proxy.forms) + spare
    with pytest.raises(SourceError):
        polling.read()
    proxy.fault = None
    assert polling.read().totals[ETL] == (2, 300)


def test_mistakes_in_the_settings_are_named(engine):
    with pytest.raises(SourceError, match="refused the query"):
        source(engine.url, "helm", selector="job=helm").read()
    with pytest.raises(SourceError, match="Connection refused"):
        source(f"http://127.0.0.1:{free_port()}", "helm").read()
    with pytest.raises(SourceError, match="path prefix"):
        source(f"http://127.0.0.1:{engine.port}/wrong", "helm").read()


class Exporter(BaseHTTPRequestHandler):
    def do_GET(self):
        lines = [f"process_start_time_seconds {self.server.started}"]
        for dag_id, (quantile, runs) in self.server.timers.items():
            lines += [
                f'{DAG_RUN}{{dag_id="{dag_id}",quantile="0.5"}} {quantile}',
                f'{DAG_RUN}_sum{{dag_id="{dag_id}"}} {sum(runs)}',
                f'{DAG_RUN}_count{{dag_id="{dag_id}"}} {len(runs)}',
            ]
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write("\n".join([*lines, ""]).encode())

    def log_message(self, *_):
        pass


def test_both_engines_scraping_live_agree_on_totals_and_on_nan_quantiles():
    hourly = Timer("dag", "hourly", flattened=False)
    with ExitStack() as stack:
        exporter = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Exporter))
        exporter.started, exporter.timers = time.time() - 10, {"etl": ("NaN", [60]), "hourly": (5, [5])}
        threading.Thread(target=exporter.serve_forever, daemon=True).start()
        stack.callback(exporter.shutdown)
        targets = {"live": [f"127.0.0.1:{exporter.server_port}"]}
        engines = [stack.enter_context(kind(targets)) for kind in (VictoriaMetrics, Prometheus)]
        sources = [source(engine.url, "live", lambda: time.time() - 1) for engine in engines]

        def all_read(total):
            facts = [each.read() for each in sources]
            return all(each.totals.get(ETL) == total and each.with_quantile == {hourly} for each in facts)

        assert wait_for(lambda: all_read((1, 60)), "the first run")
        # The same totals again: only the process's start time shows that this is another run.
        exporter.started = time.time()
        assert wait_for(lambda: all_read((2, 120)), "the run after the restart")
