"""The rules that watch the monitoring itself. Grafana always sends these: our own chat may be what is broken."""

from alerting.rules.queries import JobQueries, quoted
from alerting.rules.rule import Panel, Rule
from exporter.metrics import catalog
from exporter.problems.panels import ONCALL_UID

_LIVE_OR_BLIND = Panel(ONCALL_UID, 1)


def watchdog(job: JobQueries) -> Rule:
    return Rule(
        name="AirflowOncallDown",
        severity="critical",
        # Not `up`, which is 1 for a target that is some other program, or whose series are dropped.
        query=f"absent({job.series(catalog.SOURCE_UP)}) or {job.all_clear()}",
        # After a failed query there are no labels to take the job from.
        summary="Nothing is watching Airflow: no data from job {{ " + quoted(job.job) + " }}",
        description="airflow-oncall is down or is not scraped under this job, or Grafana cannot query the datasource."
        " Failures go unnoticed until this is fixed. Check the process, then the scraper's page of targets.",
        panel=_LIVE_OR_BLIND,
        pending="2m",
        when_unknown="Alerting",
    )


def monitoring_rules(job: JobQueries) -> list[Rule]:
    return [
        watchdog(job),
        Rule(
            name="AirflowOncallBlind",
            severity="critical",
            query=job.problems(f"1 - {job.folded(catalog.SOURCE_UP)}"),
            summary="{{ $labels.job }} cannot read its source {{ $labels.source }}",
            description="No replica can, so trouble there goes unnoticed. For the cause: airflow-oncall doctor",
            panel=_LIVE_OR_BLIND,
            pending="2m",
        ),
        Rule(
            name="AirflowOncallOutboxStalled",
            severity="critical",
            query=job.problems(job.per_replica(catalog.OUTBOX_STALLED)),
            summary="Chat messages are held up on {{ $labels.instance }}",
            description="They are kept and tried again, but nobody hears of failures meanwhile: watch the dashboard."
            " For the cause: airflow-oncall doctor",
            panel=_LIVE_OR_BLIND,
        ),
        Rule(
            name="AirflowOncallUndeliverable",
            severity="warning",
            query=job.problems(job.per_replica(catalog.OUTBOX_UNDELIVERABLE)),
            summary="Chat messages were given up on {{ $labels.instance }}",
            description="{{ humanize $values.A.Value }} in the last 24 h. The service's log has the chat's answers."
            " Check the dashboard for failures that nobody was told of.",
            panel=_LIVE_OR_BLIND,
        ),
        Rule(
            name="AirflowOncallStateUnusable",
            severity="critical",
            query=job.problems(f"1 - {job.per_replica(catalog.STATE_UP)}"),
            summary="The state file cannot be used on {{ $labels.instance }}",
            description="No failure can be announced in chat: watch the dashboard."
            " Check the free space and the permissions of state_dir; the service's log has the cause.",
            panel=_LIVE_OR_BLIND,
            pending="2m",
        ),
        Rule(
            name="AirflowOncallRotaBroken",
            severity="warning",
            query=job.problems(f"1 - {job.per_replica(catalog.ROTA_OK)}"),
            summary="The rota cannot be read on {{ $labels.instance }}",
            description="The last good one is in use, if there was one, so the wrong person may be mentioned."
            " For the cause: airflow-oncall rota",
            panel=Panel(ONCALL_UID, 2),
            pending="2m",
        ),
    ]
