"""Every rule on both engines. Each case is a job of its own in one store, so each also has other Airflows beside it."""

import re
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from alerting.rules.group import RuleSet
from exporter.metrics import catalog as c
from exporter.registry import SOURCES
from tests.support.gauges import read_gauges
from tests.support.grafana_rules import evaluate
from tests.support.history import ENGINES, stores_holding
from tests.support.servers import Prometheus, VictoriaMetrics, wait_for

NOW = int(time.time()) - 3600
RUN = "scheduled__2026-01-05T03:00:00+00:00"


def rules_of(job):
    rules = RuleSet(job=job, datasource_uid="metrics").group().to_json_data()["rules"]
    return {rule["title"].split()[0]: rule for rule in rules}


ALL = set(rules_of("any"))
MONITORING = {name for name in ALL if name.startswith("AirflowOncall")}
FROM_AIRFLOW = ALL - MONITORING - {"AirflowTooFewWorkers", "AirflowMetricStale"}

SERVICE = [
    *(c.SOURCE_UP.sample(1, source.name) for source in SOURCES),
    c.WORKERS_SHORT.sample(0),
    c.PRODUCT_METRIC_STALE.sample(0, "shop", "revenue"),
    c.ROTA_OK.sample(1),
    c.STATE_UP.sample(1),
    c.OUTBOX_STALLED.sample(0),
    c.OUTBOX_UNDELIVERABLE.sample(0),
]
PER_DAG = (c.DAG_FAILING, c.DAG_OVERDUE, c.DAG_LONG_RUNNING, c.DAG_GETTING_SLOWER, c.DAG_ABOUT_TO_OVERRUN)
WELL = [
    *SERVICE,
    *(gauge.sample(0, dag_id) for gauge in PER_DAG for dag_id in ("etl", "other")),
    c.SCHEDULER_SILENT.sample(0),
    c.QUEUE_STALLED.sample(0, "default"),
]
BLIND = [*SERVICE, c.SOURCE_UP.sample(0, "airflow")]
FAILING = [*WELL, c.DAG_FAILING.sample(1, "etl")]
ETL = {"dag_id": "etl"}
FIRST = {"instance": "replica-0"}


@dataclass
class Case:
    replicas: list
    """Each one's samples, of which a later replaces an earlier."""
    firing: dict = field(default_factory=dict)
    """The one alert of each rule that fires, without its job."""
    unknown: set = field(default_factory=set)


def twice(*changes, **firing):
    return Case([[*WELL, *changes]] * 2, firing)


def on_one_replica(change, **firing):
    return Case([[*WELL, change], WELL], firing)


def failed_task(status):
    return c.TASK_FAILED.sample(1, "etl", RUN, "load"), c.RUN_FAILURE_INFO.sample(1, "etl", RUN, status, "load", "")


def stuck(reason):
    return c.TASK_STUCK.sample(2000, "etl", RUN, "load", reason)


TASK = ETL | {"run_id": RUN, "task_id": "load"}
CASES = {
    "all is well": twice(),
    "nothing but Airflow is configured": Case([[c.SOURCE_UP.sample(1, "airflow"), *WELL[len(SERVICE) :]]]),
    "a DAG fails": twice(c.DAG_FAILING.sample(1, "etl"), *failed_task("failing"), AirflowDagFailing=ETL),
    "a task fails and its run goes on": twice(*failed_task("unfinished"), AirflowTaskFailed=TASK),
    "a task failed in an earlier run": twice(
        *failed_task("earlier"), c.RUN_FAILURE_INFO.sample(1, "other", RUN, "unfinished", "", "")
    ),
    "a file cannot be imported": twice(c.IMPORT_ERROR_INFO.sample(1, "a.py"), AirflowImportError={"file": "a.py"}),
    "a task stays scheduled": twice(stuck("scheduled"), AirflowTaskStuck=TASK | {"reason": "scheduled"}),
    "a queue stalls": twice(c.QUEUE_STALLED.sample(1, "gpu"), AirflowQueueStalled={"queue": "gpu"}),
    "a DAG is overdue": twice(c.DAG_OVERDUE.sample(1000, "etl"), AirflowDagOverdue=ETL),
    "a DAG waits at max_active_runs": twice(c.DAG_BLOCKED.sample(1000, "etl")),
    "a silent scheduler hides only what it causes": twice(
        c.SCHEDULER_SILENT.sample(1),
        c.DAG_OVERDUE.sample(1000, "etl"),
        stuck("scheduled"),
        c.TASK_STUCK.sample(400, "etl", RUN, "copy", "no_heartbeat"),
        AirflowSchedulerSilent={},
        AirflowTaskStuck=TASK | {"task_id": "copy", "reason": "no_heartbeat"},
    ),
    "no worker is left": twice(c.WORKERS_SHORT.sample(1), c.WORKERS_ACTIVE.sample(0), AirflowTooFewWorkers={}),
    "a metric is stale": twice(
        c.PRODUCT_METRIC_STALE.sample(1, "shop", "orders"), AirflowMetricStale={"project": "shop", "metric": "orders"}
    ),
    "a run is long": twice(c.DAG_LONG_RUNNING.sample(1, "etl"), AirflowDagRunningLong=ETL),
    "a DAG gets slower": twice(c.DAG_GETTING_SLOWER.sample(1, "etl"), AirflowDagGettingSlower=ETL),
    "a run will overrun": twice(c.DAG_ABOUT_TO_OVERRUN.sample(1, "etl"), AirflowDagAboutToOverrun=ETL),
    "the job was never scraped": Case([], {"AirflowOncallDown": {}}, unknown=ALL - {"AirflowOncallDown"}),
    "one replica is blind": Case([BLIND, FAILING], {"AirflowDagFailing": ETL}),
    "both replicas are blind": Case([BLIND] * 2, {"AirflowOncallBlind": {"source": "airflow"}}, unknown=FROM_AIRFLOW),
    "the product metrics cannot be read": Case(
        [[*WELL, c.SOURCE_UP.sample(0, "freshness")]],
        {"AirflowOncallBlind": {"source": "freshness"}},
        unknown={"AirflowMetricStale"},
    ),
    "the workers cannot be counted": Case(
        [[*WELL, c.SOURCE_UP.sample(0, "workers")]],
        {"AirflowOncallBlind": {"source": "workers"}},
        unknown={"AirflowTooFewWorkers"},
    ),
    "an outbox stalls": on_one_replica(c.OUTBOX_STALLED.sample(1), AirflowOncallOutboxStalled=FIRST),
    "messages are given up": on_one_replica(c.OUTBOX_UNDELIVERABLE.sample(2), AirflowOncallUndeliverable=FIRST),
    "a state file is broken": on_one_replica(c.STATE_UP.sample(0), AirflowOncallStateUnusable=FIRST),
    "a rota is broken": on_one_replica(c.ROTA_OK.sample(0), AirflowOncallRotaBroken=FIRST),
    'a job/with "$odd" \\ {{signs}} é.*': Case([FAILING], {"AirflowDagFailing": ETL}),
}


@pytest.fixture(scope="module")
def stores(recordings):
    recording = recordings.load("3.3.2")
    published = read_gauges(recording.url, recording.now + 31 * 60).samples.values()
    points = [
        (gauge.name, dict(zip(gauge.labels, labels, strict=True), job=job, instance=f"replica-{number}"), value, at)
        for job, case in CASES.items()
        for number, samples in enumerate(case.replicas)
        for gauge, labels, value in samples
        for at in (NOW - 50, NOW - 20)
    ]
    points += [(one.name, one.labels | {"job": "recorded"}, one.value, NOW) for some in published for one in some]
    with stores_holding(points) as engines:
        yield engines


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("job", CASES)
def test_just_the_right_rules_fire_and_only_blindness_is_no_data(stores, engine, job):
    case = CASES[job]
    expected = {name: None if name in case.unknown else [] for name in ALL}
    expected |= {name: [labels | {"job": job}] for name, labels in case.firing.items()}
    assert {name: evaluate(rule, stores[engine], time=NOW) for name, rule in rules_of(job).items()} == expected


@pytest.mark.parametrize("engine", ENGINES)
def test_a_real_airflow_half_an_hour_after_its_scheduler_stopped(stores, engine):
    def firing(name, label):
        return {alert[label] for alert in evaluate(rules_of("recorded")[name], stores[engine], time=NOW)}

    assert {"etl_payments", "green_with_failure", "run_timeout"} <= firing("AirflowDagFailing", "dag_id")
    assert "broken_import.py" in firing("AirflowImportError", "file")
    assert {"leftover", "pool_full"} <= firing("AirflowTaskStuck", "reason")
    assert firing("AirflowSchedulerSilent", "job") == {"recorded"}
    assert stores[engine].query(f'{c.DAG_OVERDUE}{{job="recorded", dag_id="daily_report"}} > 0', time=NOW)
    assert firing("AirflowDagOverdue", "dag_id") == firing("AirflowOncallBlind", "source") == set()


@pytest.mark.parametrize("name", sorted(ALL))
def test_each_rule_fires_in_some_case_with_the_labels_that_its_text_uses(name):
    labels = next({*case.firing[name], "job"} for case in CASES.values() if name in case.firing)
    annotations = rules_of("any")[name]["annotations"]
    assert set(re.findall(r"\$labels\.(\w+)", " ".join(annotations.values()))) <= labels
    assert "{{" in annotations["summary"], "the summary names no object"


class Replica(HTTPServer):
    def __init__(self, text):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.mark.parametrize("engine", [VictoriaMetrics, Prometheus])
def test_scraped_replicas_die_one_after_the_other(engine):
    text = f'{c.SOURCE_UP}{{source="airflow"}} 1\n{c.DAG_FAILING}{{dag_id="etl"}} 1\n'
    rules = rules_of("prod")
    watchdog, failing = rules["AirflowOncallDown"], rules["AirflowDagFailing"]
    with ExitStack() as first, ExitStack() as second, Replica("other_program 1\n") as stranger:
        replicas = [stack.enter_context(Replica(text)).address for stack in (first, second)]
        with engine({"prod": replicas, "misdirected": [stranger.address]}) as store:
            wait_for(lambda: len(store.query("up == 1")) == 3, "all targets")
            wait_for(lambda: evaluate(watchdog, store) == [], "a quiet watchdog")
            assert evaluate(rules_of("misdirected")["AirflowOncallDown"], store) == [{"job": "misdirected"}]

            first.close()
            wait_for(lambda: store.query("up == 0") and len(store.query(c.SOURCE_UP.name)) == 1, "one dead replica")
            assert evaluate(watchdog, store) == []
            assert evaluate(failing, store) == [{"job": "prod", "dag_id": "etl"}]

            second.close()
            wait_for(lambda: evaluate(watchdog, store) == [{"job": "prod"}], "the watchdog")
            wait_for(lambda: evaluate(failing, store) is None, "no data, rather than a recovery")
