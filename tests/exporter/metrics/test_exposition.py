from exporter.feed import Reading
from exporter.metrics import exposition
from exporter.metrics.exposition import Exposition
from exporter.snapshot import Snapshot
from exporter.verdicts.workers import WorkersVerdict
from tests.support.facts import NOW, airflow_facts, dag_facts, judge, run, task
from tests.support.gauges import Gauges, snapshot_of


def dag(dag_id, state="success"):
    only = run(state)
    tasks = [task(f"step_{number}", state, NOW - 900, NOW - 800) for number in range(30)]
    return dag_facts([only], {only: tasks}, dag_id=dag_id)


SNAPSHOT = snapshot_of(judge(airflow_facts(*(dag(f"fine_{n}") for n in range(9)), dag("z_broken", "failed"))))


def series(gauges):
    return sum(map(len, gauges.samples.values()))


def test_past_the_budget_detail_of_healthy_dags_goes_first_and_is_counted():
    whole, cut = Gauges(Exposition().render(SNAPSHOT)), Gauges(Exposition(700).render(SNAPSHOT))
    assert whole.value("series_left_out") == 0
    assert series(cut) <= 700
    assert series(cut) + cut.value("series_left_out") == series(whole)
    detailed = {dag_id for dag_id, _ in cut.by("task_state", "dag_id", "task_id")}
    assert "z_broken" in detailed
    assert len(detailed) < 10


def test_verdicts_are_never_left_out():
    gauges = Gauges(Exposition(1).render(SNAPSHOT))
    assert len(gauges.by("dag_failing", "dag_id")) == 10
    assert len(gauges.by("task_failed", "task_id")) == 30
    assert "task_state" not in gauges.samples


def test_long_ids_cannot_push_a_scrape_past_its_size_limit(monkeypatch):
    monkeypatch.setattr(exposition, "MAX_BYTES", 60_000)
    gauges = Gauges(Exposition().render(SNAPSHOT))
    assert sum(len(line) for line in gauges.text.splitlines() if not line.startswith("#")) <= 60_000
    assert gauges.value("series_left_out") > 0


def test_a_blind_source_has_no_series_and_the_others_carry_on():
    in_service = Exposition()
    in_service.render(SNAPSHOT)
    workers = Reading("workers", WorkersVerdict(2, 3), error=None)
    gauges = Gauges(in_service.render(Snapshot(Reading("airflow", error="refused"), workers=workers)))
    assert gauges.by("source_up", "source") == {"airflow": 0, "workers": 1}
    assert gauges.by("problem", "kind") == {"blind": 1, "workers": 1}
    others = {name for name in gauges.samples if not name.startswith("problem")}
    assert others == {"source_up", "workers_active", "workers_minimum", "workers_short"}


def test_a_day_of_failures_of_a_frequent_dag_stays_within_the_budget():
    runs = [run("failed", NOW - 300 * number, seconds=5) for number in range(1, 201)]
    snapshot = snapshot_of(judge(airflow_facts(dag_facts(runs, {each: [task("poll", "failed")] for each in runs}))))
    whole, cut = Gauges(Exposition().render(snapshot)), Gauges(Exposition(300).render(snapshot))
    assert len(whole.by("task_failed", "run_id")) == len(whole.by("run_info", "run_id")) == 200
    assert set(cut.by("task_failed", "run_id")) == {each.run_id for each in runs[:4]}
    assert series(cut) <= 300
    assert cut.value("dag_failure_streak") == 200
