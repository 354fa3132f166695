import json
from datetime import UTC, datetime

import pytest

from exporter.model.facts import Release, RunKind
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.announcements import DUTY, TRACEBACK, bad, callback, cleared, dag, fixed, good
from tests.support.facts import NOW, run, task

GOOD, BAD = good(), bad()


def test_a_failure_is_a_root_and_a_reply_with_the_mention_and_the_traceback(channel):
    channel.service.receive_callback(callback(BAD))
    channel.show(dag(GOOD, BAD, owners=("data-eng",)))

    (root,), (reply,) = channel.roots, channel.replies
    assert root.text.splitlines() == [
        "🔴 etl failed at validate",
        "Blocked: load, transform",
        "A one-off so far.",
        "Failed 4 Nov 02:59 UTC · owner data-eng",
        "Run scheduled__2026-11-04T02:59:00+00:00",
    ]
    assert (root.alerted, reply.alerted, reply.root) == (set(), {DUTY}, root.id)
    assert reply.in_style("pre") == TRACEBACK
    assert channel.prompts == 1


@pytest.mark.parametrize(
    ("failed", "says"),
    [
        (bad(state="running"), "etl failed at validate"),
        (bad(started=None, ended=None, try_number=0), "etl failed at validate"),
        (bad(instances=3, map_index=1), "etl failed at validate (1 of 3)"),
        ((run("failed", NOW - 60, 30), [task("slow", "skipped")]), "etl failed, with no failed task"),
        (
            (
                run("success", NOW - 60, 30),
                [task("load", "failed", NOW - 60, NOW - 50), task("tidy", ended=NOW - 40)],
            ),
            "etl is green, but load failed",
        ),
    ],
    ids=["unfinished run", "failed while queued", "mapped", "run timeout", "green run"],
)
def test_each_kind_of_failure_is_announced_once_without_a_callback(channel, failed, says):
    for _ in range(3):
        channel.show(dag(GOOD, failed))

    (root,), (reply,) = channel.roots, channel.replies
    assert says in root.text
    assert "There is no traceback" in reply.text
    assert channel.mentions == [DUTY]


def test_the_end_of_the_run_only_updates_the_root(channel):
    going = BAD[0]._replace(state="running", ended=None), BAD[1][:2]
    channel.show(dag(GOOD, going))
    assert "No other task is blocked so far" in channel.roots[0].text
    channel.show(dag(GOOD, BAD))
    assert "Blocked: load, transform" in channel.roots[0].text
    assert len(channel.chat.posts()) == 2


def test_two_callbacks_the_row_and_a_restart_are_one_event_and_failing_after_a_clear_is_another(channel):
    for _ in range(2):
        channel.service.receive_callback(callback(BAD))
        channel.show(dag(GOOD), after=5)
    channel.show(dag(GOOD, BAD))
    channel.restart()
    channel.show(dag(GOOD, BAD))
    assert (len(channel.chat.posts()), channel.mentions) == (2, [DUTY])

    channel.show(dag(GOOD, (BAD[0], bad(try_number=2)[1])))
    assert (len(channel.roots), channel.mentions) == (1, [DUTY, DUTY])
    assert "cleared, and failed again" in channel.replies[-1].text
    assert "row 17" not in channel.replies[-1].text


def test_a_cleared_task_that_fails_again_without_a_new_try_is_news_too(channel):
    for state in (BAD, cleared(BAD), BAD):
        channel.show(dag(GOOD, state))
    assert channel.mentions == [DUTY, DUTY]
    assert channel.roots[0].text.startswith("🔴")


def test_a_callback_for_a_try_that_is_retried_mentions_nobody(channel):
    channel.service.receive_callback(callback(BAD))
    channel.show(dag(GOOD, (cleared(BAD)[0], [task("validate", "up_for_retry", NOW - 60)])))
    channel.show(dag(GOOD, fixed(BAD)))
    assert channel.chat.posts() == []


@pytest.mark.parametrize("traceback", ["task_failure", None])
def test_the_database_names_the_task_and_not_the_callback(channel, traceback):
    channel.service.receive_callback(callback(BAD, task_id="ingest", traceback=traceback))
    channel.show(dag(GOOD, BAD))
    assert [post.in_style("code") for post in channel.chat.posts()] == ["validate", "validate"]


@pytest.mark.parametrize("slash", ["", "/"])
@pytest.mark.parametrize(
    ("release", "run_page", "log_page"),
    [
        (Release.V3, "dags/etl/runs/{run}", "dags/etl/runs/{run}/tasks/validate/mapped/3?try_number=1"),
        (
            Release.V2_7,
            "dags/etl/grid?dag_run_id={run}",
            "dags/etl/grid?dag_run_id={run}&task_id=validate&tab=logs&map_index=3",
        ),
        (
            Release.V1_10,
            "admin/airflow/graph?dag_id=etl&execution_date={date}",
            "admin/airflow/log?dag_id=etl&task_id=validate&execution_date={date}",
        ),
    ],
)
def test_links(channel, slash, release, run_page, log_page):
    dated = datetime(2026, 1, 5, 3, tzinfo=UTC).timestamp()
    failed = bad(run_fields={"run_id": "manual__2026-01-05T03:00:00+00:00", "logical_date": dated}, map_index=3)
    channel.show(dag(GOOD, failed), release=release, ui_url="https://example.org/airflow" + slash)

    date = "2026-01-05T03%3A00%3A00%2B00%3A00"
    pages = [page.format(run=f"manual__{date}", date=date) for page in (run_page, log_page)]
    assert [post.links for post in channel.chat.posts()] == [[f"https://example.org/airflow/{each}"] for each in pages]


def test_a_huge_hostile_traceback_is_delivered_once_after_a_429(channel):
    frames = '  File "etl.py", line 1, in <module>\n    run("```", "@channel", "<!here>")\n' * 400
    rows = "row\n" * 5000
    text = f"Traceback (most recent call last):\n{frames}OSError: no postgresql://u:secret@h/d\n{rows}"
    assert len(text) > 49_000
    channel.service.receive_callback(callback(BAD, traceback=text))
    channel.chat.answer_once(channel.chat.too_many_requests(1))
    channel.show(dag(GOOD, BAD))
    assert channel.chat.posts() == []
    channel.show(dag(GOOD, BAD))

    (reply,) = channel.replies
    assert reply.in_style("code").endswith("OSError: no postgresql://u:***@h/d")
    assert 'in <module>\n    run("```", "@channel", "<!here>")' in reply.in_style("pre")
    assert "secret" not in reply.text
    assert b"u:secret" not in (channel.folder / "state/state.sqlite").read_bytes()
    assert (len(channel.roots), channel.mentions) == (1, [DUTY])


def test_markup_in_ids_stays_text(channel):
    name = '<mention who="U999">x</mention><b>'
    channel.show(dag(bad(run_fields={"run_id": name}, task_id=name), dag_id=name, owners=(name,)))
    assert channel.roots[0].text.count(name) == 4
    assert channel.mentions == [DUTY]


def test_a_traceback_survives_a_restart_and_a_late_one_joins_the_thread(channel):
    other = bad()
    channel.service.receive_callback(callback(BAD))
    channel.restart()
    channel.show(dag(GOOD, BAD), dag(other, dag_id="late"))
    assert ["row 17" in reply.text for reply in channel.replies] == [True, False]

    for _ in range(2):
        channel.service.receive_callback(callback(other, dag_id="late"))
        channel.settle()
    (late,) = channel.replies[2:]
    assert (late.root, late.in_style("pre"), late.alerted) == (channel.roots[1].id, TRACEBACK, set())


def test_a_dag_that_fails_again_joins_its_thread_and_recovery_closes_it(channel):
    second, success = bad(NOW + DAY - 60), good(NOW + DAY)
    channel.show(dag(GOOD, BAD))
    channel.show(dag(GOOD, BAD, second), after=DAY)
    (root,) = channel.roots
    assert f"Broken for 2 runs, since {BAD[0].run_id}" in root.text
    assert channel.mentions == [DUTY, DUTY]

    channel.show(dag(GOOD, BAD, second, success), after=MINUTE)
    assert root.text.startswith("✅ etl has recovered")
    assert channel.replies[-1].text.splitlines()[:2] == [
        f"✅ etl has recovered: run {success[0].run_id} succeeded.",
        f"2 earlier runs are still failed: {second[0].run_id}, {BAD[0].run_id}.",
    ]

    channel.show(dag(GOOD, BAD, second, success, bad(NOW + DAY + 60)), after=MINUTE)
    assert len(channel.roots) == 2


def test_a_dag_that_fails_every_minute_mentions_once_and_replies_hourly(channel):
    runs = []
    for _ in range(70):
        runs.append(bad(channel.now))
        channel.show(dag(GOOD, *runs), after=MINUTE)

    assert "Broken for 70 runs" in channel.roots[0].text
    assert (len(channel.roots), len(channel.replies), channel.mentions) == (1, 5, [DUTY])
    # Each refresh takes a minute and the 5 s wait for a traceback, so the 56th is the first after an hour.
    assert "55 other failures since the last reply" in channel.replies[-1].text


def test_a_dag_that_fails_every_other_minute_keeps_its_third_thread_until_it_is_calm(channel):
    runs = []
    for outcome in [bad, good] * 10:
        runs.append(outcome(channel.now))
        channel.show(dag(*runs), after=MINUTE)
    assert [root.text[0] for root in channel.roots] == ["✅", "✅", "🔴"]
    assert len(channel.mentions) == 3

    channel.show(dag(*runs), after=30 * MINUTE)
    assert channel.roots[-1].text.startswith("✅")


@pytest.mark.parametrize("down_for", [0, 5 * HOUR])
def test_a_failure_that_a_success_has_already_followed_is_announced(channel, down_for):
    channel.restart()
    channel.show(dag(GOOD, BAD, good(NOW - 25)), after=15 + down_for)

    assert channel.roots[0].text.startswith("✅ etl has recovered")
    page, closing = channel.replies
    assert page.alerted == {DUTY}
    assert "A newer run has already succeeded" in page.text
    assert closing.text.startswith("✅")


@pytest.mark.parametrize(
    ("dags", "after", "says"),
    [
        ([dag(GOOD, BAD, paused=True)], 15, "was paused, not fixed"),
        ([], 15, "is gone from Airflow"),
        ([dag(GOOD, BAD)], 8 * DAY, "has not succeeded since"),
        ([dag(GOOD)], 15, "has not succeeded since"),
        ([dag(GOOD, cleared(BAD))], 15, "was cleared"),
    ],
    ids=["paused", "deleted", "aged out", "run deleted", "cleared"],
)
def test_what_hides_a_failure_is_not_recovery(channel, dags, after, says):
    channel.show(dag(GOOD, BAD))
    channel.show(*dags, after=after)
    channel.show(*dags)
    assert says in channel.roots[0].text
    assert [says in reply.text for reply in channel.replies] == [False, True]
    assert not any("✅" in post.text for post in channel.chat.posts())

    channel.show(dag(GOOD, fixed(BAD)))
    assert channel.roots[0].text.startswith("✅")
    assert channel.mentions == [DUTY]


def test_a_failure_stays_open_while_its_dag_cannot_be_imported(channel):
    for import_error in (False, True):
        channel.show(dag(GOOD, BAD, import_error=import_error))
    assert channel.roots[0].text.startswith("🔴 etl failed at validate")


@pytest.mark.parametrize("hidden", [[dag(GOOD, BAD, paused=True)], []], ids=["paused", "file gone"])
def test_a_failure_that_comes_back_into_sight_is_not_new(channel, hidden):
    for dags in ([dag(GOOD, BAD)], hidden, [dag(GOOD, BAD)]):
        channel.show(*dags)
    assert channel.replies[-1].text == "🔴 etl is still failing."
    assert channel.mentions == [DUTY]


def test_clearing_a_success_does_not_announce_the_old_failure_before_it(channel):
    old, newer = bad(NOW - 3 * DAY), good(NOW - 2 * DAY)
    channel.show(dag(old, newer))
    channel.show(dag(old, (newer[0]._replace(state="queued", queued=NOW, started=None, ended=None), [])))
    assert channel.chat.posts() == []


def test_a_failed_backfill_is_not_recovered_by_an_earlier_success(channel):
    backfill = bad(run_fields={"kind": RunKind.BACKFILL})
    backfill = backfill[0]._replace(due=NOW - 9 * DAY), backfill[1]
    channel.show(dag(GOOD, backfill))
    channel.show(dag(GOOD, backfill))
    assert channel.roots[0].text.startswith("🔴 etl failed at validate")


def test_with_nobody_on_duty_it_is_posted_and_says_so(channel):
    channel.restart(rota=False)
    channel.show(dag(GOOD, BAD))
    assert channel.replies[0].text.startswith("Nobody is on duty: etl failed")


def test_the_next_person_on_duty_is_mentioned_when_it_fails_again(channel):
    shifts = [{"from": "2026-11-01", "who": DUTY}, {"from": "2026-11-04 03:10", "who": "U0456"}]
    channel.rota.write_text(json.dumps({"shifts": shifts}))
    channel.restart()
    channel.show(dag(GOOD, BAD))
    channel.show(dag(GOOD, BAD, bad(NOW + 600)), after=12 * MINUTE)
    assert channel.mentions == [DUTY, "U0456"]
