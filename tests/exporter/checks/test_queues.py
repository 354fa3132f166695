"""A queue pages when it has no worker, or is far behind its habit. Busy workers alone are no fault."""

import pytest

from exporter.checks.workers import WorkersVerdict
from exporter.evaluate import evaluate
from exporter.feed import Reading
from exporter.model.gaps import Fact, Gap
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.facts import NOW, active, airflow_facts, dag_facts, judge, new_judge, run, task
from tests.support.gauges import evaluation_of


def peak(waited, usual=7 * MINUTE, nights=12, running=16, heartbeat=NOW, now=NOW, **facts):
    """`running` tasks of `heavy` began just before 8 tasks of `etl` were queued, `waited` seconds ago."""
    queued = NOW - waited
    heavy, tonight = run("running", queued - 5, dag_id="heavy"), run("running", queued)
    earlier = [run(due=queued - night * DAY, seconds=usual + 300) for night in range(1, nights + 1)]
    names = [f"load_{number}" for number in range(8)]
    tasks = {each: [task(name, started=each.started + usual, ended=each.ended) for name in names] for each in earlier}
    work = [active(heavy, f"part_{number}", since=queued - 5, heartbeat=heartbeat) for number in range(running)]
    work += [active(tonight, name, "queued", queued) for name in names]
    dags = dag_facts([heavy], dag_id="heavy"), dag_facts([tonight, *earlier], tasks)
    return airflow_facts(*dags, active_tasks=tuple(work), queue_last_start={"default": queued - 5}, now=now, **facts)


def pages(verdicts):
    return [each for each in evaluation_of(verdicts).problems if each.severity == "page" and not each.cause]


def test_a_wait_behind_busy_workers_as_on_each_night_before_is_no_problem():
    assert evaluation_of(judge(peak(7 * MINUTE))).problems == ()


@pytest.mark.parametrize(
    ("waited", "usual", "nights", "stalled"),
    [
        pytest.param(29 * MINUTE, 0, 0, False, id="a first peak"),
        pytest.param(30 * MINUTE, 0, 0, True, id="a first peak that does not end"),
        pytest.param(30 * MINUTE, 7 * MINUTE, 12, True, id="far behind its habit"),
        pytest.param(3 * HOUR, 2 * HOUR, 12, False, id="a long habit"),
        pytest.param(4 * HOUR, 2 * HOUR, 12, True, id="far behind a long habit"),
        pytest.param(HOUR, 2 * HOUR, 1, True, id="one bad night is no habit"),
    ],
)
def test_busy_workers_page_only_far_behind_the_habit(waited, usual, nights, stalled):
    found = pages(judge(peak(waited, usual, nights)))
    assert [each.id for each in found] == ["queue:default"] * stalled
    assert all("workers are alive" in each.detail and "hung" in each.runbook for each in found)


@pytest.mark.parametrize("workers", [{"running": 0}, {"heartbeat": NOW - 6 * MINUTE}], ids=["none", "silent"])
def test_a_queue_with_no_worker_pages_whatever_its_habit(workers):
    [page] = pages(judge(peak(7 * MINUTE, **workers)))
    assert (page.id, page.runbook.split(".")[0]) == ("queue:default", "No worker shows a sign of life")


def test_where_heartbeats_cannot_be_read_a_running_task_is_the_sign_of_life():
    assert pages(judge(peak(7 * MINUTE, heartbeat=None, gaps={Fact.TASK_HEARTBEATS: Gap("not in the API")}))) == []


@pytest.mark.parametrize("refresh", [15, 5 * MINUTE])
def test_the_moment_between_a_workers_last_task_and_its_next_is_no_stall(refresh):
    in_service = new_judge()
    in_service.judge(peak(7 * MINUTE))
    assert pages(in_service.judge(peak(7 * MINUTE, running=0, now=NOW + refresh))) == []
    assert len(pages(in_service.judge(peak(7 * MINUTE, running=0, now=NOW + refresh + 5 * MINUTE)))) == 1


def waiting_behind_a_busy_worker(tonight, earlier, tasks):
    work = active(tonight, "other", since=tonight.due), active(tonight, "load", "queued", tonight.due)
    return judge(airflow_facts(dag_facts([tonight, *earlier], tasks), active_tasks=work))


@pytest.mark.parametrize(("slow_hour", "stalled"), [(0, False), (12, True)])
def test_an_hourly_dag_has_a_habit_for_each_time_of_day(slow_hour, stalled):
    tonight = run("running", NOW - 45 * MINUTE)
    earlier = [
        run(due=tonight.due - hours * HOUR, seconds=55 * MINUTE if hours % 24 == slow_hour else 60)
        for hours in range(1, 24 * 7)
    ]
    tasks = {each: [task("load", started=each.ended - 60, ended=each.ended)] for each in earlier[:25]}
    assert bool(pages(waiting_behind_a_busy_worker(tonight, earlier, tasks))) is stalled


def test_the_later_instances_of_a_mapped_task_usually_wait_for_the_first():
    tonight = run("running", NOW - 45 * MINUTE)
    earlier = [run(due=tonight.due - nights * DAY, seconds=2 * HOUR) for nights in range(1, 5)]
    tasks = {each: [task("load", started=each.started, ended=each.ended, instances=32)] for each in earlier}
    assert pages(waiting_behind_a_busy_worker(tonight, earlier, tasks)) == []


@pytest.mark.parametrize(
    ("facts", "workers", "roots"),
    [
        pytest.param({}, None, ["queue:cpu"], id="the broker is down"),
        pytest.param({}, 0, ["workers:workers"], id="no worker is alive"),
        pytest.param({"scheduler_heartbeat": NOW - HOUR}, None, ["scheduler:scheduler"], id="no executor"),
        pytest.param({"queue_last_start": {"default": NOW}}, None, ["queue:cpu", "queue:gpu"], id="other workers live"),
    ],
)
def test_queues_that_stall_for_one_reason_are_one_page(facts, workers, roots):
    tonight = run("running")
    work = tuple(active(tonight, queue, "queued", NOW - 10 * MINUTE, queue=queue) for queue in ("cpu", "gpu"))
    airflow = Reading("airflow", judge(airflow_facts(dag_facts([tonight]), active_tasks=work, **facts)), None)
    counted = None if workers is None else Reading("workers", WorkersVerdict(workers, 1), None)
    assert [each.id for each in evaluate(airflow, workers=counted).problems if not each.cause] == roots
