"""How urgent a problem is, and that its advice is true of it."""

from contextlib import closing

import pytest

from airflow_oncall.config import Config
from alerting.routes import Routes
from exporter.errors import ConfigError
from exporter.evaluate import evaluate
from exporter.feed import Reading
from exporter.model.facts import Pool, RunKind
from exporter.settings import DAY, HOUR, MINUTE, validate
from exporter.thresholds import VerdictSettings
from tests.support.dependencies import at, loaded, mart, sensed, source
from tests.support.facts import NOW, active, airflow_facts, dag_facts, judge, run
from tests.support.gauges import evaluation_of, gauges_of


def problems(facts, **settings):
    return {problem.id: problem for problem in evaluation_of(judge(facts, **settings)).problems}


def severities(facts, **settings):
    return {problem.subject: problem.severity for problem in problems(facts, **settings).values() if not problem.cause}


def overdue(dag_id, *tags):
    return dag_facts([run(due=NOW - 3 * HOUR)], dag_id=dag_id, schedule="@hourly", next_due=NOW - 2 * HOUR, tags=tags)


class TestTheSetting:
    FACTS = airflow_facts(overdue("billing", "tier1"), overdue("scratch"))

    def test_a_team_raises_a_kind_for_its_dags_and_the_gauge_that_the_rules_read_follows(self):
        settings = {"dags": [{"tag": "tier1", "severity": {"overdue": "page"}}]}
        assert severities(self.FACTS, **settings) == {"billing": "page", "scratch": "notice"}
        gauge = gauges_of(self.FACTS, **settings).by("problem", "subject", "severity")
        assert gauge == {("billing", "page"): 1, ("scratch", "notice"): 1}

    def test_the_later_entry_wins_kind_by_kind(self):
        entries = [{"match": "*", "severity": {"overdue": "page"}}, {"tag": "tier1", "severity": {"stuck": "page"}}]
        entries.append({"match": "scratch", "severity": {"overdue": "info"}})
        assert severities(self.FACTS, severity={"overdue": "notice"}, dags=entries) == {
            "billing": "page",
            "scratch": "info",
        }

    @pytest.mark.parametrize(("lowered", "severity"), [("ingest", "page"), ("*", "notice")])
    def test_a_lowered_failure_still_pages_if_it_makes_another_teams_dag_fail(self, lowered, severity):
        facts = airflow_facts(source(loaded(at(1), state="failed")), mart(sensed(at(2), state="failed")), now=at(3))
        settings = {"dags": [{"match": lowered, "severity": {"failing": "notice"}}]}
        assert severities(facts, **settings) == {"ingest": severity}

    def test_a_failure_that_came_and_went_is_lowered_too(self):
        facts = airflow_facts(dag_facts([run("failed", NOW - 2 * HOUR), run()]))
        [past] = evaluation_of(judge(facts, severity={"failing": "notice"})).past_problems
        assert past.severity == "notice"

    def test_names_may_be_typed_freely(self):
        settings = validate(VerdictSettings, {"severity": {"Running_Long": "PAGE", "dags gone": "notice"}}, "the test")
        assert settings.severity == {"running long": "page", "DAGs gone": "notice"}

    @pytest.mark.parametrize(
        ("written", "message"),
        [
            ({"severity": {"overdu": "page"}}, "did you mean overdue"),
            ({"severity": {"overdue": "critical"}}, "'page', 'notice' or 'info'"),
            ({"severity": {"blind": "info"}}, "cannot be changed"),
            ({"severity": {"failed runs": "page"}}, "cannot be changed"),
            ({"dags": [{"tag": "tier1", "severity": {"pool": "page"}}]}, "is not about a DAG"),
        ],
    )
    def test_a_setting_that_could_not_work_is_refused(self, written, message):
        with pytest.raises(ConfigError, match=message):
            validate(VerdictSettings, written, "the test")


class TestHowMuchHasStopped:
    def waiting_for(self, pool, dags, *holders):
        runs = [run("running", dag_id=f"etl_{number}") for number in range(dags)]
        work = [active(each, state="scheduled", since=NOW - HOUR, pool="erp") for each in runs]
        runs += holders
        work += [active(each, since=NOW - HOUR, pool="erp") for each in holders]
        facts = (dag_facts([each], dag_id=each.dag_id) for each in runs)
        return airflow_facts(*facts, active_tasks=tuple(work), pools=(Pool("default_pool", 128), *pool))

    @pytest.mark.parametrize(("dags", "severity"), [(4, "notice"), (5, "page")])
    def test_a_deleted_pool_pages_once_it_stops_five_dags(self, dags, severity):
        assert severities(self.waiting_for((), dags)) == {"erp": severity}
        assert severities(self.waiting_for((), dags), page_when_stopped=6) == {"erp": "notice"}
        assert problems(self.waiting_for((), dags))["pool:erp"].runbook.startswith("Create the pool")

    def test_a_pool_that_is_only_full_does_not(self):
        facts = self.waiting_for([Pool("erp", 1)], 9, run("running", dag_id="holder"))
        assert severities(facts) == {"erp": "notice"}

    def test_a_paused_dag_that_five_wait_for(self):
        marts = (mart(sensed(at(2), state="running"), dag_id=f"mart_{number}") for number in range(5))
        assert severities(airflow_facts(source(paused=True), *marts, now=at(3))) == {"ingest": "page"}


class TestPausedDags:
    def paused(self, *runs):
        return problems(airflow_facts(dag_facts([run(due=NOW - 20 * DAY), *runs], paused=True)))["paused:etl"]

    def test_somebody_is_told_of_one_that_a_parent_keeps_triggering(self):
        problem = self.paused(*(run("queued", NOW - hours * HOUR, kind=RunKind.TRIGGERED) for hours in range(1, 13)))
        assert problem.severity == "notice"
        assert problem.detail.endswith("12 triggered runs cannot start")
        assert "Triggered runs are waiting" in problem.runbook

    @pytest.mark.parametrize(
        "runs",
        [
            pytest.param([], id="nothing waits"),
            pytest.param([run("queued")], id="its own scheduled run"),
            pytest.param([run("queued", NOW - MINUTE, kind=RunKind.TRIGGERED)], id="only just triggered"),
            pytest.param([run("queued", NOW - 8 * DAY, kind=RunKind.TRIGGERED)], id="long forgotten"),
        ],
    )
    def test_any_other_is_for_information_and_nothing_is_said_to_wait(self, runs):
        problem = self.paused(*runs)
        assert problem.severity == "info"
        assert "wait" not in problem.runbook


def test_a_broken_rota_is_said_to_have_a_last_good_copy_only_if_it_has(tmp_path):
    rota = tmp_path / "rota.yaml"

    def advice_after_writing(text):
        rota.write_text(text)
        routes.refresh_rotas()
        listed = evaluate(Reading("airflow"), rota_faults=routes.rota_faults()).problems
        return " ".join(problem.runbook for problem in listed if problem.subject == "rota")

    with closing(Routes(Config(rota={"file": rota}, state_dir=tmp_path))) as routes:
        assert "puts nobody on duty" in advice_after_writing("[")
        assert (
            advice_after_writing("{people: {duty-a: U0123}, rotation: {from: 2026-10-19, every: 1w, who: [duty-a]}}")
            == ""
        )
        assert "the last good copy is in use" in advice_after_writing("[")


@pytest.mark.parametrize(
    ("queued_ago", "kind", "silent"),
    [(MINUTE, RunKind.SCHEDULED, False), (3 * MINUTE, RunKind.SCHEDULED, True), (MINUTE, RunKind.BACKFILL, True)],
)
def test_a_scheduler_that_still_queues_tasks_is_not_silent(queued_ago, kind, silent):
    tonight = run("running", kind=kind)
    work = (active(tonight, state="queued", since=NOW - queued_ago),)
    facts = airflow_facts(dag_facts([tonight]), active_tasks=work, scheduler_heartbeat=NOW - 4 * MINUTE)
    assert list(problems(facts)) == ["scheduler:scheduler"] * silent
