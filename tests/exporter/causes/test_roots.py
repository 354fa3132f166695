"""What counts as a root cause, and how urgent it is."""

import pytest

from exporter.model.edges import Sensor
from exporter.model.facts import GoneDag, ImportErrorRecord, Pool
from tests.support.dependencies import (
    BROKEN,
    EXPLAINED,
    GAVE_UP,
    SENSOR,
    TIMED_OUT,
    WAITS,
    WELL,
    at,
    causes_at,
    dag,
    loaded,
    mart,
    problems_at,
    ran,
    sensed,
    source,
    timed_out,
)
from tests.support.facts import active, structure, task


class TestRoots:
    def test_a_slow_dag_is_as_urgent_as_what_it_breaks(self):
        slow = source(loaded(at(1), state="running"))
        assert problems_at(at(3), slow, mart(WAITS))["running_long:ingest"].severity == "notice"
        root = problems_at(at(3), slow, mart(TIMED_OUT))["running_long:ingest"]
        assert (root.severity, root.holds_up) == ("page", ("mart",))

    def test_a_sensor_that_gives_up_on_a_dag_that_is_not_yet_slow_is_paged(self):
        impatient = mart(sensed(at(1), at(1, 10), "failed"), hour=1)
        assert causes_at(at(1, 27), source(loaded(at(1), state="running")), impatient) == {"failing:mart": None}
        assert causes_at(at(2), WELL, impatient) == {"failing:mart": None}

    def test_a_dag_whose_own_work_is_slow_stays_a_root(self):
        def with_audit(pair, ended):
            due = pair[0].due
            return ran(due, *pair[1], task("audit", "success" if ended else "running", due, ended and due + 60))

        runs = [with_audit(sensed(at(2, day=-day)), True) for day in range(1, 8)] + [with_audit(WAITS, None)]
        edges = structure({"wait": ["build"], "audit": []}, sensors=mart().structure.sensors)
        causes = causes_at(at(4), BROKEN, dag("mart", "0 2 * * *", runs, edges))
        assert causes == {"failing:ingest": None, "running_long:mart": None, "held_up:mart": "failing:ingest"}

    @pytest.mark.parametrize(
        ("fields", "root"),
        [
            ({}, "overdue:ingest"),
            ({"paused": True}, "paused:ingest"),
            ({"import_error": True, "broken_file": "ingest.py"}, "import_error:ingest.py"),
        ],
    )
    def test_a_run_that_was_never_made(self, fields, root):
        faults = (ImportErrorRecord("ingest.py", "SyntaxError"),) if "broken_file" in fields else ()
        causes = causes_at(at(2, 1), source(**fields), mart(WAITS), import_errors=faults)
        assert causes == {root: None, "held_up:mart": root} | ({"not_imported:ingest": root} if faults else {})

    def test_a_paused_dag_for_which_nothing_waits_yet(self):
        assert causes_at(at(1, 30), source(paused=True), mart()) == {}

    def test_a_dag_that_was_deleted(self):
        gone = GoneDag(WELL.dag, at(0), "ingest.py")
        causes = causes_at(at(2, 1), mart(WAITS), source(loaded(at(1)), dag_id="other"), gone_dags=(gone,))
        assert causes == {"deleted:ingest": None, "held_up:mart": "deleted:ingest"}

    def test_a_dag_that_was_deleted_after_the_sensor_had_failed(self):
        gone = GoneDag(WELL.dag, at(2, 50), "ingest.py")
        causes = causes_at(at(3), mart(GAVE_UP), source(loaded(at(1)), dag_id="other"), gone_dags=(gone,))
        assert causes == {"deleted:ingest": None, "failing:mart": None}

    def test_a_file_that_breaks_in_the_middle_of_a_run(self):
        halted = ran(at(1), task("extract", "success", at(1), at(1, 20)), task("load", "none"))
        dags = source(halted, import_error=True, broken_file="ingest.py"), mart(TIMED_OUT)
        problems = problems_at(at(3), *dags, import_errors=(ImportErrorRecord("ingest.py", "SyntaxError"),))
        roots = [(each.id, each.severity) for each in problems.values() if not each.cause]
        assert roots == [("import_error:ingest.py", "page")]

    def test_the_triggerer(self):
        deferred = ran(at(1), task("extract", "deferred", at(1)), task("load", "none"))
        tasks = (
            active(deferred[0], "extract", state="deferred", since=at(1), dag_id="ingest"),
            active(WAITS[0], "wait", state="deferred", since=at(2), dag_id="mart", operator=SENSOR),
        )
        dags = source(deferred), mart(sensed(at(2), state="deferred")), mart(TIMED_OUT, dag_id="board")
        problems = problems_at(at(3), *dags, active_tasks=tasks, triggerer_heartbeat=at(1))
        roots = {name: each.holds_up for name, each in problems.items() if not each.cause}
        assert roots == {"triggerer:triggerer": ("board", "ingest", "mart")}

    def test_a_sensor_with_no_heartbeat_has_a_fault_of_its_own(self):
        pokes = sensed(at(2), state="running")
        lost = active(pokes[0], "wait", since=at(2), dag_id="mart", operator=SENSOR, heartbeat=at(2))
        assert causes_at(at(2, 10), BROKEN, mart(pokes), active_tasks=(lost,))["stuck:mart"] is None

    def test_a_pool_that_is_full_of_sensors_that_wait_for_it(self):
        starved = ran(at(2), task("work", "scheduled"))
        tasks = (
            active(WAITS[0], "wait", since=at(2), dag_id="mart", operator=SENSOR),
            active(starved[0], state="scheduled", since=at(2)),
        )
        pokes = WAITS[0], [WAITS[1][0]._replace(state="running"), WAITS[1][1]]
        dags = BROKEN, mart(pokes), dag("etl", "None", [starved])
        problems = problems_at(at(2, 50), *dags, active_tasks=tasks, pools=(Pool("default_pool", 1),))
        assert [name for name, each in problems.items() if not each.cause] == ["failing:ingest"]
        assert problems["failing:ingest"].holds_up == ("etl", "mart")

    def test_a_run_that_cannot_start_behind_one_that_is_held_up(self):
        ingest = source(loaded(at(1, day=-1), state="failed"), loaded(at(1), state="failed"))
        full = mart(sensed(at(2, day=-1), state="deferred"), max_active_runs=1)
        board = mart(timed_out(at(3)), dag_id="board", hour=3, after=("mart", ()), days=0)
        assert problems_at(at(4), ingest, full, board)["failing:ingest"].holds_up == ("board", "mart")

    def test_a_sensor_that_is_read_before_the_failure_that_it_saw_gets_one_more_refresh(self):
        gave_up = mart(sensed(at(1), at(1, 10), "failed"), hour=1)
        assert problems_at(at(1, 11), source(loaded(at(1), state="running")), gave_up)["failing:mart"].grace
        assert not problems_at(at(3), WELL, mart(GAVE_UP))["failing:mart"].grace

    def test_the_scheduler(self):
        causes = causes_at(at(3), source(), mart(WAITS), scheduler_heartbeat=at(0))
        assert {cause for cause in causes.values() if cause} == {"scheduler:scheduler"}
        assert causes["running_long:mart"]

    def test_a_run_that_times_out_while_it_waits(self):
        skipped = [task("wait", "skipped", None, at(2, 30), operator=SENSOR), task("build", "skipped", None, at(2, 30))]
        assert causes_at(at(3), BROKEN, mart(ran(at(2), *skipped))) == EXPLAINED
        assert causes_at(at(3), WELL, mart(ran(at(2), *skipped))) == {"failing:mart": None}

    def test_two_faults_both_name_it_and_fixing_one_leaves_it_a_symptom(self):
        failed = [task(name, "failed", at(2), at(2, 1), operator=SENSOR) for name in ("wait", "wait_2")]
        edges = structure({"wait": [], "wait_2": []}, sensors=(Sensor("wait", "ingest"), Sensor("wait_2", "rates")))
        waiter = dag("mart", "0 2 * * *", [ran(at(2), *failed)], edges)
        rates = source(loaded(at(1), state="failed"), dag_id="rates")
        for ingest, root in (BROKEN, "failing:ingest"), (source(loaded(at(1), 100, clears=1)), "to_clear:ingest"):
            problems = problems_at(at(3), ingest, rates, waiter)
            assert {name: each.holds_up for name, each in problems.items() if not each.cause} == {
                root: ("mart",),
                "failing:rates": ("mart",),
            }
        assert problems["failing:mart"].cause == "failing:rates"
