import gzip
import re
from contextlib import closing

import pytest

from exporter.errors import SourceError
from exporter.metrics import catalog
from exporter.metrics.optional_sources import statsd_samples, statsd_task_samples
from exporter.sources.airflow.reader import AirflowReader
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.sources.statsd.names import Timer
from exporter.sources.statsd.pairing import Total
from exporter.sources.statsd.source import StatsdFacts
from exporter.stats.statsd import judge_statsd
from tests.support.facts import airflow_facts, dag_facts, judge, run, structure, task
from tests.support.recordings import FOLDER


def airflow(**tasks_by_dag):
    """Every run and task took 120 s."""
    dags = []
    for dag_id, task_ids in tasks_by_dag.items():
        done = run(seconds=120)
        tasks = [task(task_id, started=done.started, ended=done.ended) for task_id in task_ids]
        dags.append(dag_facts([done], {done: tasks}, dag_id=dag_id))
    return judge(airflow_facts(*dags))


def timers(*found, seconds=100):
    return StatsdFacts(dict.fromkeys(found, Total(2, 2 * seconds)), frozenset())


def dag_timer(ids, flattened=False):
    return Timer("dag", ids, flattened)


def task_timer(ids, flattened=False):
    return Timer("task", ids, flattened)


@pytest.mark.parametrize(
    "found",
    [
        (dag_timer("sales.daily"), task_timer("etl.group.load")),
        (dag_timer("sales__daily"), task_timer("etl.group__load")),
        (dag_timer("sales_daily", True), task_timer("etl_group_load", True)),
        (dag_timer("sales__daily", True), task_timer("etl_group__load", True)),
    ],
    ids=["Airflow 2", "Airflow 3", "Airflow 2 unmapped", "Airflow 3 unmapped"],
)
def test_dotted_ids_are_found_in_every_spelling(found):
    verdicts = judge_statsd(timers(*found), airflow(**{"sales.daily": [], "sales": ["daily"], "etl": ["group.load"]}))
    assert verdicts.dags == {"sales.daily": (100, 100 / 120, False)}
    assert verdicts.tasks == {"etl": {"group.load": (100, 100 / 120, False)}}


def test_the_database_decides_where_the_dag_id_ends():
    found = timers(task_timer("sales.eu.load"), task_timer("a_b_pull_api_duration", True))
    verdicts = judge_statsd(found, airflow(**{"sales.eu": ["load"], "sales": ["x"], "a--b": ["pull-api.duration"]}))
    assert {dag_id: list(tasks) for dag_id, tasks in verdicts.tasks.items()} == {
        "sales.eu": ["load"],
        "a--b": ["pull-api.duration"],
    }


def test_timers_that_fit_several_or_none_are_reported_and_skipped():
    found = timers(
        dag_timer("sales_eu", True), task_timer("sales.eu.load"), dag_timer("deleted"), dag_timer("sales-eu")
    )
    verdicts = judge_statsd(found, airflow(**{"sales.eu": ["load"], "sales-eu": [], "sales": ["eu.load"]}))
    assert (list(verdicts.dags), verdicts.tasks) == (["sales-eu"], {})
    assert (verdicts.ambiguous_timers, verdicts.unknown_timers) == (("sales.eu.load", "sales_eu"), ("deleted",))
    samples = list(statsd_samples(verdicts))
    assert catalog.STATSD_TIMERS_SKIPPED.sample(2, "ambiguous") in samples
    assert catalog.STATSD_TIMERS_SKIPPED.sample(1, "unknown") in samples


def test_spellings_from_before_and_after_an_upgrade_are_weighted_by_their_runs():
    facts = StatsdFacts({dag_timer("a.b"): Total(3, 300), dag_timer("a__b"): Total(1, 200)}, frozenset())
    assert judge_statsd(facts, airflow(**{"a.b": []})).dags["a.b"].seconds == 125


@pytest.mark.parametrize(("seconds", "distrusted"), [(0.12, True), (12, False), (1200, False), (1201, True), (0, True)])
def test_a_mean_over_tenfold_off_the_database_is_distrusted(seconds, distrusted):
    verdicts = judge_statsd(timers(dag_timer("etl"), task_timer("etl.load"), seconds=seconds), airflow(etl=["load"]))
    samples = [*statsd_samples(verdicts), *statsd_task_samples("etl", verdicts.tasks["etl"])]
    assert catalog.DAG_MEAN_DURATION.sample(seconds, "etl", "statsd") in samples
    assert catalog.TASK_MEAN_DURATION.sample(seconds, "etl", "load", "statsd") in samples
    assert catalog.DAG_STATSD_RATIO.sample(seconds / 120, "etl") in samples
    assert (catalog.DAG_STATSD_DISTRUSTED.sample(1, "etl") in samples) == distrusted
    assert (catalog.TASK_STATSD_DISTRUSTED.sample(1, "etl", "load") in samples) == distrusted


def test_with_no_mean_in_the_database_there_is_no_ratio_and_no_distrust():
    never_ran = judge(airflow_facts(dag_facts(structure=structure({"load": []}))))
    verdicts = judge_statsd(timers(dag_timer("etl"), task_timer("etl.load")), never_ran)
    assert verdicts.dags["etl"] == verdicts.tasks["etl"]["load"] == (100, None, False)


def test_a_timer_with_no_run_in_the_window_has_no_mean_but_is_counted():
    facts = StatsdFacts({dag_timer("etl"): Total(), task_timer("etl.load"): Total()}, frozenset([dag_timer("etl")]))
    verdicts = judge_statsd(facts, airflow(etl=["load"]))
    assert (verdicts.dags, verdicts.tasks) == ({}, {})
    samples = list(statsd_samples(verdicts))
    assert catalog.STATSD_TIMERS.sample(2) in samples
    assert catalog.STATSD_TIMERS_WITHOUT_QUANTILE.sample(1) in samples


def test_without_airflow_nothing_is_matched():
    with pytest.raises(SourceError, match="Airflow's database"):
        judge_statsd(timers(dag_timer("etl")), None)


@pytest.mark.parametrize("flattened", [False, True])
def test_what_real_airflows_sent_matches_their_own_databases(recording, flattened):
    totals = {}
    for line in gzip.decompress((FOLDER / recording.release / "statsd-timers.txt.gz").read_bytes()).decode().split():
        dag, task_ids, ms = re.match(
            r"airflow\.(?:dagrun\.duration\.success\.(.+)|dag\.(.+)\.duration):(.+)\|", line
        ).groups()
        ids = re.sub(r"\W", "_", dag or task_ids) if flattened else dag or task_ids
        found = Timer("dag" if dag else "task", ids, flattened)
        totals[found] = totals.get(found, Total()).plus(Total(1, float(ms) / 1000))
    with closing(AirflowReader(AirflowSettings(database_url=recording.url), lambda: recording.now)) as reader:
        verdicts = judge_statsd(StatsdFacts(totals, frozenset()), judge(reader.read()))

    assert verdicts.ambiguous_timers == ()
    # That DAG's file was deleted after it ran.
    assert [ids for ids in verdicts.unknown_timers if not ids.startswith("file_removed")] == []
    assert len(verdicts.dags) + sum(map(len, verdicts.tasks.values())) + len(verdicts.unknown_timers) == len(totals)
    assert [mean.ratio for mean in verdicts.dags.values()] == pytest.approx([1] * len(verdicts.dags), rel=0.05)
