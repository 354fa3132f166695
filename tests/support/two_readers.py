"""Compares what the REST API's reader makes of an Airflow with what the database's does."""

from dataclasses import replace

from exporter.checks.judge import Judge
from exporter.evaluate import evaluate
from exporter.feed import Reading
from exporter.model.facts import Release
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


def failing(facts):
    verdicts = Judge(VerdictSettings(), LINKS).judge(facts)
    return {dag_id for dag_id, verdict in verdicts.dags.items() if verdict.streak}
