"""What the panels answer on real VictoriaMetrics and Prometheus, which hold several Airflows at once, a job each."""

import re
from contextlib import ExitStack
from dataclasses import replace

import pytest

from dashboards.kit.colours import ALARM, CALM, NEUTRAL, UNKNOWN, WARNING
from dashboards.kit.notices import NO_DETAIL
from dashboards.oncall import oncall_dashboard
from exporter.checks.freshness import MetricVerdict
from exporter.metrics import catalog as c
from exporter.metrics.problems import problem_samples
from exporter.problems import kinds
from exporter.problems.panels import ONCALL_UID, Panel
from tests.support.panels import PANELS, answers, ask, override, tile
from tests.support.servers import Prometheus, VictoriaMetrics, free_port, wait_for
from tests.support.staged_exporters import staged_exporter
from tests.support.staged_problems import cascade, one_of


def sources(**up):
    return [c.SOURCE_UP.sample(value, source) for source, value in up.items()]


def dag(dag_id, owner, tag, *, failing=0, stuck=0, long=0, overdue=0, edges=1):
    flags = {
        c.DAG_FAILING: failing,
        c.DAG_STUCK_TASKS: stuck,
        c.DAG_LONG_RUNNING: long,
        c.DAG_OVERDUE: overdue,
        c.DAG_HAS_EDGES: edges,
        c.DAG_HAS_BASELINE: 1,
        c.DAG_USUAL_DURATION: 600,
        c.DAG_DURATION_LIMIT: 900,
    }
    return [
        c.DAG_INFO.sample(1, dag_id, owner, "@daily", f"http://airflow/{dag_id}"),
        c.DAG_OWNER_INFO.sample(1, dag_id, owner),
        c.DAG_TAG_INFO.sample(1, dag_id, tag),
        c.DAG_TAG_INFO.sample(1, dag_id, "everything"),
        c.DAG_LAST_RUN_STATE.sample(1, dag_id, "success"),
        c.DAG_MEAN_DURATION.sample(120, dag_id, "database"),
        *(metric.sample(value, dag_id) for metric, value in flags.items() if value is not None),
    ]


def task(dag_id, task_id, position, start, took, state, wait=None):
    values = {c.TASK_POSITION: position, c.TASK_LAST_START_OFFSET: start, c.TASK_LAST_DURATION: took}
    if wait is not None:
        values |= {c.TASK_LAST_WAIT: wait, c.TASK_CRITICAL: 1, c.TASK_USUAL_DURATION: 100}
    return [
        c.TASK_STATE.sample(c.TASK_STATE_CODES[state], dag_id, task_id, "0"),
        c.TASK_MEAN_DURATION.sample(took, dag_id, task_id, "database"),
        *(metric.sample(value, dag_id, task_id) for metric, value in values.items()),
    ]


def failure(dag_id, run_id, status, at):
    return [
        c.RUN_FAILURE_INFO.sample(1, dag_id, run_id, status, "validate", f"http://airflow/{run_id}"),
        c.RUN_FAILURE_TIME.sample(at, dag_id, run_id),
        c.RUN_BLOCKED_TASKS.sample(2, dag_id, run_id),
    ]


def freshness(project, metric, *, late=0, missing=0):
    values = {c.PRODUCT_METRIC_STALE: int(bool(late or missing)), c.PRODUCT_METRIC_MISSING: missing}
    return [m.sample(value, project, metric) for m, value in (values | {c.PRODUCT_METRIC_OVERDUE: late}).items()]


def plain(**values):
    return [getattr(c, name.upper()).sample(value) for name, value in values.items()]


ALL_UP = sources(airflow=1, statsd=1, freshness=1, workers=1)
QUIET_AIRFLOW = [
    *dag("sales.eu", "shop", "daily", edges=0),
    *task("sales.eu", "extract", 0, 5, 50, "success"),
    *plain(scheduler_heartbeat_age=3, scheduler_silent=0),
    c.PROCESS_UP.sample(1, "scheduler"),
    c.PROCESS_UP.sample(1, "triggerer"),
]
QUIET = [
    *QUIET_AIRFLOW,
    *freshness("shop", "orders"),
    *plain(workers_active=4, workers_minimum=3, workers_short=0, rota_ok=1),
    c.DAG_MEAN_DURATION.sample(118, "sales.eu", "statsd"),
    c.ON_DUTY_INFO.sample(1, "duty-a"),
]


def bad_night(current_task):
    return [
        *ALL_UP,
        *dag("sales.eu", "shop", "daily", long=1),
        *dag("sales_eu", "shop", "hourly", failing=1, stuck=1),
        *dag("billing", "finance", "daily", failing=1, overdue=1200),
        *dag("fixed", "finance", "daily", overdue=None),
        *failure("sales_eu", "r3", "failing", 1000),
        *failure("sales_eu", "r2", "earlier", 900),
        *failure("billing", "r7", "failing", 2000),
        *failure("fixed", "r1", "earlier", 3000),
        c.DAG_FAILURE_STREAK.sample(3, "sales_eu"),
        c.DAG_FAILURE_STREAK.sample(1, "billing"),
        c.TASK_STUCK.sample(700, "sales_eu", "r4", "load", "queued"),
        c.TASK_STUCK_INFO.sample(1, "sales_eu", "r4", "load", "queued", "http://airflow/log"),
        c.DAG_RUN_ELAPSED.sample(1800, "sales.eu"),
        c.DAG_CURRENT_RUN_INFO.sample(1, "sales.eu", "r9", current_task, "http://airflow/r9"),
        *task("sales.eu", "extract", 0, 5, 95, "success", wait=5),
        *task("sales.eu", "clean", 1, 130, 1670, "running", wait=30),
        *task("sales_eu", "extract", 0, 7, 9999, "failed", wait=7),
        c.DAG_MEAN_DURATION.sample(118, "sales.eu", "statsd"),
        c.DAG_MEAN_DURATION.sample(0.12, "billing", "statsd"),
        c.DAG_STATSD_RATIO.sample(0.001, "billing"),
        c.DAG_STATSD_DISTRUSTED.sample(1, "billing"),
        c.TASK_MEAN_DURATION.sample(94, "sales.eu", "extract", "statsd"),
        c.TASK_MEAN_DURATION.sample(1.67, "sales.eu", "clean", "statsd"),
        c.TASK_STATSD_DISTRUSTED.sample(1, "sales.eu", "clean"),
        *freshness("shop", "orders", late=3600),
        *freshness("shop", "visits", missing=1),
        *freshness("shop", "carts"),
        *freshness("shop", "refunds"),
        *freshness("ads", "clicks"),
        *plain(workers_active=2, workers_minimum=3, workers_short=1, rota_ok=1),
        *plain(scheduler_heartbeat_age=400, scheduler_silent=1),
        c.PROCESS_UP.sample(0, "scheduler"),
        c.PROCESS_UP.sample(1, "triggerer"),
        c.PRODUCT_METRIC_DUE.sample(5000, "shop", "orders", "stale metric", "billing"),
        c.PRODUCT_METRIC_DUE.sample(6000, "shop", "visits", "missing metric", ""),
        c.PRODUCT_METRIC_DUE.sample(9000, "shop", "carts", "at risk", "billing"),
        c.DAG_FINISH_EARLIEST.sample(7000, "sales.eu"),
        c.DAG_FINISH_LATEST.sample(8000, "sales.eu"),
        c.DAG_EXPECTED_FINISH.sample(6500, "sales.eu"),
        *listed([one_of(kinds.IMPORT_ERROR, "dags/broken.py")]),
    ]


def listed(problems, **options):
    late = [MetricVerdict("shop", "revenue", True, False, 600, None)._replace(deadline=1000)]
    return [sample for sample in problem_samples(problems, late, **options) if sample.value is not None]


HELD = [f"mart_{number}" for number in range(6)]
CASCADE = [
    *ALL_UP,
    *dag("ingest", "platform", "raw", failing=1),
    *failure("ingest", "r1", "failing", 1000),
    *dag("export", "ads", "daily", failing=1),
    *failure("export", "r1", "failing", 3000),
    *(each for name in HELD for each in dag(name, "shop", "daily", failing=1)),
    *(each for name in HELD for each in failure(name, "r1", "failing", 5000)),
    *listed(cascade(HELD), public_url="https://oncall.example.org"),
    c.PROBLEM_ACKNOWLEDGED.sample(1, "failing", "ingest", "duty-a"),
    c.PROBLEM_UNACKNOWLEDGED.sample(60, "failing", "export"),
    c.PROBLEM_SILENCED.sample(1, "import error", "a.py", "duty-b"),
]
FUTURE = replace(kinds.POOL, name="new (kind)", title="{subject} is odd")
ALL_KINDS = [*kinds.KINDS.values(), FUTURE]
EVERY_KIND = [*ALL_UP, *listed([one_of(kind, "it") for kind in ALL_KINDS])]
# What the exporter publishes besides the problem, and what the kind's own panel then shows.
ON_ITS_OWN_PANEL = {
    kinds.BLIND: ([c.SOURCE_UP.sample(0, "it")], "BLIND: it"),
    kinds.CHECK_FAILED: ([], "check failed"),
    kinds.UNTESTED: (plain(schema_untested=1), "untested"),
    kinds.SCHEDULER: ([c.PROCESS_UP.sample(0, "scheduler")], "scheduler silent"),
    kinds.SCHEDULER_IDLE: ([c.PROCESS_UP.sample(1, "scheduler")], "scheduler idle"),
    kinds.TRIGGERER: ([c.PROCESS_UP.sample(0, "triggerer")], "triggerer silent"),
    kinds.DAG_PROCESSOR: ([c.PROCESS_UP.sample(0, "dag_processor")], "dag_processor silent"),
    kinds.WORKERS: (plain(workers_active=2, workers_minimum=3, workers_short=1), "2 / 3"),
    kinds.ROTA: (plain(rota_ok=0), "rota unreadable"),
    kinds.QUEUE: ([c.QUEUE_OLDEST.sample(900, "it")], "'it'"),
    kinds.FAILING: ([*dag("it", "a", "b", failing=1), *failure("it", "r1", "failing", 1)], "failing"),
    kinds.STUCK: (
        [
            *dag("it", "a", "b"),
            c.TASK_STUCK.sample(9, "it", "r", "t", "no_triggerer"),
            c.TASK_STUCK_INFO.sample(1, "it", "r", "t", "no_triggerer", ""),
        ],
        "no triggerer",
    ),
    kinds.OVERDUE: (dag("it", "a", "b", overdue=900), "overdue"),
    kinds.GETTING_SLOWER: ([*dag("it", "a", "b"), c.DAG_TREND_RATIO.sample(2, "it")], "'it'"),
    **dict.fromkeys(
        (kinds.RUNNING_LONG, kinds.ABOUT_TO_OVERRUN),
        (
            [
                *dag("it", "a", "b"),
                c.DAG_RUN_ELAPSED.sample(9, "it"),
                c.DAG_CURRENT_RUN_INFO.sample(1, "it", "r", "t", ""),
            ],
            "'it'",
        ),
    ),
    kinds.STALE_METRIC: ([c.PRODUCT_METRIC_DUE.sample(1000, "shop", "revenue", "stale metric", "")], "late"),
    kinds.MISSING_METRIC: ([c.PRODUCT_METRIC_DUE.sample(1000, "shop", "revenue", "missing metric", "")], "missing"),
    kinds.AT_RISK: ([], "at risk"),
}


# The replicas of each job. A source that has just failed still has its last series, as in `all-blind`.
JOBS = {
    "quiet": [ALL_UP + QUIET],
    "bad": [bad_night("clean")],
    "pair": [bad_night("clean"), bad_night("clean")],
    "out-of-step": [bad_night("clean"), bad_night("extract")],
    "half-blind": [
        bad_night("clean"),
        sources(airflow=0, statsd=0, freshness=0, workers=0) + listed([one_of(kinds.BLIND, "airflow")]),
    ],
    "all-blind": [sources(airflow=0, statsd=0, freshness=0, workers=0) + QUIET],
    "airflow-blind": [sources(airflow=0, statsd=1, freshness=1, workers=1) + QUIET],
    "statsd-blind": [sources(airflow=1, statsd=0) + QUIET_AIRFLOW + QUIET[-2:] + plain(rota_ok=0)],
    "unknown-schedule": [ALL_UP + QUIET + dag("odd", "finance", "daily", overdue=None)],
    "one-warehouse-blind": [
        [
            *ALL_UP,
            *QUIET,
            *sources(**{"freshness:east": 1, "freshness:west": 0}),
            *freshness("ads", "clicks"),
            c.PRODUCT_METRIC_UNKNOWN.sample(1, "ads", "views"),
        ]
    ],
    "cascade": [CASCADE],
    "every-kind": [EVERY_KIND],
    "needs-a-grant": [[*ALL_UP, *QUIET, c.FACT_UNKNOWN.sample(1, "assets")]],
    "no-detail": [[*(each for each in bad_night("clean") if each.metric not in c.DETAIL), *plain(series_detail=0)]],
    **{kind.name: [ALL_UP + listed([one_of(kind, "it")]) + more] for kind, (more, _) in ON_ITS_OWN_PANEL.items()},
    "bare": [sources(airflow=1) + QUIET_AIRFLOW],
}


@pytest.fixture(scope="module")
def stores():
    with ExitStack() as stack:
        targets = {job: [stack.enter_context(staged_exporter(s)) for s in replicas] for job, replicas in JOBS.items()}
        expected = sum(len(samples) for replicas in JOBS.values() for samples in replicas)
        targets["dead"] = [f"127.0.0.1:{free_port()}"]
        servers = [stack.enter_context(kind(targets, interval="5s")) for kind in (VictoriaMetrics, Prometheus)]
        for server in servers:
            wait_for(lambda s=server: len(s.query('{__name__=~"airflow_.*"}')) == expected, "every series", 120)
        yield {type(server).__name__: server.url for server in servers}


@pytest.fixture(params=["VictoriaMetrics", "Prometheus"])
def url(request, stores):
    return stores[request.param]


def rows(url, name, *columns, **variables):
    """The given labels and numbers of a table's rows, from the top."""
    found = answers(url, name, **variables)
    assert "notice" not in found

    def cell(row, column):
        values = [value for labels, value in found.get(column, []) if labels.items() <= row.items()]
        assert len(values) <= 1
        return values[0] if values else row.get(column)

    return [tuple(cell(row, column) for column in columns) for row, _ in sorted(found["rows"], key=lambda r: -r[1])]


def notice(url, name, **variables):
    """What a panel says, provided that it shows nothing else."""
    found = answers(url, name, now_only=True, **variables)
    assert found.keys() == {"notice"}, name
    [(labels, _)] = found["notice"]
    [text] = labels.values()
    return text


def oncall_tiles(url, job):
    return [cell for number in range(1, 10) for cell in tile(url, f"oncall-{number}", job=job)]


def test_all_well_is_calm(url):
    expected = [("LIVE", CALM), ("duty-a", NEUTRAL), *[(0, CALM)] * 5, ("4 / 3", CALM), ("2 / 2 up", CALM)]
    assert oncall_tiles(url, "quiet") == expected
    assert [notice(url, f"oncall-{number}", job="quiet") for number in (10, 11, 12, 13, 17)] == [
        "No failed runs",
        "No stuck tasks",
        "Nothing is running or overdue",
        "Every metric is fresh",
        "Nothing is wrong",
    ]


def test_freshness_is_never_green_while_one_of_its_sources_is_blind(url):
    job = "one-warehouse-blind"
    assert tile(url, "oncall-1", job=job) == [("BLIND: freshness:west", ALARM)]
    assert tile(url, "oncall-7", job=job) == [("unknown", UNKNOWN)]
    assert notice(url, "oncall-13", job=job) == "Some metrics are unknown"
    assert tile(url, "oncall-14", job=job) == [(1, NEUTRAL)]


def test_tiles_on_a_bad_night(url):
    assert oncall_tiles(url, "bad") == [
        ("LIVE", CALM),
        ("nobody", WARNING),
        (2, ALARM),
        *[(1, WARNING)] * 3,
        (2, WARNING),
        ("2 / 3", ALARM),
        ("scheduler silent", ALARM),
    ]
    assert tile(url, "oncall-14", job="bad") == [(0.5, WARNING), (1, CALM)]
    assert [tile(url, f"long-{number}", job="bad") for number in (4, 5)] == [[(3, WARNING)], [(1200, NEUTRAL)]]


def test_failing_runs_come_first_and_a_streak_is_one_row(url):
    assert rows(url, "oncall-10", "state", "dag_id", "cause", "Blocked", "url", job="bad") == [
        ("red: failing", "billing", "validate", 2, "http://airflow/r7"),
        ("red: failing", "sales_eu", "validate", 2, "http://airflow/r3"),
        ("plain: earlier run", "fixed", "validate", 2, "http://airflow/r1"),
    ]


def test_the_wall_leads_with_roots_and_says_who_has_each(url):
    assert rows(url, "oncall-17", "state", "subject", "brief", "impact", "Since", "owner", "answer", job="cascade") == [
        ("red: failing", "ingest", "at load, 3 runs in a row", "6 DAGs, 1 late", 1_000_000, "platform", "duty-a"),
        ("red: failing", "export", "at load, 3 runs in a row", None, 1_000_000, "ads", "nobody yet"),
        ("amber: import error", "a.py", "cannot be imported", None, None, None, "silenced: duty-b"),
    ]
    assert rows(url, "oncall-17", "url", job="cascade")[0] == ("https://oncall.example.org/problems/failing%3Aingest",)
    assert rows(url, "oncall-13", "name", "cause", job="cascade") == [("shop / revenue", "ingest")]


@pytest.mark.parametrize(
    ("picked", "expected"),
    [
        ({"owner": "shop"}, ["ingest", "a.py"]),
        ({"owner": "ads"}, ["export", "a.py"]),
        ({"tag": "raw"}, ["ingest", "a.py"]),
        ({"owner": "shop", "tag": "raw"}, ["a.py"]),
    ],
)
def test_a_team_sees_its_own_roots_those_that_hold_it_up_and_those_of_no_dag(url, picked, expected):
    assert [subject for (subject,) in rows(url, "oncall-17", "subject", job="cascade", **picked)] == expected


def test_symptoms_do_not_crowd_out_causes_and_the_last_row_counts_the_rest(url):
    assert [state for (state,) in rows(url, "oncall-10", "state", job="cascade")] == [
        *["red: failing"] * 2,
        "grey: held up",
        "plain: and 5 more",
    ]
    # With room for exactly all eight, and for one fewer.
    assert rows(url, "oncall-10", "state", job="cascade", more_rows="4")[2:] == [("grey: held up",)] * 6
    assert rows(url, "oncall-10", "state", job="cascade", more_rows="3")[6:] == [("plain: and 2 more",)]


def test_every_kind_is_among_the_causes_in_its_colour_and_so_is_a_future_one(url):
    colours = {"page": "red", "notice": "amber", "info": "grey"}
    doubts = (kinds.UNKNOWN, kinds.UNTESTED, kinds.CHECK_FAILED)
    expected = [(f"{'purple' if kind in doubts else colours[kind.severity]}: {kind.name}",) for kind in ALL_KINDS]
    assert rows(url, "oncall-17", "state", job="every-kind", more_rows="10000") == expected
    assert rows(url, "oncall-17", "state", job="every-kind") == [
        *expected[:8],
        (f"plain: and {len(expected) - 8} more",),
    ]


@pytest.mark.parametrize(
    "kind", [kind for kind in kinds.KINDS.values() if kind.panel is not Panel.CAUSES], ids=lambda kind: kind.name
)
def test_a_kind_that_names_another_panel_is_shown_there(url, kind):
    name = f"{'oncall' if kind.panel.dashboard_uid == ONCALL_UID else 'long'}-{kind.panel.id}"
    found = answers(url, name, now_only=True, job=kind.name)
    assert "notice" not in found
    assert ON_ITS_OWN_PANEL[kind][1] in str(found)


def test_what_cannot_be_known_is_not_green(url):
    assert tile(url, "oncall-1", job="untested") == [("untested Airflow", UNKNOWN)]
    assert tile(url, "oncall-1", job="needs-a-grant") == [("no grant: assets", UNKNOWN)]
    assert notice(url, "oncall-17", job="needs-a-grant") == "Not everything can be seen"
    assert tile(url, "oncall-9", job="scheduler idle") == [("scheduler idle", ALARM)]


def test_a_run_that_is_past_usual_has_a_range_for_its_finish(url):
    assert rows(url, "long-7", "Expected finish", "or as late as", job="bad") == [(7_000_000, 8_000_000)]
    assert tile(url, "long-30", job="bad", dag_id="sales.eu") == [(7_000_000, NEUTRAL), (8_000_000, NEUTRAL)]


def test_without_detail_each_panel_is_whole_or_says_why_not(url):
    for name, panel in PANELS.items():
        reads_detail = any(f"{metric}{{" in target["expr"] for metric in c.DETAIL for target in panel["targets"])
        if reads_detail:
            assert name.startswith("long")
            assert notice(url, name, job="no-detail", dag_id="sales.eu") == NO_DETAIL, name


def test_the_overdue_tile_is_no_green_zero_while_a_next_run_is_unknown(url):
    assert tile(url, "oncall-6", job="unknown-schedule") == [("some unknown", UNKNOWN)]
    assert tile(url, "oncall-6", job="unknown-schedule", owner="shop") == [(0, CALM)]


def test_the_other_tables_on_a_bad_night(url):
    assert rows(url, "oncall-11", "task_id", "state", "For", "url", job="bad") == [
        ("load", "amber: queue stalled", 700, "http://airflow/log")
    ]
    assert rows(url, "oncall-12", "dag_id", "state", "For", "Usual", "url", job="bad") == [
        ("sales.eu", "amber: running long", 1800, 600, "http://airflow/r9"),
        ("billing", "amber: overdue", 1200, 600, "http://airflow/billing"),
        ("fixed", "purple: next unknown", None, 600, "http://airflow/fixed"),
    ]
    assert rows(url, "oncall-13", "name", "state", "Due", "cause", job="bad") == [
        ("shop / carts", "amber: at risk", 9_000_000, "billing"),
        ("shop / orders", "amber: late", 5_000_000, "billing"),
        ("shop / visits", "amber: missing", 6_000_000, None),
    ]
    assert rows(url, "long-7", "dag_id", "Elapsed", "Limit", "task_id", job="bad") == [("sales.eu", 1800, 900, "clean")]


@pytest.mark.parametrize("job", ["dead", "never-scraped", "all-blind"])
def test_blind_panels_say_unknown_and_nothing_else(url, job):
    for name in PANELS.keys() - {"oncall-1", "oncall-2", "oncall-17", "long-1"}:
        assert notice(url, name, job=job, dag_id="sales.eu") == "unknown", name
    assert notice(url, "oncall-17", job=job) == ("Not everything can be seen" if job == "all-blind" else "unknown")


@pytest.mark.parametrize("job", ["dead", "never-scraped"])
def test_without_an_exporter_the_wall_says_blind(url, job):
    assert oncall_tiles(url, job) == [("BLIND: exporter", ALARM), *[("unknown", UNKNOWN)] * 8]


def test_one_blind_source_is_named_and_the_others_carry_on(url):
    unknown = ("unknown", UNKNOWN)
    expected = [("BLIND: airflow", ALARM), ("duty-a", NEUTRAL), *[unknown] * 4, (0, CALM), ("4 / 3", CALM), unknown]
    assert oncall_tiles(url, "airflow-blind") == expected
    assert tile(url, "oncall-1", job="statsd-blind") == [("BLIND: statsd", ALARM)]
    assert tile(url, "oncall-1", job="all-blind") == [("BLIND: airflow", ALARM)]


def test_the_wall_is_not_live_while_a_check_fails(url):
    assert tile(url, "oncall-1", job="check failed") == [("check failed", UNKNOWN)]


def test_the_job_picker_keeps_a_job_that_was_never_scraped(url):
    picker = oncall_dashboard("metrics", "never-scraped")["templating"]["list"][0]
    expr = re.fullmatch(r"query_result\((.*)\)", picker["query"])[1]
    assert sorted(labels["job"] for labels, _ in ask(url, expr)) == sorted([*JOBS, "never-scraped"])


def test_what_is_not_configured_says_so(url):
    assert tile(url, "oncall-1", job="bare") == [("LIVE", CALM)]
    assert tile(url, "oncall-2", job="bare") == [("no rota", NEUTRAL)]
    for name in ("oncall-7", "oncall-8", "oncall-13", "oncall-14", "long-22", "long-39", "long-40"):
        assert notice(url, name, job="bare") == "not configured"


def test_a_broken_rota_shows_its_last_good_answer_as_such(url):
    assert tile(url, "oncall-2", job="statsd-blind") == [("duty-a (old rota)", WARNING)]


@pytest.mark.parametrize("job", ["pair", "half-blind"])
def test_a_second_replica_changes_no_panel(url, job):
    def everything(job):
        found = {name: answers(url, name, now_only=True, job=job, dag_id="sales.eu") for name in PANELS}
        return {
            (name, ref_id): sorted((sorted(labels.items()), value) for labels, value in results)
            for name, by_query in found.items()
            for ref_id, results in by_query.items()
        }

    assert everything(job) == everything("bad")


def test_replicas_that_are_out_of_step_give_one_row(url):
    assert rows(url, "long-7", "dag_id", job="out-of-step") == [("sales.eu",)]
    assert rows(url, "oncall-12", "dag_id", job="out-of-step") == [("sales.eu",), ("billing",), ("fixed",)]


def test_owner_and_tag_filters(url):
    assert rows(url, "oncall-10", "dag_id", job="bad", owner="shop") == [("sales_eu",)]
    assert tile(url, "oncall-3", job="bad", owner="(shop|finance)", tag="daily") == [(1, ALARM)]
    assert tile(url, "oncall-3", job="bad", owner="finance", tag="hourly") == [(0, CALM)]
    assert answers(url, "long-10", job="bad", owner="shop")["A"] == [({"dag_id": "sales.eu"}, 1)]
    assert notice(url, "long-10", job="bad", owner="finance") == "none ran long"


def test_means_prefer_statsd_unless_it_is_absent_or_distrusted(url):
    assert sorted(rows(url, "long-16", "dag_id", "source", "rows", job="bad")) == [
        ("billing", "database", 120),
        ("fixed", "database", 120),
        ("sales.eu", "statsd", 118),
        ("sales_eu", "database", 120),
    ]
    assert rows(url, "long-17", "source", "rows", job="bad") == [("database", 9999), ("database", 1670), ("statsd", 94)]
    assert rows(url, "long-40", "dag_id", "statsd", "Database", job="bad") == [("billing", 0.12, 120)]


@pytest.mark.parametrize("job", ["bare", "statsd-blind"])
def test_means_fall_back_without_statsd(url, job):
    assert rows(url, "long-16", "source", "rows", job=job) == [("database", 120)]


def test_the_gantt_of_a_dotted_id_has_its_own_tasks_only(url):
    columns = ("task_id", "offset", "waiting", "success", "running", "failed")
    assert rows(url, "long-34", *columns, job="bad", dag_id="sales.eu") == [
        ("clean", 100, 30, None, 1670, None),
        ("extract", 0, 5, 95, None, None),
    ]


def test_the_grid_and_the_critical_path_are_in_dependency_order(url):
    chosen = {"job": "bad", "dag_id": "sales.eu"}
    grid = rows(url, "long-33", "task_id", "Newest", **chosen)
    states = override(PANELS["long-33"], "Value #Newest", "mappings")[0]["options"]
    assert [(task_id, states[f"{code:.0f}"]) for task_id, code in grid[1:]] == [
        ("extract", {"text": "success", "color": "#008000"}),
        ("clean", {"text": "running", "color": "#5cff5c"}),
    ]
    assert rows(url, "long-36", "task_id", "Over usual", **chosen) == [("extract", 0), ("clean", 1570)]
    assert answers(url, "long-37", **chosen) == {"A": [({"bar": "working"}, 1765)], "B": [({"bar": "waiting"}, 35)]}


def test_without_edges_the_gantt_is_drawn_and_the_critical_path_says_why_not(url):
    chosen = {"job": "bare", "dag_id": "sales.eu"}
    assert rows(url, "long-34", "task_id", "offset", "success", **chosen) == [("extract", 5, 50)]
    for name in ("long-36", "long-37"):
        assert notice(url, name, **chosen) == "Airflow stores no dependencies for this DAG"


def test_a_dag_that_does_not_exist_is_not_shown_as_idle(url):
    for number in (27, 28, 29, 30, 31, 33, 34, 35, 36, 37):
        assert notice(url, f"long-{number}", job="quiet", dag_id="sales") == "no such DAG"


def test_both_engines_accept_every_query_as_grafana_sends_it(url):
    for name in PANELS:
        assert answers(url, name, job="bad", dag_id="sales.eu"), name
