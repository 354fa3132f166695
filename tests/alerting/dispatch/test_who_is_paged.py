"""Faults that once woke nobody, woke somebody twice, or were called recovered. It is Wednesday, 03:00 UTC."""

import pytest

from alerting.receivers.chat import ChatReceiver
from alerting.store.backend import StateError
from exporter.evaluate import evaluate
from exporter.feed import Reading
from exporter.metrics.exposition import Exposition
from exporter.model.edges import Sensor
from exporter.model.facts import RunKind
from exporter.settings import DAY, HOUR, MINUTE
from tests.support.announcements import DUTY, TRACEBACK, bad, callback, dag, fixed, good
from tests.support.cascades import waiting_in_vain
from tests.support.dependencies import at, loaded, mart, sensed, source
from tests.support.facts import NOW, run, structure, task
from tests.support.teams import ack, mentioned_in, rota_file, silence

GOOD, BAD = good(), bad()
THEIRS = "U0456"
OFFICE_HOURS = {"match": {"dag": "etl"}, "mention": "09:00-18:00"}


def pages(channel, channel_id=None):
    return [post.text for post in channel.chat.posts(channel_id) if post.alerted]


def answers(channel):
    """The rule's answer for each subject, as `status --json` gives it."""
    evaluation = evaluate(**channel.readings)
    found = channel.service.overview.of(evaluation, channel.now)
    return {
        problem.subject: found[problem.id].as_json(lambda time: f"+{time - NOW:.0f}") for problem in evaluation.problems
    }


def states(channel):
    return {subject: answer["state"] for subject, answer in answers(channel).items()}


def alerting_subjects(channel):
    """Those for which the alert rules would fire: in the `problem` gauge, and not silenced."""
    evaluation = evaluate(**channel.readings)
    lines = Exposition(10_000).render(evaluation, *channel.service.gauges(evaluation)).decode().splitlines()

    def subjects(gauge):
        return {
            each.split('subject="')[1].split('"')[0] for each in lines if each.startswith(f"airflow_oncall_{gauge}{{")
        }

    return subjects("problem") - subjects("problem_silenced")


def failing_in(task_id, due, *passed):
    tasks = [*(task(each, "success", due, due + 10) for each in passed), task(task_id, "failed", due, due + 30)]
    return run("failed", due, 30), tasks


def fail_with(channel, error, runs):
    runs.append(bad(channel.now + MINUTE - 40))
    channel.service.receive_callback(callback(runs[-1], traceback=TRACEBACK.rpartition("\n")[0] + "\n" + error))
    channel.show(dag(GOOD, *runs), after=MINUTE)


def waiting_for(upstream, dag_id, *runs):
    return dag(*runs, dag_id=dag_id, structure=structure({"wait": ["build"]}, sensors=(Sensor("wait", upstream),)))


class TestCauses:
    def test_a_backfill_that_fails_in_its_own_task_pages_though_the_dag_is_held_up(self, channel):
        up, gave_up = source(loaded(at(1), state="failed")), sensed(at(2), at(2, 50), "failed")
        channel.show(up, mart(gave_up))
        tasks = [task("wait", "success", NOW, NOW + 1), task("build", "failed", NOW + 1, NOW + 20)]
        backfill = run("failed", at(2, 30, day=-5), kind=RunKind.BACKFILL, started=NOW, ended=NOW + 20), tasks
        channel.show(up, mart(gave_up, backfill))
        assert ["mart failed at build" in text for text in pages(channel)] == [False, True]

    def test_a_cause_outside_its_hours_covers_nothing(self, channel):
        rota_file(channel, "rota", fallback=DUTY, backup=THEIRS)
        channel.restart(routes=[OFFICE_HOURS])
        dags = dag(GOOD, BAD), waiting_in_vain(BAD, "payments")
        channel.show(*dags)
        (page,) = pages(channel)
        assert "payments failed at wait" in page
        assert "Cause: etl failed at validate" in page
        assert states(channel) == {"etl": "outside_hours", "payments": "paged"}
        channel.show(*dags, after=15 * MINUTE)
        assert channel.mentions == [DUTY, THEIRS]

    def test_behind_a_quiet_cause_each_route_is_paged_once(self, channel):
        theirs = channel.chat.add_channel()
        own = {"chat": {"channel": theirs}, "rota": rota_file(channel, "b", fallback=THEIRS)}
        channel.restart(routes=[OFFICE_HOURS, {"match": {"dag": "b_*"}} | own])
        dags = [dag(GOOD, BAD), *(waiting_in_vain(BAD, name) for name in ("a_1", "a_2", "b_1", "b_2"))]
        channel.show(*dags)
        for _ in range(2):
            channel.show(*dags, waiting_in_vain(BAD, "a_3"), after=5 * MINUTE)
        assert (channel.mentions, mentioned_in(channel.chat, theirs)) == ([DUTY], [THEIRS])
        assert states(channel)["a_3"] == "covered"

    def test_a_symptom_that_was_covered_stays_so_when_its_cause_is_silenced_but_a_new_one_pages(self, channel):
        dags = dag(GOOD, BAD), waiting_in_vain(BAD)
        channel.show(*dags)
        silence(channel, HOUR, dag="etl")
        channel.show(*dags)
        assert channel.mentions == [DUTY]
        channel.show(*dags, waiting_in_vain(BAD, "payments"))
        assert ["payments" in text for text in pages(channel)] == [False, True]

    def test_a_page_that_is_stuck_in_the_outbox_does_not_cover_another_channel(self, channel):
        theirs = channel.chat.add_channel()
        own = {"chat": {"channel": theirs}, "rota": rota_file(channel, "b", fallback=THEIRS)}
        channel.restart(chat={"channel": "CGONE"}, routes=[{"match": {"dag": "mart"}} | own])
        for _ in range(2):
            channel.show(dag(GOOD, BAD), waiting_in_vain(BAD), after=MINUTE)
        assert states(channel) == {"etl": "not_delivered", "mart": "paged"}
        assert mentioned_in(channel.chat, theirs) == [THEIRS]

    def test_stock_sentences_that_differ_in_a_job_number_are_two_pages(self, channel):
        error = "airflow.exceptions.AirflowException: Databricks job run {} has failed with terminal state: FAILED"
        for number, name in enumerate(("one", "two")):
            traceback = TRACEBACK.rpartition("\n")[0] + "\n" + error.format(481516 + number)
            channel.service.receive_callback(callback(BAD, dag_id=name, traceback=traceback))
        channel.show(dag(GOOD, BAD, dag_id="one"), dag(GOOD, BAD, dag_id="two"))
        assert (len(channel.roots), channel.mentions) == (2, [DUTY, DUTY])


class TestSilences:
    DAGS = dag(GOOD, BAD, owners=("team-b",)), waiting_in_vain(BAD, "payments", owners=("team-a",))

    @pytest.mark.parametrize("downstream", [False, True])
    def test_a_silence_reaches_what_its_match_holds_up_only_with_downstream(self, channel, downstream):
        silence(channel, HOUR, owner="team-b", downstream=downstream)
        channel.show(*self.DAGS)
        assert states(channel) == {"etl": "silenced", "payments": "silenced" if downstream else "paged"}
        assert channel.mentions == ([] if downstream else [DUTY])
        assert alerting_subjects(channel) == (set() if downstream else {"payments"})

    @pytest.mark.parametrize("downstream", [{}, {"downstream": True}])
    def test_so_does_a_maintenance_window_and_with_no_chat_the_rules_follow(self, channel, downstream):
        window = {"cron": "0 2 * * *", "for": "2h", "match": {"owner": "team-b"}} | downstream
        channel.restart(chat=False, maintenance=[window])
        channel.show(*self.DAGS, after=2 * MINUTE)
        assert alerting_subjects(channel) == (set() if downstream else {"payments"})

    def test_with_no_chat_a_cause_covers_its_symptoms(self, channel):
        channel.restart(chat=False)
        channel.show(*self.DAGS, after=2 * MINUTE)
        assert states(channel) == {"etl": "left_to_alert_rules", "payments": "covered"}
        assert alerting_subjects(channel) == {"etl"}


class TestAcknowledgements:
    def test_another_task_pages_after_an_ack(self, channel):
        first = failing_in("send_email", NOW - 60)
        channel.show(dag(GOOD, first))
        ack(channel, "etl")
        channel.show(dag(GOOD, first, failing_in("load_payments", NOW + 300, "send_email")), after=10 * MINUTE)
        assert ["failed at load_payments" in text for text in pages(channel)] == [False, True]
        assert channel.gauges("problem_acknowledged") == {}

    def test_the_same_task_does_not(self, channel):
        channel.show(dag(GOOD, BAD))
        ack(channel, "etl")
        channel.show(dag(GOOD, BAD, bad(NOW + 5 * HOUR)), after=6 * HOUR)
        assert channel.mentions == [DUTY]

    def test_failing_after_a_clear_ends_an_ack(self, channel):
        channel.show(dag(GOOD, BAD))
        ack(channel, "etl")
        channel.show(dag(GOOD, (BAD[0], bad(try_number=2)[1])))
        assert channel.mentions == [DUTY, DUTY]

    def test_the_first_change_of_error_pages_and_further_ones_once_in_four_hours(self, channel):
        runs = []
        fail_with(channel, "ValueError: row 17 has no currency", runs)
        ack(channel, "etl")
        fail_with(channel, "ValueError: row 2041 has no currency", runs)
        assert channel.mentions == [DUTY]
        fail_with(channel, "PermissionError: the token has expired", runs)
        assert channel.mentions == [DUTY, DUTY]
        ack(channel, "etl")
        channel.settle()
        for error in ("OSError: the disk is full", "MemoryError: out of memory", "TypeError: a list is needed"):
            fail_with(channel, error, runs)
            assert error in channel.replies[-1].text
        assert channel.mentions == [DUTY, DUTY]
        channel.now += 4 * HOUR
        fail_with(channel, "TypeError: a list is needed", runs)
        assert channel.mentions == [DUTY] * 3

    def test_an_error_that_becomes_known_later_is_no_new_fault(self, channel):
        channel.show(dag(GOOD, BAD))
        ack(channel, "etl")
        fail_with(channel, "ValueError: row 17 has no currency", [BAD])
        assert channel.mentions == [DUTY]

    def test_a_problem_in_its_grace_period_can_be_taken(self, new_channel):
        new_channel.show(after=0)
        new_channel.readings["workers"] = Reading("workers", None, "refused", True, None, 1)
        new_channel.show(after=MINUTE)
        assert states(new_channel) == {"workers": "in_grace"}
        ack(new_channel, "blind:workers")
        new_channel.show(after=5 * MINUTE)
        assert ("duty-a has it" in new_channel.roots[0].text, new_channel.mentions) == (True, [])

    def test_each_failed_run_of_a_dag_can_be_taken_by_its_own_id(self, channel):
        older, newer = (bad(NOW - ago, state="running") for ago in (120, 60))
        channel.show(dag(GOOD, older, newer))
        for failed in (older, newer):
            ack(channel, f"failed_task:etl:{failed[0].run_id}")
        channel.settle()
        assert states(channel) == {"etl": "acknowledged"}


class TestTheAnswer:
    def test_it_says_who_was_paged_and_when(self, channel):
        channel.show(dag(GOOD, BAD), waiting_in_vain(BAD))
        etl, symptom = answers(channel).values()
        assert (etl["paged"], etl["text"]) == ({"who": DUTY, "at": channel.now}, f"{DUTY} was paged at +35")
        assert (symptom["covered_by"], symptom["paged"]) == ("failing:etl", None)

    def test_a_page_goes_out_as_soon_as_somebody_is_on_duty(self, channel):
        rota_file(channel, "rota", shifts=[{"from": "2026-11-04 04:00", "who": DUTY}])
        channel.restart()
        channel.show(dag(GOOD, BAD))
        assert answers(channel)["etl"]["text"] == "not paged: nobody is on duty on route default"
        channel.show(dag(GOOD, BAD), after=HOUR)
        assert channel.mentions == [DUTY]

    def test_what_the_service_has_not_seen_is_not_said_to_be_paged(self, channel):
        channel.load(dag(GOOD, BAD))
        assert answers(channel)["etl"]["text"].startswith("no page is on record")


class TestRecovery:
    def test_a_success_with_another_conf_is_no_recovery(self, channel):
        def triggered(number, state):
            due = NOW - 300 + number
            fields = {"kind": RunKind.TRIGGERED, "conf_hash": number + 1}
            return run(state, due, 60 + number, **fields), [task("load", state, due, due + 60 + number)]

        runs = [triggered(number, "failed" if number == 1 else "success") for number in range(5)]
        for _ in range(2):
            channel.show(dag(GOOD, *runs), after=10 * MINUTE)
        assert (channel.roots[0].text[0], states(channel)) == ("🔴", {"etl": "paged"})
        runs[1] = runs[1][0]._replace(state="success"), [task("load", "success", NOW, NOW + 1, try_number=2)]
        channel.show(dag(GOOD, *runs))
        assert channel.roots[0].text.startswith("✅")

    def test_runs_that_are_still_failed_are_named_and_stay_listed(self, channel):
        dues = [NOW - 3 * HOUR, NOW - 2 * HOUR, NOW - HOUR]

        def waited(due, state):
            rest = (
                task("build", "success", due + 50, due + 55) if state == "success" else task("build", "upstream_failed")
            )
            return run(state, due, 55), [task("wait", state, due, due + 50), rest]

        past = NOW - 4 * HOUR
        a = [good(past), *map(bad, dues)]
        b, c = ([waited(past, "success"), *(waited(due, "failed") for due in dues)] for _ in range(2))

        def show(**timing):
            channel.show(dag(*a, dag_id="a"), waiting_for("a", "b", *b), waiting_for("b", "c", *c), **timing)

        show()
        a[-1] = fixed(a[-1])
        show()
        a.append(good(NOW + MINUTE))
        b.append(waited(NOW + MINUTE, "success"))
        c.append(waited(NOW + MINUTE, "success"))
        for _ in range(3):
            show(after=5 * MINUTE)
        said = "\n".join(post.text for post in channel.chat.posts())
        assert "held up has recovered" not in said
        assert f"2 earlier runs are still failed: {a[2][0].run_id}, {a[1][0].run_id}" in said
        listed = {each for problem in evaluate(**channel.readings).problems for each in problem.details.old_runs}
        assert listed == {
            (name, each[0].run_id) for name, runs in (("a", a[1:3]), ("b", b[1:4]), ("c", c[1:4])) for each in runs
        }
        assert channel.mentions == [DUTY]

    def test_a_second_outage_is_a_second_incident_and_a_new_route_hears_nothing_of_the_first(self, channel):
        failed, gave_up = loaded(at(1), state="failed"), sensed(at(2), at(2, 50), "failed")
        channel.show(source(failed), mart(gave_up), mart(gave_up, dag_id="report"))
        mended = failed[0]._replace(state="success", started=NOW, ended=NOW + 60, clears=1), loaded(NOW, 1)[1]
        rerun = gave_up[0]._replace(state="success", started=NOW + 60, clears=1), sensed(NOW + 60, NOW + 70)[1]
        # `mart` is cleared and green, while `report` is left as it is.
        channel.show(source(mended), mart(rerun), mart(gave_up, dag_id="report"), after=15 * MINUTE)
        theirs = channel.chat.add_channel()
        channel.restart(routes=[{"match": {"dag": "mart"}, "chat": {"channel": theirs}}])
        again = loaded(at(3, 20), 1, state="failed", kind=RunKind.TRIGGERED)
        channel.show(source(mended, again), mart(rerun), mart(gave_up, dag_id="report"), after=10 * MINUTE)
        assert channel.chat.posts(theirs) == []
        first, second = channel.roots
        assert ("ingest has recovered" in first.text, second.text.startswith("🔴 ingest failed")) == (True, True)
        listed = [line for post in channel.replies for line in post.text.splitlines() if line.startswith("• failing")]
        assert not any("mart" in line for line in listed)

    def test_a_flapping_symptom_that_is_well_is_not_listed_as_failing(self, channel):
        runs = []
        for _ in range(3):
            runs.append(bad(channel.now - 60))
            channel.show(dag(GOOD, *runs), waiting_in_vain(runs[-1]), after=MINUTE)
            channel.show(dag(GOOD, *runs), dag(good(channel.now), dag_id="mart"), after=MINUTE)
        (held_up,) = (post.text for post in channel.replies if post.text.startswith("Held up"))
        assert held_up.splitlines()[1:] == ["• well at the moment, but coming and going (1): mart"]


class TestOurOwnFaults:
    def test_a_reply_that_cannot_be_composed_is_tried_again(self, channel, monkeypatch):
        channel.service.receive_callback(callback(BAD))
        with monkeypatch.context() as patch:
            patch.setattr(ChatReceiver, "_failure_reply", lambda *_: 1 / 0)
            channel.show(dag(GOOD, BAD))
        channel.settle()
        (reply,) = channel.replies
        assert (reply.in_style("pre"), channel.mentions) == (TRACEBACK, [DUTY])

    def test_one_that_never_can_be_goes_out_with_only_the_name_and_the_mention(self, channel, monkeypatch):
        monkeypatch.setattr(ChatReceiver, "_failure_reply", lambda *_: 1 / 0)
        for _ in range(4):
            channel.show(dag(GOOD, BAD))
        (page,) = pages(channel)
        assert page.startswith(f"@{DUTY}: etl: failing")

    def test_a_template_that_leaves_out_the_mention_still_pages(self, channel):
        (channel.folder / "failure_reply.j2").write_text("{{ item.name }} broke")
        channel.restart(chat={"templates_dir": channel.folder})
        channel.show(dag(GOOD, BAD))
        assert pages(channel)[0].startswith(f"@{DUTY}: etl broke")

    def test_with_no_chat_an_unreachable_state_is_shown_as_down(self, new_channel):
        new_channel.restart(chat=False, state_url="postgresql://nobody@127.0.0.1:1/state")
        with pytest.raises(StateError):
            new_channel.show(dag(GOOD, BAD))
        assert new_channel.gauges("state_up") == {(): 0}

    def test_reviews_go_on_and_history_stays_after_the_clock_was_a_year_ahead(self, channel):
        channel.reports["weekly"] = True
        channel.restart()
        for state in (BAD, fixed(BAD)):
            channel.show(dag(GOOD, state))
        for jump in (2 * 365 * DAY, -2 * 365 * DAY):
            # Only our clock jumps: Airflow's last answer stands.
            channel.now += jump
            channel.settle()
        before = len(channel.roots)
        channel.show(dag(GOOD, fixed(BAD)), after=6 * DAY)
        (review,) = channel.roots[before:]
        assert "Weekly review, 4 Nov to 8 Nov 2026" in review.text
        assert "Incidents: 1" in review.text


class TestTakeovers:
    def test_a_standby_with_an_older_read_posts_nothing(self, channel):
        first, second = dag(GOOD, BAD, dag_id="first"), dag(GOOD, BAD, dag_id="second")
        channel.show(first, dag(GOOD, dag_id="second"))
        old_read = channel.readings["airflow"]
        channel.show(dag(GOOD, fixed(BAD), dag_id="first"), second)
        new_read, posted = channel.readings["airflow"], [post.text for post in channel.chat.posts()]
        channel.restart()
        channel.prompts = 0
        for channel.readings["airflow"] in (old_read, old_read, new_read):
            channel.now += 5
            channel.settle()
        assert ([post.text for post in channel.chat.posts()], channel.prompts) == (posted, 2)

    def test_a_database_clock_that_was_set_back_is_believed_after_two_more_reads(self, channel):
        channel.show(dag(GOOD, BAD, dag_id="other"))
        channel.restart()
        channel.now -= HOUR
        for _ in range(3):
            channel.show(dag(GOOD, BAD, dag_id="other"), dag(GOOD, bad(NOW - HOUR)))
        assert channel.mentions == [DUTY, DUTY]

    def test_a_standby_that_can_read_airflow_takes_over_from_a_blind_leader(self, channel):
        leader, standby = channel.service, channel.another_service()
        for _ in range(2):
            channel.now += 5
            channel.load(dag(GOOD, BAD))
            channel.service = standby
            channel.settle()
            channel.lose("airflow")
            channel.service = leader
            channel.settle()
        assert [root.text.splitlines()[0] for root in channel.roots] == ["🔴 etl failed at validate"]
        assert (channel.mentions, leader.store.leading, standby.store.leading) == ([DUTY], False, True)
        standby.stop()
