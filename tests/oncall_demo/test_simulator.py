import re
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
import yaml
from cronsim import CronSim
from prometheus_client.parser import text_string_to_metric_families

from exporter.errors import ConfigError
from exporter.settings import DAY, HOUR
from oncall_demo.simulator import tables
from oncall_demo.simulator.statsd import Summaries, datagram
from oncall_demo.simulator.warehouse import Warehouse
from oncall_demo.world.build import build_world
from oncall_demo.world.scenario import Scenario
from oncall_demo.world.simulation import Simulation, Timer
from tests.support.servers import execute

MAPPING = yaml.safe_load((Path(__file__).parents[2] / "deploy/statsd-mapping.yml").read_text())
OPENED = datetime(2027, 3, 3, 14, 5, tzinfo=UTC).timestamp()
WORLD = build_world(Scenario.BAD_NIGHT, OPENED)


def samples(exposition):
    return [sample for family in text_string_to_metric_families(exposition) for sample in family.samples]


def test_every_simulated_column_is_one_of_real_airflow_3(recordings):
    url = recordings.load("3.3.2").admin_url
    real = set(execute(url, "SELECT table_name, column_name FROM information_schema.columns"))
    airflows = set(tables.METADATA.sorted_tables) - {tables.PRODUCT_METRICS, tables.SIMULATION}
    assert {(table.name, column.name) for table in airflows for column in table.columns} - real == set()


def test_a_real_airflow_database_is_refused_and_left_as_it_was(recordings):
    url = recordings.load("3.3.2").admin_url
    count = "SELECT (SELECT count(*) FROM dag_run), (SELECT count(*) FROM information_schema.tables)"
    before = execute(url, count)
    with pytest.raises(ConfigError, match="refuses a database that it did not create"):
        Warehouse(url, time.time())
    assert execute(url, count) == before


def test_a_database_with_tables_in_another_schema_only_is_refused(postgres):
    url = postgres.create_database()
    execute(url, "CREATE SCHEMA airflow; CREATE TABLE airflow.dag_run (id int)")
    with pytest.raises(ConfigError, match="this one has 'dag_run'"):
        Warehouse(url, time.time())


def test_a_sqlite_file_of_another_program_is_refused_and_left_as_it_was(tmp_path):
    path = tmp_path / "notes.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE notes (text)")
    before = path.read_bytes()
    with pytest.raises(ConfigError, match="this one has 'notes'"):
        Warehouse(f"sqlite:///{path}", time.time())
    assert path.read_bytes() == before


def test_its_own_database_is_taken_up_where_it_was_left(tmp_path):
    url = f"sqlite:///{tmp_path}/airflow.db"

    def runs_after_winding(start, *moments):
        simulation = Simulation(WORLD, start)
        with closing(Warehouse(url, start)) as warehouse:
            found = warehouse.opened, warehouse.wound_to
            for moment in moments:
                warehouse.write(WORLD, simulation.advance(moment))
        with closing(sqlite3.connect(tmp_path / "airflow.db")) as connection:
            return found, set(connection.execute("SELECT * FROM dag_run JOIN task_instance USING (dag_id, run_id)"))

    first, step_by_step = runs_after_winding(OPENED, OPENED, OPENED + 100, OPENED + HOUR)
    second, at_once = runs_after_winding(OPENED + HOUR, OPENED + HOUR)
    assert (first, second) == ((OPENED, None), (OPENED, OPENED + HOUR))
    # The first process began earlier, so it has a few older runs too.
    assert at_once <= step_by_step
    assert len(at_once) > 0.99 * len(step_by_step) > 10_000


def test_the_tables_of_an_earlier_release_are_renewed(tmp_path):
    url = f"sqlite:///{tmp_path}/airflow.db"
    Warehouse(url, OPENED).close()
    with closing(sqlite3.connect(tmp_path / "airflow.db")) as connection:
        connection.executescript("DROP TABLE asset; ALTER TABLE dag DROP COLUMN asset_expression")
        with closing(Warehouse(url, OPENED + HOUR)) as warehouse:
            assert warehouse.opened == OPENED
        assert connection.execute("SELECT asset_expression FROM dag, asset").fetchall() == []


def test_each_cron_expression_ticks_when_its_dag_runs():
    crons = [dag.clock for dag in WORLD.dags.values() if dag.clock and "*" in dag.clock.summary]
    assert len(crons) > 150
    for clock in crons:
        ticks = CronSim(clock.summary, datetime.fromtimestamp(OPENED, UTC))
        assert [next(ticks).timestamp() for _ in range(5)] == [clock.after(OPENED) + n * clock.period for n in range(5)]


def test_quantiles_turn_nan_after_ten_minutes_while_sum_and_count_stay():
    summaries = Summaries(started=50)
    summaries.add([Timer(100, "sales.eu", None, False, 600), Timer(1000, "sales.eu", None, False, 900)])

    def values(now):
        return {
            (each.name, each.labels.get("quantile")): f"{each.value:g}" for each in samples(summaries.exposition(now))
        }

    assert values(1005)["airflow_dagrun_duration", "0.5"] == "900"
    assert values(1600) == {
        ("process_start_time_seconds", None): "50",
        **{("airflow_dagrun_duration", quantile): "nan" for quantile in ("0.5", "0.9", "0.99")},
        ("airflow_dagrun_duration_sum", None): "1500",
        ("airflow_dagrun_duration_count", None): "2",
    }


def mapped(name):
    """What the first rule that matches makes of a statsd name, as statsd_exporter goes about it."""
    for rule in MAPPING["mappings"]:
        if match := re.match(rule["match"], name):
            labels = {label: match[int(group.removeprefix("$"))] for label, group in rule.get("labels", {}).items()}
            return rule["name"], frozenset(labels.items())
    return None


def test_a_datagram_is_written_as_airflow_3_writes_it():
    timer = Timer(0, "team.sales-daily.v2", "extract.pull", False, 3.0515)
    assert datagram(timer) == b"airflow.dag.team__sales-daily__v2.extract__pull.duration:3051.500000|ms"


def test_the_mapping_turns_a_day_of_datagrams_into_the_series_of_the_history():
    timers = Simulation(WORLD, OPENED - DAY).advance(OPENED).timers
    sums = {}
    for timer in timers:
        name, milliseconds = re.fullmatch(r"([\w.-]+):([\d.]+)\|ms", datagram(timer).decode()).groups()
        series = mapped(name)
        sums[series] = sums.get(series, 0) + float(milliseconds) / 1000
    summaries = Summaries(OPENED - DAY)
    summaries.add(timers)
    history = [sample for sample in samples(summaries.exposition(OPENED)) if sample.name.endswith("_sum")]
    assert {name for name, _ in sums} == {"airflow_dagrun_duration", "airflow_dagrun_failed", "airflow_task_duration"}
    assert sums == pytest.approx({(s.name.removesuffix("_sum"), frozenset(s.labels.items())): s.value for s in history})
