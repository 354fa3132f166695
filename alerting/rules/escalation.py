"""The alert rule that sends an unacknowledged page to a further contact point, such as a phone or e-mail."""

from alerting.rules.queries import SAME_PROBLEM, JobQueries
from alerting.rules.rule import Rule
from exporter.metrics import catalog
from exporter.problems.kind import Severity
from exporter.problems.panels import Panel

ESCALATION = "AirflowPageUnacknowledged"


def escalation_rule(job: JobQueries, seconds: float) -> Rule:
    waited = f"({job.folded(catalog.PROBLEM_UNACKNOWLEDGED, ['kind', 'subject'])} >= {seconds:.0f})"
    owners = job.folded(catalog.PROBLEM_INFO, ["kind", "subject", "owner"])
    # Keep the alert while its source cannot be read, although the problem's owner is then unknown.
    with_owner = f"({owners} * {SAME_PROBLEM} group_left () {waited} or {SAME_PROBLEM} {waited})"
    # A replica with a state of its own never sees the acknowledgement, so one replica that has seen it is enough. But a
    # replica that publishes both gauges has another run of the DAG that is still unacknowledged.
    unanswered = job.series(catalog.PROBLEM_UNACKNOWLEDGED)
    answered = f"({job.series(catalog.PROBLEM_ACKNOWLEDGED)} unless on (job, instance, kind, subject) {unanswered})"
    return Rule(
        name=ESCALATION,
        query=job.unless_silenced(f"{with_owner} unless {SAME_PROBLEM} {answered}"),
        labels=("kind", "subject", "owner"),
        severity=Severity.PAGE,
        summary="Nobody has acknowledged {{ $labels.subject }} ({{ $labels.kind }})"
        "{{ with $value }} for {{ humanizeDuration . }}{{ end }}",
        description="The person on duty was mentioned in the chat, and has not answered within escalate_after."
        " Reply ack in the thread to take it.",
        advice="It notifies only where [escalation is set up](dashboards.md#escalating-to-a-phone).",
        panel=Panel.ON_DUTY,
    )
