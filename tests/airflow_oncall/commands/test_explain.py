import re
import time

import pytest

from exporter.errors import ConfigError
from exporter.settings import DAY
from tests.support.facts import NOW
from tests.support.timing import CHAIN, CHAIN_EDGES, FORK, FORK_EDGES, ROW, ROW_EDGES, add_dag, daily, executed, printed

PARTS = [f"warehouse.load_one_of_many_partitions_{number:03}" for number in range(198)]


@pytest.fixture(scope="module")
def airflow(recordings):
    recording = recordings.load("2.11.2")
    add_dag(recording, "chain", executed(NOW, CHAIN), CHAIN_EDGES)
    add_dag(recording, "fork", executed(NOW, FORK), FORK_EDGES)
    add_dag(recording, "row", executed(NOW, ROW), ROW_EDGES)
    slow = executed(NOW, FORK | {"build_report": (1200, 6000)}, run_id="the_slow_one")
    add_dag(recording, "no_edges", daily(FORK) | slow | executed(NOW + DAY, FORK))
    started = time.time() - 3600
    so_far = executed(started, {"get_bookings": (0,), "get_reviews": (0, 600), "build_report": ()})
    add_dag(recording, "running", daily(FORK, until=started) | so_far, FORK_EDGES)
    # Without heartbeats its task and the scheduler would count as stopped, and no finish would be expected.
    [(job,)] = recording.execute(
        "INSERT INTO job (job_type, state, latest_heartbeat)"
        " VALUES ('LocalTaskJob', 'running', now() + interval '1 hour') RETURNING id"
    )
    recording.execute("UPDATE job SET state = 'running', latest_heartbeat = now() + interval '1 hour'")
    recording.execute("UPDATE task_instance SET job_id = %s WHERE dag_id = 'running' AND state = 'running'", [job])
    spans = {"start": (0, 10), **dict.fromkeys(PARTS, (10, 100)), PARTS[150]: (10, 400), "end": (400, 410)}
    add_dag(recording, "wide", executed(NOW, spans), {"start": PARTS, "end": []} | {part: ["end"] for part in PARTS})
    add_dag(recording, "odd", executed(NOW, {"[/bold]\x1b[31m": (0, 5)}, run_id="[red]x"))
    [(sensed, tasks)] = executed(NOW, ROW).items()
    add_dag(recording, "sensor", {sensed: [tasks[0]._replace(operator="SqlSensor"), *tasks[1:]]}, ROW_EDGES)
    return recording


def explain(recording, *arguments, **options):
    return " ".join(printed(recording, "explain", *arguments, **options).split())


def test_a_chain(airflow):
    text = explain(airflow, "chain")
    assert re.findall(r"\* (\w+) [·█]+ (\S+) s (\S+) s", text) == [
        ("ingest", "59.73", "10.27"),
        ("validate", "0.63", "12.22"),
        ("transform", "1.07", "3.78"),
        ("load", "0.10", "0.40"),
    ]
    assert "The bottleneck is validate, which worked for 12.22 s after waiting 0.63 s" in text


@pytest.mark.parametrize(
    ("dag_id", "minutes", "path"), [("fork", 35, ["get_bookings", "build_report"]), ("row", 45, list(ROW))]
)
def test_side_by_side_and_in_a_row(airflow, dag_id, minutes, path):
    text = explain(airflow, dag_id)
    assert f"took {minutes} min" in text
    assert f"the critical path worked for {minutes} min" in text
    assert re.findall(r"\* (\w+) █", text) == path


def test_bars_are_to_scale(airflow):
    bookings, reviews, report = (line for line in printed(airflow, "explain", "fork").splitlines() if "████" in line)
    assert bookings.index("█") == reviews.index("█")
    assert report.index("█") == bookings.rindex("█") + 1
    assert reviews.count("█") == pytest.approx(bookings.count("█") / 2, abs=1)


def test_a_sensor_that_has_ended_waited(airflow):
    told = "get_bookings, which waited for 20 min; the critical path worked for 25 min and waited 20 min."
    assert told in explain(airflow, "sensor")


def test_a_running_run(airflow):
    text = explain(airflow, "running")
    assert "Usual is 35 min; it is over its limit of 52 min." in text
    assert re.search(r"Expected to finish between .* UTC:\sperhaps 11 min to 1 h more, but no recent run", text)
    assert "mostly in get_bookings" in text


def test_an_older_run_by_a_part_of_its_id_with_no_edges(airflow):
    text = explain(airflow, "no_edges", "SLOW")
    assert "stores no task dependencies" in text
    assert "1 h 05 min over usual, mostly in build_report, which worked for 1 h 20 min and usually takes 15 min" in text


def test_two_hundred_tasks(airflow):
    text = explain(airflow, "wide")
    assert re.findall(r"\* \S*(start|150|end) █", text) == ["start", "150", "end"]
    assert "160 more tasks not shown" in text
    assert re.findall(r"partitions_(\d+) █", explain(airflow, "wide", "--all")) == [name[-3:] for name in PARTS]


def test_ids_stay_text_and_an_ascii_terminal_gets_a_chart(airflow):
    text = explain(airflow, "odd", charset="ascii")
    assert "odd [red]x success" in text
    assert "[/bold] [31m ####" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chian"], "there is no DAG 'chian'; did you mean chain"),
        (["no_edges", "the_slwo_one"], "has no run 'the_slwo_one'; did you mean the_slow_one?"),
        (["no_edges", "2026-11"], "did you mean scheduled__2026-11-05T03:00:00+00:00 or scheduled__2026-11-03"),
    ],
)
def test_near_matches(airflow, arguments, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        explain(airflow, *arguments)


def test_a_failed_run_of_each_release(recording):
    text = explain(recording, "etl_payments")
    assert re.search(r"\* ingest [·█]+ .* \* validate ·*x+ .* transform upstream_failed load upstream_failed", text)
