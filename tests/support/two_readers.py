"""Compares what the REST API's reader makes of an Airflow with what the database's does."""

from dataclasses import replace

from exporter.evaluate import Judge, evaluate
from exporter.feed import Reading
from exporter.model.facts import Release
from exporter.model.gaps import Fact
from exporter.settings import HOUR
from exporter.sources.airflow_api.reader import ApiReader
from exporter.sources.airflow_common.settings import AirflowSettings
from exporter.thresholds import VerdictSettings

LINKS = AirflowSettings(api_url="https://airflow.example.org")


def problems(facts, judge=None):
    verdicts = (judge or Judge(VerdictSettings(), LINKS)).judge(facts)
    return list(evaluate(Reading("airflow", verdicts, error=None, tried=True)).problems)


def told(facts):
    """Each problem by its id, with all that a person is told of it."""
    return {each.id: (each.cause, each.holds_up, each.detail, each.url) for each in problems(facts)}


def later(facts, seconds):
    """As if nothing had moved but the clock, the heartbeats and the pokes."""
    now = facts.now + seconds
    return replace(
        facts,
        now=now,
        scheduler_heartbeat=now,
        processor_heartbeat=facts.processor_heartbeat and now,
        last_parsed=now,
        bundles_parsed=dict.fromkeys(facts.bundles_parsed, now),
        active_tasks=tuple(
            task._replace(heartbeat=task.heartbeat and now, resumes_by=None) for task in facts.active_tasks
        ),
    )


def history(facts):
    """Each run and its tasks, without what docs/rest-api.md says that the API cannot tell."""
    shows_queueing = facts.release is Release.V3
    return {
        (dag_id, run.run_id): (
            run._replace(
                id=0,
                clears=bool(run.clears),
                queued=run.queued if shows_queueing else None,
                # Airflow 2's database has a pickle where its API has JSON, so the hashes differ.
                conf_hash=run.conf_hash and 1,
            ),
            dag.tasks.get(run.id),
        )
        for dag_id, dag in facts.dags.items()
        for run in dag.runs
    }


def api_reader(api, **options):
    return ApiReader(AirflowSettings(**api.settings), **options)


def filled(api):
    """A reader that has read every DAG's history."""
    reader = api_reader(api, fill_for=HOUR)
    reader.read()
    return reader


def refresh(api, reader, times=1):
    for _ in range(times):
        api.advance()
        facts = reader.read()
    return facts


def unknown(facts):
    """The DAGs whose runs cannot be read."""
    return {dag_id for dag_id, dag in facts.dags.items() if dag.runs_unknown}


def failing(facts):
    verdicts = Judge(VerdictSettings(), LINKS).judge(facts)
    return {dag_id for dag_id, verdict in verdicts.dags.items() if verdict.streak}


def assert_reads_the_login_scene(facts, release, *, as_viewer):
    """Holds a read to what tests/live/two_logins.py has set up, whether the web server is real or recorded."""
    broken = {"amer", "apac", "emea"}
    assert set(facts.dags) == {"etl", "revenue", "wide", *broken, *(["billing"] if as_viewer else [])}
    assert {dag_id: dag.doubt for dag_id, dag in facts.dags.items() if dag.doubt} == {}
    assert failing(facts) == ({"etl", "billing"} if as_viewer else {"etl"})
    etl, wide = facts.dags["etl"], facts.dags["wide"]
    assert [run.run_id for run in etl.runs] == ["reload/2026-12-31", "first"]
    assert [task.state for task in etl.tasks[etl.runs[0].id]] == ["success", "failed"]
    assert len(wide.tasks[wide.runs[0].id]) == 120
    assert sorted(task.task_id for task in facts.active_tasks) == ["part_118", "part_119"]
    assert facts.asset_producers["s3://lake/orders"] == (("etl", "ingest"),)

    (fault,) = facts.import_errors
    assert fault.message == "ModuleNotFoundError: No module named 'no_such_module'"
    assert {dag_id for dag_id, dag in facts.dags.items() if dag.dag.broken_file == fault.file} == broken
    assert facts.gone_dags == ()
    assert [pool.name for pool in facts.pools] == ([] if release == "2.7" else ["default_pool"])
    lacking = {Fact.POOLS: release == "2.7", Fact.HIDDEN_DAGS: not as_viewer}
    assert {fact for fact, gap in facts.gaps.items() if gap.grant} == {fact for fact in lacking if lacking[fact]}
