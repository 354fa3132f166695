"""From rows in SQLite to verdicts. 2026-11-05 is a Thursday."""

import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from exporter.checks.freshness import judge_freshness, metric_problems
from exporter.errors import ConfigError, SourceError
from exporter.metrics import catalog
from exporter.metrics.optional_sources import freshness_samples
from exporter.settings import DAY, HOUR, validate
from exporter.sources.freshness import FreshnessSettings, FreshnessSource
from exporter.yaml_text import parse_yaml

BERLIN = ZoneInfo("Europe/Berlin")
NOON = "2026-11-05 12:00"


def moment(text):
    parsed = datetime.fromisoformat(text)
    return parsed.replace(tzinfo=parsed.tzinfo or BERLIN).timestamp()


def settings_from(config, path="dwh.db"):
    required = {"database_url": f"sqlite:///{path}", "query": "SELECT * FROM metrics"}
    return validate(FreshnessSettings, required | (parse_yaml(config, "config") or {}), "config")


@pytest.fixture
def judge(tmp_path):
    """Each call is a new start of the exporter, with the same state folder."""

    def judge(rows, now=NOON, config=""):
        with closing(sqlite3.connect(tmp_path / "dwh.db")) as database, database:
            database.executescript("DROP TABLE IF EXISTS metrics; CREATE TABLE metrics (project, metric, latest)")
            database.executemany("INSERT INTO metrics VALUES (?, ?, ?)", rows)
        settings = settings_from(config, tmp_path / "dwh.db")
        with closing(FreshnessSource(settings, BERLIN, tmp_path / "state", lambda: moment(now))) as source:
            return judge_freshness(source.read(), settings, BERLIN)

    return judge


def states(verdicts):
    return {
        f"{each.project}/{each.metric}": "missing" if each.missing and each.stale else "late" if each.stale else "fresh"
        for each in verdicts.metrics
    }


@pytest.mark.parametrize(
    ("now", "overdue"), [("2026-11-08 12:00", 0), ("2026-11-09 08:59", 0), ("2026-11-09 09:01", 60)]
)
def test_a_weekday_metric_lasts_the_weekend_and_reloading_an_old_date_does_not_help(judge, now, overdue):
    rows = [("shop", "orders", "2026-11-05"), ("shop", "orders", "2026-10-01")]
    [orders] = judge(rows, now, '{delay: 9h, due: "0 0 * * 1-5"}').metrics
    assert (orders.stale, orders.overdue) == (overdue > 0, overdue)


def test_eight_of_ten_with_the_late_and_the_missing_named_apart(judge):
    rows = [*(("shop", f"m{number}", "2026-11-04") for number in range(8)), ("shop", "slow", "2026-11-02")]
    verdicts = judge(rows, config="projects: {shop: {metrics: [slow, never]}}")
    assert states(verdicts) == {f"shop/m{n}": "fresh" for n in range(8)} | {
        "shop/slow": "late",
        "shop/never": "missing",
    }
    gauges = {(sample.metric, sample.labels[1]): sample.value for sample in freshness_samples(verdicts)}
    three = catalog.PRODUCT_METRIC_STALE, catalog.PRODUCT_METRIC_MISSING, catalog.PRODUCT_METRIC_OVERDUE
    assert [gauges[gauge, "m0"] for gauge in three] == [0, 0, 0]
    assert [gauges[gauge, "slow"] for gauge in three] == [1, 0, 27 * HOUR]
    assert [gauges[gauge, "never"] for gauge in three] == [1, 1, 3 * HOUR]


def test_a_metrics_own_keys_win_over_its_projects_and_those_over_the_sections(judge):
    config = """
    delay: 9h
    projects:
      shop: {delay: 6h, metrics: {revenue: {delay: 30h}, instant: {delay: 0}, loaded: {max_age: 2d}}}
      chicago: {timezone: America/Chicago, delay: 1h}
      loads: {max_age: 1d, metrics: {daily: {delay: 11h}}}
    """
    names = ["blog/a", "shop/a", "shop/revenue", "shop/instant", "shop/loaded", "chicago/a", "loads/a", "loads/daily"]
    verdicts = judge([(*name.split("/"), "2026-11-03") for name in names], config=config)
    hours_late = {f"{each.project}/{each.metric}": each.overdue / HOUR for each in verdicts.metrics}
    assert hours_late == dict(zip(names, [3, 6, 0, 12, 12, 4, 36, 1], strict=True))


@pytest.mark.parametrize(
    ("config", "latest", "deadline"),
    [
        ("", "2026-11-03 23:59:59", "2026-11-05 09:00"),
        ("", "2026-11-03T23:30:00Z", "2026-11-06 09:00"),
        ("", 20261103, "2026-11-05 09:00"),
        ("{due: '@hourly', delay: 20m}", "2026-11-05 10:00", "2026-11-05 12:20"),
        ("{due: '0 6 * * *', delay: 1h}", "2026-11-03 05:59", "2026-11-04 07:00"),
        ("{due: '0 6 * * *', delay: 1h}", "2026-11-03", "2026-11-05 07:00"),
        ("{due: '0 0 1 * *', delay: 3d}", "2026-09-01", "2026-11-04 00:00"),
        ("max_age: 90 min", "2026-11-05 10:00", "2026-11-05 11:30"),
        # When the clocks go back, 09:00 is ten hours after midnight; when they go forward, nine hours end at 10:00.
        ("", "2026-10-23", "2026-10-25 09:00"),
        ("", "2026-10-24", "2026-10-26 09:00"),
        ("", "2026-03-27", "2026-03-29 10:00"),
        ("", "2026-03-28", "2026-03-30 09:00"),
        ("{due: '@hourly', delay: 20m}", "2026-10-25 01:00+02:00", "2026-10-25 02:20+01:00"),
        ("{due: '@hourly', delay: 20m}", "2026-03-29 00:00+01:00", "2026-03-29 03:20+02:00"),
        ("max_age: 2h", "2026-10-25 01:30", "2026-10-25 02:30+01:00"),
        # This day has no midnight.
        ("{timezone: America/Santiago, delay: 2h}", "2026-09-06", "2026-09-08 02:00-03:00"),
    ],
)
def test_a_metric_turns_stale_at_its_deadline(judge, config, latest, deadline):
    def at(offset):
        now = datetime.fromtimestamp(moment(deadline) + offset, BERLIN).isoformat()
        [verdict] = judge([("shop", "orders", latest)], now, config).metrics
        return verdict.stale, verdict.overdue

    assert (at(-1), at(1)) == ((False, 0), (True, 1))


@pytest.mark.parametrize(
    ("config", "latest", "state"),
    [
        ("", "2026-11-06", "fresh"),
        ("", "2062-11-04", "late"),
        ("", "9999-12-31", "late"),
        ("", "0001-01-01", "late"),
        ("due: '@monthly'", "2026-11-30", "fresh"),
        ("max_age: 1h", "2026-11-05 13:00", "fresh"),
        ("max_age: 1h", "2026-11-07 13:00", "late"),
    ],
)
def test_a_date_beyond_the_running_period_is_not_believed(judge, config, latest, state):
    assert states(judge([("shop", "orders", latest)], config=config)) == {"shop/orders": state}


def test_names_match_the_config_as_numbers_and_in_any_letter_case(judge):
    rows = [(7, "a", "2026-11-03"), (8.0, "a", "2026-11-03"), ("shop ", "Orders", "2026-11-03")]
    config = "projects: {7: {delay: 20h}, 8: {delay: 20h}, SHOP: {metrics: {orders: {delay: 20h}, refunds: }}, blgo: }"
    assert states(judge([*rows, ("Shop", "orders", "2026-01-01")], config=config)) == {
        "7/a": "fresh",
        "8/a": "fresh",
        "shop/Orders": "fresh",
        "shop/refunds": "missing",
        "blgo/(any)": "missing",
    }


def test_odd_rows_cost_no_others(judge, caplog):
    odd = [("shop", "null", None), ("shop", "text", "soon"), (None, "a", "2026-11-04"), ("shop", "blob", b"\xff")]
    verdicts = judge([*odd, ("shop", 'größe "x"', "2026-11-04"), ("shop", 'größe "x"', None)])
    assert states(verdicts) == {f"shop/{name}": "missing" for name in ("null", "text", "blob")} | {
        'shop/größe "x"': "fresh"
    }
    assert "3 rows with" in caplog.text


def test_a_result_that_says_nothing_is_unknown(judge):
    with pytest.raises(SourceError, match="no rows, and no metric is configured or remembered"):
        judge([])
    with pytest.raises(SourceError, match=r"every row .* cannot be read, as in .*04/11/2026"):
        judge([("shop", "orders", "04/11/2026")])


def test_a_metric_that_loses_its_rows_is_missing_for_14_days_across_restarts(judge):
    kept = ("shop", "kept", "2026-11-18")
    judge([("shop", "gone", "2026-11-04")])
    assert states(judge([])) == {"shop/gone": "missing"}
    gone, _ = judge([kept], "2026-11-19 11:59").metrics
    assert (gone.missing, gone.stale, gone.overdue) == (True, True, 13 * DAY + 3 * HOUR - 60)
    assert states(judge([kept], "2026-11-19 12:01")) == {"shop/kept": "fresh"}


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"\x00\xff",
        b'{"version": 3, "sightings": []}',
        b'{"version": 1, "sightings": [["a", "b", [1e99, true], 1793876400]]}',
    ],
)
def test_a_damaged_state_file_is_reported_and_replaced(judge, tmp_path, caplog, content):
    (tmp_path / "state").mkdir()
    (tmp_path / "state/freshness.json").write_bytes(content)
    assert states(judge([("shop", "orders", "2026-11-04")])) == {"shop/orders": "fresh"}
    assert "damaged or of another version" in caplog.text
    assert states(judge([])) == {"shop/orders": "missing"}


def test_a_state_folder_that_cannot_be_written_does_not_blind_the_source(judge, tmp_path, caplog):
    (tmp_path / "state").write_text("a file in its place")
    assert states(judge([("shop", "orders", "2026-11-04")])) == {"shop/orders": "fresh"}
    assert "cannot write" in caplog.text


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("due: 09:00", "due: '09:00' is not a cron expression"),
        ("due: 0 0 30 2 *", "due: .* is not a cron expression"),
        ("projects: {shop: {metrics: {orders: {delay: 9}}}}", "projects.shop.metrics.orders.delay: '9' needs a unit"),
        ("projects: {shop: {dealy: 9h}}", "projects.shop: unknown key 'dealy'; did you mean delay"),
        ("projects: {shop: {}, Shop: {}}", "projects: shop is given twice"),
        ("database_url: snowflake://reader@account/dwh", "database_url: .* pip install snowflake-sqlalchemy"),
        ("database_url: mine://reader@127.0.0.1/dwh", "mine:// is not installed; pip install the package with its"),
        ("database_url: mssql+pymssql://reader@127.0.0.1/dwh", "pip install the package of pymssql"),
        ("database_url: duckdb://reader:p@ss@127.0.0.1/dwh", "write it as %40"),
        ("database_url:", "database_url is missing"),
        ("query:", "query is missing"),
        ("{database_url: , query: , sources: {a: {database_url: 'sqlite://'}}}", "sources.a.query is missing"),
        ("sources: {a: {query: SELECT 1}}", "sources.a.database_url: is missing"),
        ("sources: {Default: {database_url: 'sqlite://'}}", "sources.default is reserved for freshness.database_url"),
    ],
)
def test_mistakes_in_the_config_are_named(config, message):
    with pytest.raises(ConfigError, match=message):
        settings_from(config)


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        ("2026-11-05 06:00", [2026110506, "2026110506", 202611050600, "20261105060000", "2026/11/5 06:00"]),
        ("2026-11-05 00:00", [20261105, "2026/11/05", "2026.11.05", b"2026-11-05\0\0"]),
        # By `date -u -d @1793861340`.
        ("2026-11-05 06:49Z", [1793861340, 1793861340.0, "1793861340.000", 1793861340000, 1793861340 * 10**9]),
        ("2026-11-05 06:49:00.25Z", [1793861340.25, 1793861340250000]),
        (
            "2026-11-05 06:49Z",
            [
                "2026-11-05 06:49:00.000 UTC",
                "2026-11-05 06:49 gmt",
                "2026-11-05 07:49:00.000 +0100",
                "2026-11-05 06:49:00 +0000 UTC",
                "2026-11-05 00:49:00.000000000 America/Chicago",
            ],
        ),
    ],
)
def test_latest_as_warehouses_spell_it(judge, expected, spellings):
    verdicts = judge([("shop", number, latest) for number, latest in enumerate(spellings)])
    assert [each.latest for each in verdicts.metrics] == [moment(expected)] * len(spellings)


@pytest.mark.parametrize(
    "latest", ["soon", "04/11/2026", "2026-11-05 06:00 CST", "2026-11-05 06:00 Mars/Base", "2026-13-01", 202611, 0, ""]
)
def test_a_latest_that_cannot_be_read_is_called_that_with_its_value(judge, latest):
    verdicts = judge([("shop", "good", "2026-11-04"), ("shop", "odd", latest)])
    [problem] = metric_problems(verdicts.metrics)
    assert problem.detail == f"its latest value, '{latest}', cannot be read as a date or time"


def test_the_file_of_the_first_release_opens_whole(judge, tmp_path):
    (tmp_path / "state").mkdir()
    shutil.copy(Path(__file__).with_name("freshness-version-1.json"), tmp_path / "state/freshness.json")
    for _restart in range(2):
        assert [(each.project, each.metric, each.missing, each.latest) for each in judge([]).metrics] == [
            ("Shop", "größe", True, moment("2026-11-05 10:30")),
            ("Shop", "null", True, None),
            ("blog", "visits", True, moment("2026-11-04")),
        ]
