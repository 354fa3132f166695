"""The user's query against a real PostgreSQL, as a superuser: only our own guards stand in its way."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from exporter.errors import SourceError
from exporter.feed import Feed
from exporter.sources.freshness import FreshnessSettings, FreshnessSource
from tests.support.servers import execute, wait_for

QUERY = "SELECT project, metric, max(day) AS latest FROM product_metrics GROUP BY 1, 2"
CHICAGO = ZoneInfo("America/Chicago")
MIDNIGHT = datetime(2026, 11, 4, 6, tzinfo=UTC).timestamp()


@pytest.fixture(scope="module")
def url(postgres):
    url = postgres.create_database()
    execute(url, "CREATE TABLE product_metrics AS SELECT 'shop' project, 'orders' metric, date '2026-11-04' AS day")
    return url


@pytest.fixture
def open_source(url, tmp_path):
    opened = []

    def open_source(query=QUERY, **settings):
        settings = FreshnessSettings(**{"database_url": url, "query": query} | settings)
        opened.append(FreshnessSource(settings, CHICAGO, tmp_path))
        return opened[-1]

    yield open_source
    for source in opened:
        source.close()


def latest_by_name(source):
    return {(each.project, each.metric): each.latest and each.latest.time for each in source.read().metrics}


def our_connections(url):
    ours = "application_name = 'airflow-oncall' AND datname = current_database()"
    return [state for (state,) in execute(url, f"SELECT state FROM pg_stat_activity WHERE {ours}")]


@pytest.mark.parametrize(
    "query",
    [
        QUERY,
        f"{QUERY};\r\n",
        f"-- what's late; :today\n/* 100% */ {QUERY}; -- done",
        f"{QUERY} HAVING metric LIKE '%s' AND project NOT IN (':name', '%(x)s', '$$', E'\\\\') AND 7 % 2 = '1'::int",
        'WITH m AS (TABLE product_metrics) SELECT day "Latest", 1 other, metric "METRIC", project "Project" FROM m',
    ],
)
def test_the_query_runs_as_it_is_written(open_source, query):
    assert latest_by_name(open_source(query)) == {("shop", "orders"): MIDNIGHT}


@pytest.mark.parametrize(
    ("latest", "expected"),
    [
        ("date '2026-11-04'", MIDNIGHT),
        ("timestamp '2026-11-04 01:00:00.5'", MIDNIGHT + 3600.5),
        ("timestamptz '2026-11-04 12:30+05:30'", MIDNIGHT + 3600),
        ("'2026-11-04T06:00:00Z'", MIDNIGHT),
        ("NULL::date", None),
    ],
)
def test_latest_in_every_type_with_a_numeric_project(open_source, latest, expected):
    source = open_source(f"SELECT 100.00 project, 7 metric, {latest} latest")
    assert latest_by_name(source) == {("100", "7"): expected}


def test_dates_that_python_cannot_hold_cost_no_other_row(open_source):
    odd = "VALUES ('a', 'far', date '20260-11-04'), ('a', 'bc', '0044-03-15 BC'), ('a', 'endless', 'infinity')"
    assert latest_by_name(open_source(f"{QUERY} UNION ALL {odd}")) == {("shop", "orders"): MIDNIGHT} | {
        ("a", name): None for name in ("far", "bc", "endless")
    }


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("DELETE FROM product_metrics", "must be one statement, and a SELECT"),
        ("DELETE FROM product_metrics RETURNING project, metric, day AS latest", "read-only transaction"),
        (f"WITH gone AS (DELETE FROM product_metrics) {QUERY}", "read-only transaction"),
        (f"COMMIT; DELETE FROM product_metrics; COMMIT; {QUERY}", "must be one statement"),
        (f"{QUERY}; COMMIT; BEGIN READ WRITE; DROP TABLE product_metrics; COMMIT", "must be one statement"),
        ("SELEC 1", 'syntax error at or near "SELEC"'),
        ("SELECT * FROM product_metric", 'relation "product_metric" does not exist'),
        ("TABLE product_metrics", "project, metric and latest, once each; it returns project, metric, day"),
        ("SELECT 1 project, 1 metric, 1 latest, 2 latest", "once each"),
        ("SELECT 'a' project, n metric, now() latest FROM generate_series(1, 1000000) n", "over 10,000 rows"),
        # Ends only because the rows past the limit are never worked out.
        ("SELECT 'a' project, generate_series(1, 1e15) metric, now() latest", "over 10,000 rows"),
    ],
)
def test_a_bad_query_is_refused_changes_nothing_and_leaves_no_transaction(open_source, url, query, message):
    source = open_source(query)
    for _ in range(3):
        with pytest.raises(SourceError, match=message):
            source.read()
    assert execute(url, "SELECT count(*) FROM product_metrics") == [(1,)]
    assert wait_for(lambda: our_connections(url) == ["idle"], "one idle connection")


def test_exactly_the_limit_of_rows_is_read(open_source):
    query = "SELECT 'a' project, n metric, now() latest FROM generate_series(1, 10000) n"
    assert len(open_source(query).read().metrics) == 10_000


def test_a_query_that_hangs_is_cancelled_on_the_server(open_source, url):
    with pytest.raises(SourceError, match="statement timeout"):
        open_source(f"{QUERY} HAVING pg_sleep(600) IS NOT NULL", timeout="0.5s").read()
    assert wait_for(lambda: our_connections(url) == ["idle"], "the query to be gone")


def test_a_table_that_cannot_be_read_is_unknown_until_it_is_back(open_source, url):
    clock = [0]
    feed = Feed("freshness", open_source().read, 60, clock=lambda: clock[0])
    feed.refresh()
    execute(url, "ALTER TABLE product_metrics RENAME TO moved")
    try:
        clock[0] = 300
        feed.refresh()
        assert (feed.reading().up, feed.reading().value) == (False, None)
    finally:
        execute(url, "ALTER TABLE moved RENAME TO product_metrics")
    feed.refresh()
    assert [metric.missing for metric in feed.reading().value.metrics] == [False]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("DELETE FROM t", "readonly"),
        ("COMMIT; DELETE FROM t", "one statement"),
        (
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n",
            "interrupted",
        ),
    ],
)
def test_sqlite_has_the_same_guards(open_source, tmp_path, query, message):
    with closing(sqlite3.connect(tmp_path / "dwh.db")) as database:
        database.execute("CREATE TABLE t (a)")
    with pytest.raises(SourceError, match=message):
        open_source(query, database_url=f"sqlite:///{tmp_path}/dwh.db", timeout="0.5s").read()
