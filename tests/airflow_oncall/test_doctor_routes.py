from airflow_oncall.config import Config
from airflow_oncall.doctor.routes import check_routes
from exporter.evaluate import evaluate
from exporter.feed import Reading
from tests.support.announcements import metrics
from tests.support.dependencies import mart, source
from tests.support.facts import airflow_facts, dag_facts, judge

NAMES = [*(f"ingest_{number}" for number in range(160)), *(f"p{number}_daily" for number in range(25)), "cleanup"]
DAGS = [*(dag_facts(dag_id=name) for name in NAMES), *(dag_facts(dag_id=f"mart_{n}", owners=(n,)) for n in "abcd")]
AIRFLOW = Reading("airflow", judge(airflow_facts(*DAGS)))
FRESHNESS = Reading("freshness", metrics(()))


def findings(airflow=AIRFLOW, freshness=FRESHNESS, **config):
    return [(each.level, each.text) for each in check_routes(Config(**config), evaluate(airflow, None, freshness))]


def test_190_dags_take_a_line_a_route_and_no_pattern_covers_another_routes_dag():
    routes = [{"match": {"owner": "b"}, "chat": {"channel": "CB"}, "mention": "9-18"}, {"match": {"project": "shop"}}]
    assert findings(chat={"kind": "slack", "token": "t", "channel": "CA"}, routes=routes) == [
        ("ok", "owner=b → CB, mentions 9-18: 1 DAG: mart_b"),
        ("ok", "project=shop → CA: 1 project: shop"),
        (
            "ok",
            "default → CA: 189 DAGs: ingest_* (160), *_daily (25), cleanup, mart_a, mart_c, mart_d;"
            " 1 project: ads; all else",
        ),
    ]


def test_what_gets_nothing_is_named():
    matches = [
        {"dag": "mart_*"},
        {"owner": "b"},
        {"tag": "sandbx"},
        {"dag": "cleanup", "kind": "blind"},
        {"kind": "pool"},
    ]
    windows = [{"cron": "0 2 * * *", "for": "1h", "match": {"dag": name}} for name in ("mart_?", "marts")]
    found = findings(routes=[{"match": match} for match in matches], maintenance=windows)
    assert [text for level, text in found if level == "warn"] == [
        "route owner=b gets nothing: all that it matches goes to dag=mart_*",
        "route tag=sandbx matches nothing",
        "route dag=cleanup kind=blind matches nothing",
        "the window '0 2 * * *' for dag=marts matches nothing",
    ]


def test_what_cannot_be_read_accuses_no_route():
    routes = [{"match": {"project": "shop"}}]
    assert [level for level, _ in findings(freshness=Reading("freshness"), routes=routes)] == ["ok"]
    assert ["were not checked" in text for _, text in findings(Reading("airflow"), routes=routes)] == [True]


def test_a_maintenance_window_is_named_until_it_says_whether_it_reaches_downstream():
    airflow = Reading("airflow", judge(airflow_facts(source(), mart())))
    window = {"cron": "0 2 * * SUN", "for": "2h", "match": {"dag": "ingest"}}
    assert findings(airflow, maintenance=[window]) == [
        ("warn", "the window '0 2 * * SUN' for dag=ingest does not silence the DAGs downstream: mart")
    ]
    for downstream in (True, False):
        assert findings(airflow, maintenance=[window | {"downstream": downstream}]) == []
