import pytest

from exporter.checks.workers import WorkersVerdict
from exporter.evaluate import evaluate
from exporter.feed import Reading
from exporter.metrics import exposition
from exporter.metrics.exposition import Exposition
from exporter.model.facts import ImportErrorRecord, Pool
from tests.support.facts import NOW, active, airflow_facts, dag_facts, judge, run, task
from tests.support.gauges import Gauges, evaluation_of


def dag(dag_id, state="success"):
    only = run(state)
    tasks = [task(f"step_{number}", state, NOW - 900, NOW - 800) for number in range(30)]
    return dag_facts([only], {only: tasks}, dag_id=dag_id)


EVALUATION = evaluation_of(judge(airflow_facts(*(dag(f"fine_{n}") for n in range(9)), dag("z_broken", "failed"))))


def series(gauges):
    return sum(map(len, gauges.samples.values()))


def test_past_the_budget_detail_of_healthy_dags_goes_first_and_is_counted():
    whole, cut = Gauges(Exposition().render(EVALUATION)), Gauges(Exposition(700).render(EVALUATION))
    assert whole.value("series_left_out") == 0
    assert series(cut) <= 700
    assert series(cut) + cut.value("series_left_out") == series(whole)
    detailed = {dag_id for dag_id, _ in cut.by("task_state", "dag_id", "task_id")}
    assert "z_broken" in detailed
    assert len(detailed) < 10


def test_verdicts_are_never_left_out():
    gauges = Gauges(Exposition(1).render(EVALUATION))
    assert len(gauges.by("dag_failing", "dag_id")) == 10
    assert len(gauges.by("task_failed", "task_id")) == 30
    assert "task_state" not in gauges.samples


def test_long_ids_cannot_push_a_scrape_past_its_size_limit(monkeypatch):
    monkeypatch.setattr(exposition, "MAX_BYTES", 60_000)
    gauges = Gauges(Exposition().render(EVALUATION))
    assert sum(len(line) for line in gauges.text.splitlines() if not line.startswith("#")) <= 60_000
    assert gauges.value("series_left_out") > 0


def test_a_blind_source_has_no_series_and_the_others_carry_on():
    in_service = Exposition()
    in_service.render(EVALUATION)
    workers = Reading("workers", WorkersVerdict(2, 3), error=None)
    gauges = Gauges(in_service.render(evaluate(Reading("airflow", error="refused"), workers=workers)))
    assert gauges.by("source_up", "source") == {"airflow": 0, "workers": 1}
    assert gauges.by("problem", "kind") == {"blind": 1, "workers": 1}
    others = {name for name in gauges.samples if not name.startswith("problem")}
    assert others == {"source_up", "workers_active", "workers_minimum", "workers_short"}


def test_a_day_of_failures_of_a_frequent_dag_stays_within_the_budget():
    runs = [run("failed", NOW - 300 * number, seconds=5) for number in range(1, 201)]
    evaluation = evaluation_of(judge(airflow_facts(dag_facts(runs, {each: [task("poll", "failed")] for each in runs}))))
    whole, cut = Gauges(Exposition().render(evaluation)), Gauges(Exposition(300).render(evaluation))
    assert len(whole.by("task_failed", "run_id")) == len(whole.by("run_info", "run_id")) == 200
    assert set(cut.by("task_failed", "run_id")) == {each.run_id for each in runs[:4]}
    assert series(cut) <= 300
    assert cut.value("dag_failure_streak") == 200


def test_a_backlog_is_a_short_list_with_true_counts():
    going = run("running", NOW - 2500)
    waiting = [active(going, f"load_{number}", "scheduled", NOW - 2400) for number in range(50_000)]
    hung = active(going, "hung", since=NOW - 2450, heartbeat=NOW - 600)
    facts = airflow_facts(dag_facts([going]), active_tasks=(*waiting, hung), pools=(Pool("default_pool", 1),))
    gauges = Gauges(Exposition().render(evaluation_of(judge(facts))))
    assert len(gauges.text) < 100_000
    assert gauges.value("dag_stuck_tasks") == 50_001
    assert gauges.value("pool_waiting_tasks") == gauges.value("tasks", state="scheduled") == 50_000
    listed = gauges.by("task_stuck_seconds", "task_id")
    assert (len(listed), listed["hung"]) == (50, 600)
    assert gauges.value("series_left_out") == 2 * (50_001 - 50)


@pytest.fixture(scope="module")
def storm():
    """Every list is long."""
    faults = tuple(ImportErrorRecord(f"dags/{number}.py", "") for number in range(600))
    dags = [dag(f"fine_{number}") for number in range(5)] + [dag(f"z_{number}", "failed") for number in range(20)]
    return evaluation_of(judge(airflow_facts(*dags, import_errors=faults)))


def test_long_lists_are_cut_to_the_budget_and_the_most_urgent_stay(storm):
    whole, cut = Gauges(Exposition().render(storm)), Gauges(Exposition(1800).render(storm))
    assert series(cut) <= 1800
    assert series(cut) + cut.value("series_left_out") == series(whole)
    assert cut.by("dag_failing", "dag_id") == whole.by("dag_failing", "dag_id")
    assert len(cut.by("problem", "subject", kind="failing")) == 20
    assert len(cut.by("problem", "subject", kind="import error")) < cut.value("import_errors") == 600
    assert cut.by("problems", "kind") == {"failing": 20, "import error": 600}


@pytest.mark.parametrize("limit", [20_000, 150_000])
def test_nothing_passes_the_limit_on_size(storm, monkeypatch, limit):
    whole = Gauges(Exposition().render(storm))
    monkeypatch.setattr(exposition, "MAX_BYTES", limit)
    cut = Gauges(Exposition().render(storm))
    assert sum(len(line) + 1 for line in cut.text.splitlines() if not line.startswith("#")) <= limit
    assert series(cut) + cut.value("series_left_out") == series(whole)
    assert cut.value("source_up") == cut.value("dag_failing", dag_id="z_0") == 1


def test_huge_labels_are_shortened_and_stay_apart():
    faults = tuple(ImportErrorRecord("é" * 1_000_000 + end, "") for end in "ab")
    facts = airflow_facts(dag_facts(owners=("x" * 20_000_000,)), import_errors=faults)
    gauges = Gauges(Exposition().render(evaluation_of(judge(facts))))
    assert len(gauges.text) < 20_000
    assert len(gauges.by("import_error_info", "file")) == 2
    assert gauges.value("dag_info", dag_id="etl") == 1
