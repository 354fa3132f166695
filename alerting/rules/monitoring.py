"""The alert rules for faults of airflow-oncall itself, which a broken service cannot report on its own."""

from alerting.rules.queries import JobQueries, quoted
from alerting.rules.rule import Rule
from dashboards.kit.promql import LAST_SCRAPE_WITHIN
from exporter.metrics import catalog
from exporter.problems.kind import Severity
from exporter.problems.panels import Panel


def watchdog(job: JobQueries) -> Rule:
    # Do not use `up`: it is also 1 if the target is some other program, or if our series are dropped.
    scraped = job.series(catalog.SOURCE_UP)
    return Rule(
        name="AirflowOncallDown",
        query=f"absent({scraped}) or absent_over_time({scraped}[{LAST_SCRAPE_WITHIN}])",
        labels=(),
        severity=Severity.PAGE,
        # The job is written out, because an alert from a failed query has no labels to take it from.
        summary="Nothing is watching Airflow: no data from job {{ " + quoted(job.job) + " }}",
        description="airflow-oncall is down or is not scraped under this job, or the store cannot be queried."
        " Failures go unnoticed until this is fixed. Check the process, then the scraper's page of targets.",
        advice="If the job was renamed or retired, [remove its rules](dashboards.md#removing-a-jobs-rules).",
        panel=Panel.MONITORING,
        pending="2m",
        is_watchdog=True,
    )


def _nobody_announces(job: JobQueries, announces: bool) -> Rule:
    query = job.sources_readable()
    if not announces:
        # The rules may be built without the service's config. So also alert if it sent notifications in the last day.
        query += f" and on (job) count_over_time({job.series(catalog.ANNOUNCING)}[1d])"
    announcing, state_up = job.series(catalog.ANNOUNCING), job.series(catalog.STATE_UP)
    return Rule(
        name="AirflowOncallNotAnnouncing",
        # An unusable state has its own rule.
        query=f"{query} unless on (job) {announcing} == 1 unless on (job) {state_up} == 0",
        labels=(),
        severity=Severity.PAGE,
        summary="No replica of {{ $labels.job }} announces failures",
        description="No failure will be posted or paged: the replica with the chat and the receivers is down, or all"
        " are on standby. Watch the dashboard."
        " Start that replica, or read in a standby's log why it does not take over.",
        advice="If you removed `chat` and `receivers` on purpose, deliver the rules again;"
        " the alert then ends within a day.",
        panel=Panel.MONITORING,
        pending="2m",
    )


def monitoring_rules(job: JobQueries, announces: bool) -> list[Rule]:
    return [
        watchdog(job),
        _nobody_announces(job, announces),
        Rule(
            name="AirflowOncallOutboxStalled",
            query=f"{job.per_replica(catalog.OUTBOX_STALLED)} > 0",
            labels=("instance",),
            severity=Severity.PAGE,
            summary="Chat messages cannot be delivered from {{ $labels.instance }}",
            description="They are kept and retried, but until then no failure reaches the chat: watch the dashboard."
            " For the cause: airflow-oncall doctor",
            advice="Renew the token, invite the bot back, or wait for the chat to recover.",
            panel=Panel.MONITORING,
        ),
        Rule(
            name="AirflowOncallUndeliverable",
            query=f"{job.per_replica(catalog.OUTBOX_UNDELIVERABLE)} > 0",
            labels=("instance",),
            severity=Severity.NOTICE,
            summary="Undeliverable chat messages were dropped on {{ $labels.instance }}"
            "{{ with $value }}: {{ humanize . }} in 24 h{{ end }}",
            description="The service's log has the chat service's errors."
            " Check the dashboard for failures that were never posted.",
            advice="The alert ends a day after the last such message.",
            panel=Panel.MONITORING,
        ),
        Rule(
            name="AirflowOncallReceiverDown",
            query=f"{job.folded(catalog.RECEIVER_UP, ['instance', 'receiver'])} == 0",
            labels=("instance", "receiver"),
            severity=Severity.PAGE,
            summary="The receiver {{ $labels.receiver }} does not work on {{ $labels.instance }}",
            description="Its alerts are kept and retried, but until then it notifies nobody: watch the dashboard."
            " The service's log has the cause. To check it: airflow-oncall doctor",
            advice="See [when a receiver is down](paging.md#when-a-receiver-is-down).",
            panel=Panel.MONITORING,
            pending="2m",
        ),
        Rule(
            name="AirflowOncallStateUnusable",
            query=f"{job.per_replica(catalog.STATE_UP)} == 0",
            labels=("instance",),
            severity=Severity.PAGE,
            summary="The state cannot be used on {{ $labels.instance }}",
            description="No failure can be announced: watch the dashboard. The service's log has the cause."
            " Check the free space and the permissions of state_dir, or the database at state_url.",
            panel=Panel.MONITORING,
            pending="2m",
        ),
    ]
