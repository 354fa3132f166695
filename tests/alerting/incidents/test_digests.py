import re

from exporter.checks.workers import WorkersVerdict
from exporter.model.facts import ImportErrorRecord
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.announcements import DUTY, TRACEBACK, bad, callback, dag, good
from tests.support.facts import NOW, active, run

GOOD, BAD = good(), bad()


def many(numbers, *runs, **fields):
    return [dag(GOOD, *runs, dag_id=f"dag{number:03}", **fields) for number in numbers]


def test_100_failures_are_one_message_that_is_kept_up_to_date(channel):
    channel.service.receive_callback(callback(BAD, dag_id="dag000"))
    channel.show(*many(range(100), BAD))
    (digest,) = channel.chat.posts()
    assert digest.alerted == {DUTY}
    assert "dag000 failed at validate: ValueError: row 17 has no currency" in digest.text
    assert all(f"dag{number:03}" in digest.text for number in range(100))

    again = bad(NOW)
    channel.show(*many(range(60), BAD, good(NOW)), *many(range(60, 110), BAD, again))
    assert "110 since 4 Nov 03:00 UTC (50 still open)" in digest.text
    assert "✅ Resolved (60)" in digest.text
    assert len(channel.chat.posts()) == 1

    channel.show(*many(range(109), BAD, again, good(NOW + 30)), *many([109], BAD, again, paused=True), after=MINUTE)
    assert digest.text.startswith("⚪")
    assert "Paused (1): dag109" in channel.replies[0].text
    assert channel.mentions == [DUTY]


def test_five_in_five_minutes_have_their_own_threads_and_the_rest_share_one(channel):
    for failing in range(1, 10):
        channel.show(*many(range(failing), BAD))
    assert len(channel.roots) == 6
    assert "Many problems at once: 4 more" in channel.roots[-1].text

    channel.show(*many(range(10), BAD), after=6 * MINUTE)
    assert channel.roots[-1].text.startswith("🔴 dag009 failed")


def test_what_may_explain_a_storm_stands_apart(channel):
    channel.show(*many(range(10), BAD), scheduler_heartbeat=NOW - 300)
    assert ["scheduler" in root.text for root in channel.roots] == [True, False]


def test_a_failure_that_joins_a_quiet_storm_is_mentioned_in_its_thread(channel):
    faults = tuple(
        ImportErrorRecord(f"{number}.py", f"ImportError: no module_{'abcdef'[number]}") for number in range(6)
    )
    channel.show(dag(GOOD), import_errors=faults)
    assert channel.mentions == []
    channel.show(dag(GOOD, BAD), import_errors=faults)
    (reply,) = channel.replies
    assert "etl failed at validate" in reply.text
    assert (len(channel.roots), reply.alerted) == (1, {DUTY})


def test_a_dag_of_a_storm_that_fails_again_much_later_gets_its_own_thread(channel):
    channel.show(*many(range(10), BAD))
    channel.show(*many(range(9), BAD), *many([9], BAD, bad(NOW + 5 * HOUR)), after=5 * HOUR + MINUTE)
    digest, own = channel.roots
    assert "dag009 failed at validate" in own.text
    assert digest.text.count("dag009") == 1
    assert "Broken for 2 runs" in own.text


def test_a_first_start_posts_nothing_if_all_is_well_now(new_channel):
    for _ in range(2):
        new_channel.show(dag(BAD, good(NOW - 20)))
    assert new_channel.chat.posts() == []


def test_a_first_start_posts_one_summary_which_later_sources_join(new_channel):
    new_channel.settle()
    dags = many(range(2), bad(NOW - 60 * HOUR), BAD)
    new_channel.show(*dags)
    new_channel.read("workers", WorkersVerdict(1, 3))
    new_channel.restart()
    new_channel.show(*dags)

    (summary,) = new_channel.chat.posts()
    assert "found 3 incidents" in summary.text
    assert "Too few workers" in summary.text
    assert summary.alerted == {DUTY}


def test_the_first_failure_after_a_summary_gets_a_thread(new_channel):
    new_channel.show(dag(BAD))
    new_channel.show(dag(BAD, bad(NOW - 10)))
    assert new_channel.replies[-1].root == new_channel.roots[1].id
    assert new_channel.mentions == [DUTY], "it is the fault that the summary paged a moment ago"


def test_a_small_storm_has_each_dag_s_first_traceback_in_its_thread_without_a_mention(channel):
    again = bad(NOW)
    channel.service.receive_callback(callback(BAD, dag_id="dag003"))
    channel.show(*many(range(10), BAD))
    channel.restart()
    for payload in (callback(BAD, dag_id="dag009"), callback(again, dag_id="dag003")):
        channel.service.receive_callback(payload)
    channel.show(*many(range(10), BAD, again))

    (digest,) = channel.roots
    assert [(reply.root, reply.text.splitlines()[:2], reply.in_style("pre")) for reply in channel.replies] == [
        (digest.id, [f"{name} failed at validate", "Blocked: load, transform"], TRACEBACK)
        for name in ("dag003", "dag009")
    ]
    assert channel.mentions == [DUTY]


def test_a_first_summary_has_tracebacks_too(new_channel):
    new_channel.service.receive_callback(callback(BAD))
    new_channel.show(dag(BAD))
    assert ([reply.in_style("pre") for reply in new_channel.replies], new_channel.mentions) == ([TRACEBACK], [DUTY])


def test_an_exception_stays_listed_while_an_older_failure_has_none(channel):
    again = bad(NOW)
    channel.show(*many(range(11), BAD))
    channel.service.receive_callback(callback(again, dag_id="dag000"))
    for _ in range(2):
        channel.show(*many(range(11), BAD, again))
    (digest,) = channel.chat.posts()
    assert "dag000 failed at validate, 2 runs in a row: ValueError" in digest.text


def test_a_failure_that_joins_a_storm_after_a_handover_mentions_the_next_person_once(channel):
    channel.show(*many(range(10), BAD))
    channel.rota.write_text("fallback: U0456")
    channel.restart()
    for failing in (11, 12):
        channel.show(*many(range(failing), BAD))
    (reply,) = channel.replies
    assert (reply.text.splitlines()[1:], channel.mentions) == (["• dag010 failed at validate"], [DUTY, "U0456"])


def test_a_list_accounts_for_every_name_that_it_counts(channel):
    channel.show(*(dag(BAD, dag_id=f"warehouse_attribution_{number:03}") for number in range(100)))
    counted, names, more = re.search(r"Also failing \((\d+)\): (.*) and (\d+) more$", channel.roots[0].text).groups()
    assert int(counted) == len(names.split(", ")) + int(more) == 100 - 8
    paged = " ".join(post.text for post in channel.chat.posts() if post.alerted)
    assert len(set(re.findall(r"warehouse_attribution_\d+", paged))) == 100


def test_stuck_tasks_that_are_gone_are_not_shown_as_good_news(new_channel):
    runs = [run("running", dag_id="slow"), run("running", NOW - 2 * HOUR, dag_id="slow")]
    stuck = tuple(active(each, state="scheduled", since=NOW - HOUR) for each in runs)
    new_channel.show(dag(*((each, []) for each in runs), dag_id="slow"), active_tasks=stuck)
    new_channel.show(dag(dag_id="slow"))
    assert "Ended, which may not mean success (2): slow (2)" in new_channel.roots[0].text
    assert not any("✅" in post.text for post in new_channel.chat.posts())


def test_a_dag_that_fails_20_s_after_100_others_is_named_and_notifies_within_five_minutes(channel):
    storm = [dag(GOOD, BAD, dag_id=f"warehouse_attribution_{number:03}") for number in range(100)]
    channel.show(*storm)
    notifying = " ".join(post.text for post in channel.chat.posts() if post.alerted)
    assert all(each.dag.dag_id in notifying for each in storm)

    before, began = len(channel.mentions), channel.now + 20
    for later in range(1, 4):
        channel.show(*storm, *(dag(GOOD, BAD, dag_id=f"unrelated{number}") for number in range(later)), after=20)
    while len(channel.mentions) == before and channel.now - began < 5 * MINUTE - 15:
        channel.now += 15
        channel.settle()
    assert channel.mentions[before:] == [DUTY]
    assert all(f"unrelated{number}" in channel.replies[-1].text for number in range(3))


def test_dags_of_a_storm_that_fail_again_after_a_handover_and_recover_are_each_shown_once_as_they_are(channel):
    again = bad(NOW + 100)
    channel.show(*many(range(10), BAD))
    channel.rota.write_text("fallback: U0456")
    channel.restart()
    channel.show(*many(range(10), BAD, again), after=2 * MINUTE)
    assert channel.mentions == [DUTY, "U0456"]
    channel.show(*many(range(7), BAD, again, good(NOW + 200)), *many(range(7, 10), BAD, again), after=2 * MINUTE)

    (digest,) = channel.roots
    failing, _, recovered = digest.text.partition("✅ Resolved (7)")
    assert re.findall(r"dag\d+", failing) == ["dag007", "dag008", "dag009"]
    assert re.findall(r"dag\d+", recovered) == [f"dag00{number}" for number in range(7)]


def test_a_storm_that_fails_again_night_after_night_keeps_one_thread_and_one_mention_a_night(channel):
    runs = []
    for night in range(3):
        channel.now = NOW + night * DAY
        runs.append(bad(channel.now - 60))
        channel.show(*many(range(12), *runs))
        naming = [post.text for post in channel.chat.posts() if post.alerted][night]
        assert len(set(re.findall(r"dag\d+", naming))) == 12
    assert (len(channel.roots), channel.mentions) == (1, [DUTY] * 3)
    channel.show(*many(range(12), *runs, good(channel.now)), after=MINUTE)
    assert (channel.roots[0].text[0], "✅ Resolved (12)" in channel.replies[-1].text) == ("✅", True)
