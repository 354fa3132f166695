import pytest

from exporter.checks.workers import WorkersVerdict
from exporter.feed import Reading
from exporter.model.facts import ImportErrorRecord
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.announcements import DUTY, bad, dag, good
from tests.support.facts import NOW, active, run
from tests.support.servers import free_port

GOOD, BAD = good(), bad()
RUNNING = run("running", NOW - HOUR)
BUSY = dag(GOOD, (RUNNING, []))
OVERDUE = dag(good(NOW - 2 * HOUR), schedule="0 * * * *", next_due=NOW - HOUR, dag_id="hourly")
SCHEDULED = (active(RUNNING, state="scheduled", since=NOW - HOUR),)


@pytest.mark.parametrize(
    ("dags", "facts", "says", "mentions"),
    [
        ([], {"scheduler_heartbeat": NOW - 300}, "The scheduler is silent", [DUTY]),
        ([BUSY], {"active_tasks": (active(RUNNING, state="queued", since=NOW - 400),)}, "default has stalled", [DUTY]),
        ([BUSY], {"active_tasks": SCHEDULED}, "work: scheduled but not started, since 4 Nov 02:00", []),
        ([dag((run("running", NOW - 7 * HOUR), []))], {}, "etl is running long", []),
        ([OVERDUE], {}, "hourly has not started\nIts run was due 4 Nov 02:00", []),
        ([], {"import_errors": (ImportErrorRecord("a.py", "OSError: password=abc"),)}, "OSError: password=***", []),
    ],
    ids=["scheduler", "queue", "stuck", "running long", "overdue", "import error"],
)
def test_a_condition_is_posted_once_and_edited_only_when_it_ends(channel, dags, facts, says, mentions):
    for _ in range(3):
        channel.show(*dags, after=41.7, **facts)
    (root,), held_up = channel.roots, channel.replies
    assert says in root.text
    assert [post.edits for post in channel.chat.posts()] == [0] * (1 + ("stalled" in says))

    channel.show(dag(GOOD), dag(GOOD, dag_id="hourly"))
    assert (root.edits, len(channel.replies), channel.mentions) == (1, len(held_up) + len(mentions), mentions)
    assert root.text.splitlines()[1].startswith("Was: ")


def test_a_silent_scheduler_explains_overdue_dags_and_scheduled_tasks(channel):
    channel.show(OVERDUE, BUSY, active_tasks=SCHEDULED, scheduler_heartbeat=NOW - 300)
    assert [root.text.splitlines()[0] for root in channel.roots] == ["🔴 The scheduler is silent"]


def test_a_silent_scheduler_does_not_end_what_was_open(channel):
    channel.show(OVERDUE, BUSY, active_tasks=SCHEDULED)
    channel.show(OVERDUE, BUSY, active_tasks=SCHEDULED, scheduler_heartbeat=NOW - 300)
    assert [root.edits for root in channel.roots] == [0, 0, 0]


def test_pausing_an_overdue_dag_is_not_its_start(channel):
    channel.show(OVERDUE)
    channel.show(dag(good(NOW - DAY), schedule="0 * * * *", dag_id="hourly", paused=True))
    assert "hourly was paused" in channel.roots[0].text


def test_too_few_workers_stay_so_while_their_number_is_unknown(channel):
    for active_workers in (3, 2, 1):
        channel.read("workers", WorkersVerdict(active_workers, 3))
        channel.settle()
    channel.lose("workers", "Flower answered 401")
    channel.settle()
    shortage, blindness = channel.roots
    assert shortage.text.startswith("🔴 Too few workers: 1 active, 3 needed")
    assert "cannot read the number of workers" in blindness.text
    assert channel.mentions == [DUTY, DUTY]

    del channel.readings["workers"]
    channel.settle()
    assert all("no longer in the config" in root.text for root in channel.roots)


def test_blindness_is_announced_once_the_series_are_withdrawn_and_freezes_incidents(channel):
    channel.show(dag(GOOD, BAD))
    channel.readings["airflow"] = Reading("airflow", channel.readings["airflow"].value, "refused", True, NOW, 0.1)
    channel.settle()
    assert len(channel.roots) == 1

    for seconds in (60, 70):
        channel.lose("airflow", f"no answer for {seconds} s")
        channel.settle()
    channel.restart()
    channel.readings["airflow"] = Reading("airflow")
    channel.settle()
    failure, blindness = channel.roots
    assert (failure.edits, blindness.edits, blindness.alerted) == (0, 0, {DUTY})

    channel.show(dag(GOOD, BAD))
    assert blindness.text.startswith("✅ Monitoring can read Airflow's database again")
    assert (failure.edits, len(channel.roots)) == (0, 2)


@pytest.mark.parametrize(
    ("reading", "quiet_for"),
    [
        (Reading("airflow", None, "refused", True, None, 0.1), 45),
        (Reading("airflow", None, "no answer for 53 s", True), 10 * MINUTE),
    ],
    ids=["first read failed", "first read under way"],
)
def test_a_source_that_has_never_answered_gets_time(new_channel, reading, quiet_for):
    new_channel.readings["airflow"] = reading
    new_channel.now += quiet_for
    new_channel.settle()
    assert new_channel.roots == []
    new_channel.now += quiet_for
    new_channel.settle()
    assert new_channel.mentions == [DUTY]


def test_a_broken_rota_is_reported_once_and_the_last_good_one_is_used(channel):
    good_rota = channel.rota.read_text()
    channel.rota.write_text("shifts: [{from: someday}]")
    for _ in range(2):
        channel.restart()
        for _ in range(3):
            channel.show(dag(GOOD))
    (root,) = channel.chat.posts()
    assert "The rota is broken" in root.text
    assert "someday" in root.text
    assert root.edits == 0

    channel.show(dag(GOOD, BAD))
    assert channel.mentions == [DUTY]
    channel.rota.write_text(good_rota)
    channel.restart()
    channel.show(dag(GOOD, BAD))
    assert root.text.startswith("✅")


def test_a_rota_in_a_database_that_is_away_is_no_fault_of_its_own(channel):
    channel.restart(
        rota={"variable": "rota"}, airflow={"database_url": f"postgresql://127.0.0.1:{free_port()}/airflow"}
    )
    channel.show(dag(GOOD))
    assert channel.chat.posts() == []
    channel.lose("airflow")
    for _ in range(3):
        channel.now += MINUTE
        channel.settle()
    assert [root.text.partition(":")[0] for root in channel.roots] == ["🔴 Monitoring is blind"]
