"""Every rule on both engines. Each case is a job of its own in one store, so each also has other Airflows beside it."""

import re
import time
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import pytest

from exporter.metrics import catalog as c
from exporter.problems import kinds
from exporter.problems.kinds import KINDS
from exporter.registry import SOURCES
from tests.support.gauges import read_gauges
from tests.support.grafana_rules import evaluate, grafana_rules, rule_set
from tests.support.history import ENGINES, stores_holding
from tests.support.servers import Prometheus, VictoriaMetrics, wait_for
from tests.support.staged_exporters import staged_exporter

NOW = int(time.time()) - 3600


ALL = set(grafana_rules())
RULED = [kind for kind in KINDS.values() if kind.rule and kind is not kinds.BLIND]
SERVICE = [
    *(c.SOURCE_UP.sample(1, source.name) for source in SOURCES),
    c.STATE_UP.sample(1),
    c.OUTBOX_STALLED.sample(0),
    c.OUTBOX_UNDELIVERABLE.sample(0),
]
CRITICAL, WARNING = {"severity": "critical"}, {"severity": "warning"}
FIRST = {"instance": "replica-0"}


@dataclass
class Case:
    replicas: list
    """Each one's samples, of which a later replaces an earlier."""
    firing: dict = field(default_factory=dict)
    """The one alert of each rule that fires, without its job."""
    unknown: set = field(default_factory=set)
    earlier: list = field(default_factory=list)
    """The samples of a replica that died an hour ago."""
    announces: bool = False


def twice(*changes, **firing):
    return Case([[*SERVICE, *changes]] * 2, firing)


def on_one_replica(*changes, **firing):
    return Case([[*SERVICE, *changes], SERVICE], firing)


def root(kind, subject, severity="page", owner="", task="", holds_up=0, project="", metric=""):
    return (
        c.PROBLEM.sample(1, kind, subject, severity),
        c.PROBLEM_INFO.sample(1, kind, subject, owner, task, "https://example.org/log", "", project, metric, "", ""),
        c.PROBLEM_HOLDS_UP.sample(holds_up, kind, subject),
    )


def about(kind, subject, **more):
    return {"kind": kind, "subject": subject} | more


def one_of(kind):
    """Whatever its own severity, it is here as urgent as a page that it explains."""
    metric = {"project": "shop / eu", "metric": "orders / day"} if kind.about == "metric" else {}
    subject = " / ".join(metric.values()) or "it"
    alert = about(kind.name, subject) | (metric or {kind.about.value: "it"}) | CRITICAL
    return twice(*root(kind.name, subject, **metric), **{kind.rule: alert})


def blind_to(source, *more):
    unknown = {kind.rule for kind in RULED if kind.source == source}
    alert = about("blind", source, source=source) | CRITICAL
    return Case([[*SERVICE, c.SOURCE_UP.sample(0, source), *more]] * 2, {"AirflowOncallBlind": alert}, unknown)


FAILING = root("failing", "etl", owner="team-a", task="load", holds_up=3)
ETL = about("failing", "etl", dag_id="etl", owner="team-a", task_id="load") | CRITICAL
BLIND = [*SERVICE, c.SOURCE_UP.sample(0, "airflow"), *root("blind", "airflow")]
NOT_ANNOUNCING = {"AirflowOncallNotAnnouncing": CRITICAL}
ESCALATED = about("failing", "etl", escalation="true") | CRITICAL
WAITING = c.PROBLEM_UNACKNOWLEDGED.sample(900, "failing", "etl")
ANSWERED = c.PROBLEM_ACKNOWLEDGED.sample(1, "failing", "etl", "duty-a")
CASES = {
    "all is well": twice(),
    "nothing but Airflow is configured": Case([[c.SOURCE_UP.sample(1, "airflow")]]),
    **{f"a root of kind {kind.name}": one_of(kind) for kind in RULED},
    "a DAG fails": twice(*FAILING, AirflowDagFailing=ETL),
    "a DAG fails because another did": twice(
        c.DAG_FAILING.sample(1, "etl"), c.DAG_HELD_UP.sample(1, "etl", "x", "k", "s")
    ),
    "a notice": twice(
        *root("import error", "a.py", "notice"), AirflowImportError=about("import error", "a.py", file="a.py") | WARNING
    ),
    "a root that is only worth knowing": twice(*root("overdue", "etl", "info"), *root("blocked", "etl", "info")),
    "replicas differ on how urgent it is": Case(
        [[*SERVICE, *root("overdue", "etl", severity)] for severity in ("notice", "page")],
        {"AirflowDagOverdue": about("overdue", "etl", dag_id="etl") | CRITICAL},
    ),
    "a long run is one alert, whichever task it has come to": Case(
        [[*SERVICE, *root("running long", "etl", "notice", task=task)] for task in ("extract", "load")],
        {"AirflowDagRunningLong": about("running long", "etl", dag_id="etl") | WARNING},
    ),
    "one replica knows of a silence": Case(
        [[*SERVICE, *FAILING], [*SERVICE, c.PROBLEM_SILENCED.sample(1, "failing", "etl", "duty-a")]]
    ),
    "other problems are silenced": twice(
        *FAILING,
        c.PROBLEM_SILENCED.sample(1, "failing", "other", "duty-a"),
        c.PROBLEM_SILENCED.sample(1, "stuck", "etl", "duty-a"),
        AirflowDagFailing=ETL,
    ),
    "a page has waited 899 s": on_one_replica(
        *FAILING, c.PROBLEM_UNACKNOWLEDGED.sample(899, "failing", "etl"), AirflowDagFailing=ETL
    ),
    "a page has waited 900 s": on_one_replica(
        *FAILING,
        c.PROBLEM_UNACKNOWLEDGED.sample(900, "failing", "etl"),
        AirflowDagFailing=ETL,
        AirflowPageUnacknowledged=ESCALATED | {"owner": "team-a"},
    ),
    "only one replica has heard the answer": Case(
        [[*SERVICE, WAITING], [*SERVICE, ANSWERED]],
    ),
    "one run's page is answered and another's is not": twice(WAITING, ANSWERED, AirflowPageUnacknowledged=ESCALATED),
    "a page waits, and its owner is unknown": on_one_replica(
        c.PROBLEM_UNACKNOWLEDGED.sample(900, "failing", "etl"), AirflowPageUnacknowledged=ESCALATED
    ),
    "the job was never scraped": Case([], {"AirflowOncallDown": CRITICAL}, ALL - {"AirflowOncallDown"}, announces=True),
    "one replica is blind": Case([BLIND, [*SERVICE, *FAILING]], {"AirflowDagFailing": ETL}),
    **{f"no replica can read {source.name}": blind_to(source.name) for source in SOURCES},
    "blindness is silenced by name": replace(
        blind_to("airflow", c.PROBLEM_SILENCED.sample(1, "blind", "airflow", "duty-a")), firing={}
    ),
    "another blindness is silenced": blind_to("airflow", c.PROBLEM_SILENCED.sample(1, "blind", "statsd", "duty-a")),
    "one announces and one stands by": Case(
        [[*SERVICE, c.ANNOUNCING.sample(leads)] for leads in (1, 0)], announces=True
    ),
    "all stand by": twice(c.ANNOUNCING.sample(0), **NOT_ANNOUNCING),
    "the only replica with chat died": Case([SERVICE], NOT_ANNOUNCING, earlier=[*SERVICE, c.ANNOUNCING.sample(1)]),
    "the replica with chat never started": Case([SERVICE], NOT_ANNOUNCING, announces=True),
    "an outbox stalls": on_one_replica(c.OUTBOX_STALLED.sample(1), AirflowOncallOutboxStalled=FIRST | CRITICAL),
    "messages are given up": on_one_replica(
        c.OUTBOX_UNDELIVERABLE.sample(2), AirflowOncallUndeliverable=FIRST | WARNING
    ),
    "one receiver is down and another is not": on_one_replica(
        c.RECEIVER_UP.sample(0, "PagerDuty"),
        c.RECEIVER_UP.sample(1, "webhook"),
        AirflowOncallReceiverDown=FIRST | CRITICAL | {"receiver": "PagerDuty"},
    ),
    "a state file is broken": on_one_replica(
        c.STATE_UP.sample(0), c.ANNOUNCING.sample(0), AirflowOncallStateUnusable=FIRST | CRITICAL
    ),
    'a job/with "$odd" \\ {{signs}} é.*': twice(*FAILING, AirflowDagFailing=ETL),
}


def two_warehouses(minutes_ago):
    """`west` has been blind for 30 min. Its `fixed` recovered before that, and its `quiet` was silenced."""
    west = {"late": True, "fixed": minutes_ago > 40, "quiet": True, "fresh": False}
    known = {("east", "new"): minutes_ago < 10, ("east", "over"): minutes_ago > 10}
    yield from SERVICE
    yield c.SOURCE_UP.sample(int(minutes_ago > 30), "freshness:west")
    if minutes_ago > 30:
        known |= {("west", metric): late for metric, late in west.items()}
        yield c.PROBLEM_SILENCED.sample(1, "stale metric", "west / quiet", "duty-a")
    else:
        yield from (c.PRODUCT_METRIC_UNKNOWN.sample(1, "west", metric) for metric in west)
    for (project, metric), late in known.items():
        yield c.PRODUCT_METRIC_STALE.sample(int(late), project, metric)
        if late:
            yield from root("stale metric", f"{project} / {metric}", "notice", project=project, metric=metric)


@pytest.fixture(scope="module")
def stores(recordings):
    recording = recordings.load("3.3.2")
    published = read_gauges(recording.url, recording.now + 31 * 60).samples.values()
    scrapes = [
        (job, f"replica-{number}", samples, at)
        for job, case in CASES.items()
        for number, samples in enumerate(case.replicas)
        for at in (NOW - 50, NOW - 20)
    ]
    scrapes += [(job, "dead", case.earlier, NOW - 3600) for job, case in CASES.items()]
    scrapes += [("warehouses", "only", two_warehouses(ago / 60), NOW - ago) for ago in range(15, 3600, 30)]
    points = [
        (gauge.name, dict(zip(gauge.labels, labels, strict=True), job=job, instance=instance), value, at)
        for job, instance, samples, at in scrapes
        for gauge, labels, value in samples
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
    rules = grafana_rules(job, announces=case.announces)
    assert {name: evaluate(rule, stores[engine], time=NOW) for name, rule in rules.items()} == expected


@pytest.mark.parametrize("engine", ENGINES)
def test_a_blind_source_of_freshness_resolves_nothing_and_holds_up_no_other(stores, engine):
    def alerts(minutes_ago):
        found = evaluate(grafana_rules("warehouses")["AirflowMetricStale"], stores[engine], time=NOW - 60 * minutes_ago)
        return {alert["subject"]: alert for alert in found}

    assert alerts(33).keys() == {"west / late", "east / over"}
    assert alerts(0).keys() == {"west / late", "east / new"}
    assert alerts(0)["west / late"] == alerts(33)["west / late"]


@pytest.mark.parametrize("engine", ENGINES)
def test_when_the_scraper_dies_the_watchdog_turns_within_two_minutes(stores, engine):
    def alerts_after(seconds):
        return evaluate(grafana_rules("all is well")["AirflowOncallDown"], stores[engine], time=NOW - 20 + seconds)

    assert alerts_after(75) == [], "a scrape each minute is enough"
    # VictoriaMetrics shows everything 30 s late.
    assert alerts_after(120 - 30 + 1) == [{"job": "all is well"} | CRITICAL]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_real_airflow_half_an_hour_after_its_scheduler_stopped(stores, engine):
    rules = grafana_rules("recorded")

    def firing(name, label):
        return {alert[label] for alert in evaluate(rules[name], stores[engine], time=NOW)}

    assert {"etl_payments", "green_with_failure", "run_timeout"} <= firing("AirflowDagFailing", "dag_id")
    assert "broken_import.py" in firing("AirflowImportError", "file")
    assert firing("AirflowSchedulerSilent", "job") == {"recorded"}
    assert stores[engine].query(f'{c.DAG_OVERDUE}{{job="recorded", dag_id="daily_report"}} > 0', time=NOW)
    assert firing("AirflowDagOverdue", "dag_id") == firing("AirflowOncallBlind", "source") == set()


@pytest.mark.parametrize("rule", rule_set().rules(), ids=lambda rule: rule.name)
def test_each_rule_fires_in_some_case_with_the_labels_that_it_declares_and_its_text_uses(rule):
    alerts = [{*case.firing[rule.name], "job"} for case in CASES.values() if rule.name in case.firing]
    assert alerts
    for labels in alerts:
        assert set(re.findall(r"\$labels\.(\w+)", rule.summary + rule.description)) <= labels
        assert labels <= {"job", *rule.labels, *rule_set().fixed_labels(rule)}


@pytest.mark.parametrize("engine", [VictoriaMetrics, Prometheus])
def test_scraped_replicas_die_one_after_the_other(engine):
    rules = grafana_rules("prod")
    watchdog, failing = rules["AirflowOncallDown"], rules["AirflowDagFailing"]
    with ExitStack() as first, ExitStack() as second, staged_exporter([]) as stranger:
        replicas = [stack.enter_context(staged_exporter([*SERVICE, *FAILING])) for stack in (first, second)]
        with engine({"prod": replicas, "misdirected": [stranger]}) as store:
            wait_for(lambda: len(store.query("up == 1")) == 3, "all targets")
            wait_for(lambda: evaluate(watchdog, store) == [], "a quiet watchdog")
            assert evaluate(grafana_rules("misdirected")["AirflowOncallDown"], store) == [
                {"job": "misdirected"} | CRITICAL
            ]

            first.close()
            wait_for(lambda: store.query("up == 0") and len(store.query(c.STATE_UP.name)) == 1, "one dead replica")
            assert evaluate(watchdog, store) == []
            assert evaluate(failing, store) == [{"job": "prod"} | ETL]

            second.close()
            wait_for(lambda: evaluate(watchdog, store) == [{"job": "prod"} | CRITICAL], "the watchdog")
            wait_for(lambda: evaluate(failing, store) is None, "no data, rather than a recovery")
