"""Two databases, of which one fails."""

import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from airflow_oncall.config import Config
from airflow_oncall.doctor.sources import check_sources
from airflow_oncall.summary import summarize
from exporter.checks.freshness import judge_freshness
from exporter.evaluate import evaluate
from exporter.evaluation import Ending, Outcome
from exporter.feed import Reading
from exporter.metrics.exposition import Exposition
from exporter.problems import kinds
from exporter.settings import DAY, MINUTE, UTC
from exporter.sources.freshness import FreshnessSettings, FreshnessSource

FRESH, OLD = "2026-11-04", "2026-11-01"


class Warehouses:
    def __init__(self, folder):
        self.folder = folder
        self.now = datetime.fromisoformat("2026-11-05 12:00Z").timestamp()
        self.fill("east", ("shop", "orders", FRESH), ("shop", "carts", OLD))
        self.fill("west", ("blog", "visits", FRESH), ("blog", "likes", OLD))
        self.start()

    def fill(self, name, *rows):
        with closing(sqlite3.connect(self.folder / name)) as database, database:
            database.executescript("DROP TABLE IF EXISTS t; CREATE TABLE t (project, metric, latest)")
            database.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)

    def lose(self, name):
        with closing(sqlite3.connect(self.folder / name)) as database:
            database.execute("DROP TABLE t")

    def start(self, names=("east", "west"), **keys):
        sources = {name: {"database_url": f"sqlite:///{self.folder}/{name}"} for name in names}
        self.settings = FreshnessSettings(query="SELECT * FROM t", sources=sources, **keys)
        self.source = FreshnessSource(self.settings, UTC, self.folder, lambda: self.now)

    def evaluation(self, later=0):
        self.now += later
        with closing(self.source):
            verdicts = judge_freshness(self.source.read(), self.settings, UTC)
        return evaluate(Reading("airflow"), freshness=Reading("freshness", verdicts, error=None))

    def states(self, later=0):
        verdicts = self.evaluation(later).freshness.value
        known = {m.metric: "missing" if m.missing else "late" if m.stale else "fresh" for m in verdicts.metrics}
        return known | {each.metric: "unknown" for each in verdicts.unknown}


@pytest.fixture
def warehouses(tmp_path):
    warehouses = Warehouses(tmp_path)
    assert warehouses.states() == {"orders": "fresh", "carts": "late", "visits": "fresh", "likes": "late"}
    return warehouses


def test_a_source_blinds_its_own_metrics_after_three_refreshes_and_across_a_restart(warehouses):
    warehouses.lose("west")
    assert warehouses.states(5 * MINUTE)["visits"] == "fresh"
    half_blind = {"orders": "fresh", "carts": "late", "visits": "unknown", "likes": "unknown"}
    assert warehouses.states(10 * MINUTE) == half_blind
    warehouses.start()
    assert warehouses.states() == half_blind
    assert warehouses.states(30 * DAY)["likes"] == "unknown"


def test_it_is_blindness_of_its_own_in_problems_gauges_and_status(warehouses):
    warehouses.lose("west")
    evaluation = warehouses.evaluation(15 * MINUTE)
    assert {(each.kind.name, each.subject) for each in evaluation.problems if each.subject != "airflow"} == {
        ("blind", "freshness:west"),
        ("stale metric", "shop / carts"),
    }
    assert summarize(evaluation).blind == ["airflow", "freshness:west"]
    text = Exposition().render(evaluation).decode()
    assert 'source_up{source="freshness:west"} 0' in text
    assert 'source_up{source="freshness:east"} 1' in text
    assert [line.partition("{")[0] for line in text.splitlines() if '"visits"' in line] == [
        "airflow_oncall_product_metric_unknown"
    ]


def test_a_deadline_that_passes_unseen_makes_nothing_late(warehouses):
    assert warehouses.states(21 * 3600 - MINUTE)["visits"] == "fresh"
    warehouses.lose("west")
    states = warehouses.states(5 * MINUTE)
    assert (states["orders"], states["visits"]) == ("late", "fresh")


def test_a_configured_metric_is_missing_only_if_the_blind_source_cannot_hold_it(warehouses):
    warehouses.lose("west")
    projects = {"shop": {"metrics": ["a"]}, "blog": {"metrics": ["b"]}, "new": {"metrics": ["c"]}}
    warehouses.start(projects=projects)
    assert [warehouses.states()[name] for name in "abc"] == ["missing", "unknown", "unknown"]
    warehouses.start(names=["east", "never-seen"], projects=projects)
    assert [warehouses.states()[name] for name in "abc"] == ["unknown"] * 3


def test_an_older_copy_elsewhere_does_not_speak_for_a_blind_source(warehouses):
    warehouses.fill("east", ("blog", "visits", OLD), ("blog", "likes", FRESH))
    warehouses.lose("west")
    assert warehouses.states(15 * MINUTE) == {
        "visits": "unknown",
        "likes": "fresh",
        "orders": "missing",
        "carts": "missing",
    }


def test_a_removed_source_takes_its_metrics_with_it(warehouses):
    warehouses.start(names=["east"])
    assert warehouses.states() == {"orders": "fresh", "carts": "late"}


def test_doctor_names_the_source_and_what_cannot_be_read(warehouses):
    warehouses.lose("west")
    warehouses.fill("east", ("shop", "orders", FRESH), ("shop", "carts", "soon"))
    warehouses.start()
    findings = [str(each) for each in check_sources(Config(), warehouses.evaluation())]
    assert [each for each in findings if "freshness:west" in each and "no such table" in each and "FAIL" in each]
    assert [each for each in findings if "cannot be read for 1 metric, such as shop / carts: 'soon'" in each]


def test_nothing_of_a_blind_source_recovers_until_it_is_seen_to(warehouses):
    def endings(evaluation):
        problems = (kinds.STALE_METRIC, "blog / likes"), (kinds.BLIND, "freshness:west")
        return [evaluation.ending_of(kind, subject) for kind, subject in problems]

    warehouses.lose("west")
    assert endings(warehouses.evaluation(15 * MINUTE)) == [None, None]
    assert endings(evaluate(Reading("airflow"), freshness=Reading("freshness"))) == [None, None]
    warehouses.fill("west", ("blog", "likes", FRESH))
    assert endings(warehouses.evaluation()) == [Ending(Outcome.RECOVERED)] * 2
    warehouses.start(names=["east"])
    assert endings(warehouses.evaluation()) == [Ending(Outcome.UNWATCHED)] * 2
