"""What recovers a failure, what is said of it afterwards, and how a run that is still failed stays listed."""

import pytest

from exporter.evaluate import evaluate
from exporter.evaluation import Outcome, RunFailure
from exporter.feed import Reading
from exporter.model.facts import NO_CONF, RunKind
from exporter.problems import kinds
from exporter.problems.details import as_json
from exporter.settings import DAY
from tests.support.dependencies import at, dag, loaded, mart, ran, sensed, source
from tests.support.facts import airflow_facts, judge, new_judge, task


def evaluated(now, *dags, dismissed=(), settings=None, **facts):
    verdicts = judge(airflow_facts(*dags, now=now, **facts), **settings or {})
    return evaluate(Reading("airflow", verdicts, None, True), dismissed=frozenset(dismissed))


def listed(evaluation):
    return [(each.kind.name, each.subject) for each in evaluation.problems]


def ending(evaluation, failed, dag_id="ingest"):
    run, tasks = failed
    return evaluation.ending_of_run(dag_id, RunFailure(run.run_id, run.due, tasks[0].ended))


def triggered(minute, conf, state="success", minutes=20):
    return loaded(at(1, minute), minutes, state, kind=RunKind.TRIGGERED, conf_hash=conf)


def by_hand(*runs):
    return dag("ingest", "None", runs, source().structure)


class TestRecovery:
    @pytest.mark.parametrize("confs", [(1, 2, 3, 4, 5), (None,) * 5], ids=["different conf", "unknown conf"])
    def test_the_second_of_five_overlapping_triggered_runs_fails_until_it_is_dealt_with(self, confs):
        runs = [triggered(number, conf, "failed" if number == 1 else "success") for number, conf in enumerate(confs)]
        failed, others = runs[1], [runs[0], *runs[2:]]

        evaluation = evaluated(at(1, day=3), by_hand(*runs))
        (problem,) = evaluation.problems
        assert (problem.severity, problem.run_id, problem.task) == ("page", failed[0].run_id, "extract")
        assert problem.details.followed_by_success
        assert ending(evaluation, failed) is None

        cleared = failed[0]._replace(state="queued", started=None, ended=None), [task("extract", "none", try_number=1)]
        assert ending(evaluated(at(1, 30), by_hand(cleared, *others)), failed).outcome is Outcome.CLEARED
        fixed = triggered(1, confs[1], minutes=60)
        assert ending(evaluated(at(3), by_hand(fixed, *others)), failed) == (Outcome.RECOVERED, failed[0].run_id, ())

        evaluation = evaluated(at(2, day=7), by_hand(*runs))
        assert (evaluation.problems, ending(evaluation, failed).outcome) == ((), Outcome.AGED_OUT)

    @pytest.mark.parametrize(
        ("confs", "minute", "recovered"),
        [((1, 1), 5, True), ((1, 2), 30, False), ((None, None), 5, False), ((None, None), 30, True)],
    )
    def test_a_triggered_run_goes_by_conf_or_else_by_overlap(self, confs, minute, recovered):
        failed, good = triggered(0, confs[0], "failed"), triggered(minute, confs[1])
        evaluation = evaluated(at(3), by_hand(failed, good))
        assert listed(evaluation) == [("failed runs" if recovered else "failed task", "ingest")]
        expected = (Outcome.RECOVERED, good[0].run_id, (failed[0].run_id,))
        assert ending(evaluation, failed) == (expected if recovered else None)

    @pytest.mark.parametrize(("conf", "kind"), [(NO_CONF, "failed runs"), (7, "failed task")])
    def test_a_manual_run_recovers_a_scheduled_one_only_without_conf(self, conf, kind):
        ingest = source(loaded(at(1), state="failed"), triggered(30, conf))
        assert listed(evaluated(at(3), ingest)) == [(kind, "ingest")]

    def test_a_later_scheduled_success_recovers_a_run_that_it_overlaps(self):
        failed, good = loaded(at(1, day=-1), 25 * 60, "failed"), loaded(at(1))
        assert ending(evaluated(at(3), source(failed, good)), failed).recovered_by == good[0].run_id

    @pytest.mark.parametrize("kind", [RunKind.BACKFILL, RunKind.SCHEDULED], ids=["backfill", "cleared"])
    def test_an_old_date_that_fails_today_is_live_until_the_next_success(self, kind):
        failed = ran(at(1, day=-5), task("extract", "failed", at(3), at(3, 5)), kind=kind, started=at(3))
        evaluation = evaluated(at(4), source(failed, loaded(at(1))))
        assert (listed(evaluation), ending(evaluation, failed)) == ([("failed task", "ingest")], None)

        tomorrow = loaded(at(1, day=1))
        evaluation = evaluated(at(4, day=1), source(failed, loaded(at(1)), tomorrow))
        assert ending(evaluation, failed).recovered_by == tomorrow[0].run_id

    def test_the_newest_run_is_cleared_though_an_older_one_is_still_listed(self):
        older, newest = loaded(at(1, day=-1), state="failed"), loaded(at(1), state="failed")
        evaluation = evaluated(at(1, 25), source(older, loaded(at(1), state="running")))
        assert evaluation.problems[0].details.newer_run_unfinished
        assert ending(evaluation, newest) == (Outcome.CLEARED, None, (older[0].run_id,))

    def test_a_failure_out_of_sight_is_not_recovered(self):
        failed = loaded(at(1), state="failed")
        assert ending(evaluated(at(3), source(failed, paused=True)), failed).outcome is Outcome.PAUSED
        assert ending(evaluated(at(3), mart()), failed).outcome is Outcome.DELETED
        assert ending(evaluated(at(1, 5), source()), failed).outcome is Outcome.AGED_OUT
        assert ending(evaluate(Reading("airflow", None, "down", True)), failed) is None


class TestPastProblems:
    def test_a_streak_is_one_problem_and_its_older_runs_are_past(self):
        runs = [loaded(at(1, day=-day), state="failed") for day in range(3)]
        evaluation = evaluated(at(3), source(*runs))
        assert [(each.kind, each.details.broken_runs) for each in evaluation.problems] == [(kinds.FAILING, 3)]
        assert [(each.kind, each.details.run_id) for each in evaluation.past_problems] == [
            (kinds.FAILING, run.run_id) for run, _ in runs[1:]
        ]

    def test_they_are_kept_while_their_runs_stay_the_same(self):
        service, failed = new_judge(), loaded(at(1, day=-1), state="failed")

        def past(now, *runs):
            verdicts = service.judge(airflow_facts(dag("ingest", "0 1 * * *", runs), now=now))
            return evaluate(Reading("airflow", verdicts, None, True)).past_problems[0]

        good = loaded(at(1))
        assert past(at(3), failed, good) is past(at(1, 5, day=1), failed, good, loaded(at(1, day=1), state="running"))

    def test_a_failure_that_was_cleared_unseen_is_as_it_was_then(self):
        fixed = loaded(at(1), 90, clears=1)
        tries = {fixed[0].id: (task("extract", "failed", at(1), at(1, 5)),)}
        evaluation = evaluated(at(3), source(fixed), cleared_failures=tries)
        (past,) = evaluation.past_problems
        assert (past.details.cleared, past.details.run_state, past.details.last_change) == (True, "failed", at(1, 5))
        assert evaluation.problems == ()


class TestOldFailedRuns:
    FAILED = tuple(loaded(at(1, day=-day), state="failed") for day in range(1, 7))

    def test_they_are_one_problem_with_a_count_and_the_newest_five(self):
        (problem,) = evaluated(at(3), source(*self.FAILED, loaded(at(1)))).problems
        assert (problem.kind, problem.severity, problem.details.count) == (kinds.FAILED_RUNS, "info", 6)
        assert [each.run_id for each in problem.details.newest] == [run.run_id for run, _ in self.FAILED[:5]]

    def test_they_go_when_dismissed_or_too_old_but_a_live_failure_stays(self):
        ingest = source(*self.FAILED, loaded(at(1)))
        names = [("ingest", run.run_id) for run, _ in self.FAILED]
        evaluation = evaluated(at(3), ingest, dismissed=names)
        assert (evaluation.problems, len(evaluation.past_problems)) == ((), 6)
        assert evaluation.is_still_failed(*names[0])
        assert evaluated(at(3), ingest, settings={"failed_runs_for": 3 * DAY}).problems[0].details.count == 2
        assert listed(evaluated(at(0), source(*self.FAILED), dismissed=names)) == [("failing", "ingest")]

    def chain(self):
        """a -> b -> c fail on three days. Only the newest day's runs are cleared, and today's pass."""
        a = source(*self.FAILED[1:3], loaded(at(1, day=-1), 200, clears=1), loaded(at(1)), dag_id="a")

        def after(upstream, dag_id, hour, task_id):
            failed = [sensed(at(hour, day=-day), state="failed") for day in (2, 3)]
            return mart(*failed, sensed(at(hour)), dag_id=dag_id, hour=hour, after=(upstream, (task_id,)))

        return a, after("a", "b", 2, "load"), after("b", "c", 3, "build")

    def test_runs_that_others_failed_for_want_of_are_to_clear_in_order(self):
        evaluation = evaluated(at(5), *self.chain())
        assert listed(evaluation) == [("to clear", "a"), ("failed runs", "b"), ("failed runs", "c")]
        to_clear = evaluation.problems[0]
        assert (to_clear.severity, to_clear.holds_up, to_clear.details.followed_at) == ("notice", (), at(4, 20, -1))
        assert [(each.dag_id, each.run_id[11:21]) for each in to_clear.details.runs] == [
            (dag_id, date) for dag_id in "abc" for date in ("2026-11-01", "2026-11-02")
        ]
        assert len(to_clear.details.old_runs) == 6
        assert evaluated(at(5), *self.chain(), dismissed=to_clear.details.old_runs).problems == ()

    def test_a_new_failure_does_not_hold_up_the_dags_that_only_have_old_failed_runs(self):
        _, b, c = self.chain()
        a = source(*self.FAILED[1:3], loaded(at(1)), loaded(at(1, day=1), state="failed"), dag_id="a")
        evaluation = evaluated(at(1, 30, day=1), a, b, c)
        assert [(each.kind.name, each.holds_up) for each in evaluation.problems if each.severity != "info"] == [
            ("failing", ()),
            ("to clear", ()),
        ]


def test_a_mapped_tasks_failure_gives_its_label():
    failed = ran(at(1), task("extract", "failed", at(1), at(1, 5), instances=3, map_index=1, label="apac"))
    (problem,) = evaluated(at(3), source(failed)).problems
    assert problem.detail.startswith("extract (apac) failed")
    assert as_json(problem.details)["causes"][0]["label"] == "apac"
