"""The same guards on MariaDB and DuckDB, with every right: only our own stand in the query's way."""

import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import duckdb
import pytest

from exporter.errors import SourceError
from exporter.sources.freshness import FreshnessSettings, FreshnessSource
from tests.support.mariadb import MariaDB

QUERY = "SELECT project, metric, max(day) AS latest FROM loads GROUP BY 1, 2"
TABLE = "CREATE TABLE loads AS SELECT 'shop' project, 'orders' metric, DATE '2026-11-04' AS day; CREATE SEQUENCE s"
MIDNIGHT = datetime(2026, 11, 4, 6, tzinfo=UTC).timestamp()
NUMBERS = {"mariadb": "(SELECT seq n FROM seq_1_to_{}) t", "duckdb": "range({}) t(n)"}


@pytest.fixture(scope="module")
def mariadb():
    with MariaDB() as server:
        yield server


@pytest.fixture(params=list(NUMBERS))
def engine(request):
    return request.param


@pytest.fixture
def read(request, engine, tmp_path):
    if engine == "mariadb":
        server = request.getfixturevalue("mariadb")
        server.execute(database := server.create_database(), TABLE)
        url = server.url(database)
    else:
        with duckdb.connect(tmp_path / "dwh.duckdb") as connection:
            connection.execute(TABLE)
        url = f"duckdb:///{tmp_path}/dwh.duckdb"

    def read(query, **keys):
        settings = FreshnessSettings(database_url=url, query=query, **keys)
        with closing(FreshnessSource(settings, ZoneInfo("America/Chicago"), tmp_path, read_only=True)) as source:
            return [each.latest.time for each in source.read().metrics]

    return read


def test_the_query_runs_as_it_is_written(read):
    for query in (
        f"-- what's late; :today\n/* 100% */ {QUERY}; -- done",
        f"({QUERY} HAVING metric LIKE '%s' AND project NOT IN (':name', '%(x)s', '?', '; delete'));\r\n",
        "WITH m AS (SELECT * FROM loads) SELECT day Latest, 1 other, metric METRIC, project Project FROM m",
    ):
        assert read(query) == [MIDNIGHT]


def test_a_bad_query_is_refused_and_changes_nothing(read, engine, tmp_path):
    for query, message in [
        ("DROP TABLE loads", "one statement, and a SELECT"),
        (f"{QUERY}; COMMIT; DROP TABLE loads", "one statement, and a SELECT"),
        ("WITH m AS (SELECT 1) DELETE FROM loads", "one statement, and a SELECT"),
        (f"{QUERY} INTO OUTFILE '{tmp_path}/out'", "one statement, and a SELECT"),
        ("SELECT nextval(s)" if engine == "mariadb" else "SELECT nextval('s')", "(?i)read.only"),
        ("SELECT * FROM absent", "absent.* exist"),
        ("SELECT * FROM loads", "it returns project, metric, day"),
    ]:
        with pytest.raises(SourceError, match=message):
            read(query)
    assert read(QUERY) == [MIDNIGHT]


def test_rows_and_time_are_limited(read, engine):
    def numbers(count):
        return f"SELECT 'a' project, n metric, '2026-11-04' latest FROM {NUMBERS[engine].format(count)}"

    assert len(read(numbers(10_000))) == 10_000
    with pytest.raises(SourceError, match="over 10,000 rows"):
        read(numbers(10**13))
    with pytest.raises(SourceError, match=r"max_statement_time|within the timeout of 0\.3 s"):
        read(f"{numbers(10**13)} WHERE sin(n) > 2", timeout="0.3s")


@pytest.mark.parametrize("engine", ["mariadb"])
def test_a_timestamp_is_a_moment_and_a_datetime_is_on_the_metrics_clock(read, mariadb):
    table = f"{mariadb.create_database()}.times"
    # The server's zone is +05:30.
    values = "('2026-11-04 11:30', '2026-11-04 00:00')"
    mariadb.execute("mysql", f"CREATE TABLE {table} (a TIMESTAMP, b DATETIME); INSERT INTO {table} VALUES {values}")
    for latest in ("max(a)", "max(b)", "unix_timestamp(max(a))"):
        assert read(f"SELECT 1 project, 1 metric, {latest} latest FROM {table}") == [MIDNIGHT]


@pytest.mark.parametrize("engine", ["duckdb"])
def test_the_file_is_free_for_its_loader_between_reads(read, tmp_path):
    settings = FreshnessSettings(database_url=f"duckdb:///{tmp_path}/dwh.duckdb", query=QUERY)
    with closing(FreshnessSource(settings, ZoneInfo("UTC"), tmp_path)) as source:
        source.read()
        load = "import duckdb; duckdb.connect('dwh.duckdb').execute('UPDATE loads SET day = day + 1')"
        subprocess.run([sys.executable, "-c", load], cwd=tmp_path, check=True)
    assert read(QUERY) == [MIDNIGHT + 86400]
