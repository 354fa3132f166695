"""One rule for each of the exporter's verdicts. No threshold is written here."""

from alerting.rules.queries import JobQueries
from alerting.rules.rule import Panel, Rule
from exporter.metrics import catalog
from exporter.problems.panels import LONG_RUNNING_UID, ONCALL_UID
from exporter.verdicts.model import FailureStatus, StuckReason


def verdict_rules(job: JobQueries) -> list[Rule]:
    return [*_failures(job), *_standstills(job), *_durations(job), _stale_metric(job)]


def _failures(job: JobQueries) -> list[Rule]:
    unfinished = job.series(catalog.RUN_FAILURE_INFO, status=FailureStatus.UNFINISHED)
    return [
        Rule(
            name="AirflowDagFailing",
            severity="critical",
            query=job.problems(job.folded(catalog.DAG_FAILING), "airflow"),
            summary="DAG {{ $labels.dag_id }} is failing",
            description="Its newest finished run failed, or is green with a failed task."
            " The panel names the task and links to its log. Fix the cause, then clear the task.",
            panel=Panel(ONCALL_UID, 10),
        ),
        Rule(
            name="AirflowTaskFailed",
            severity="critical",
            query=job.problems(f"{job.folded(catalog.TASK_FAILED)} and on (dag_id, run_id) {unfinished}", "airflow"),
            summary="Task {{ $labels.task_id }} of DAG {{ $labels.dag_id }} failed",
            description="It has no retries left, and run {{ $labels.run_id }} is still going."
            " Read the task's log, fix the cause, then clear the task.",
            panel=Panel(ONCALL_UID, 10),
        ),
        Rule(
            name="AirflowImportError",
            severity="warning",
            query=job.problems(job.folded(catalog.IMPORT_ERROR_INFO), "airflow"),
            summary="Airflow cannot import {{ $labels.file }}",
            description="The DAGs in this file do not run. Airflow's home page shows the traceback.",
            panel=Panel(ONCALL_UID, 17),
            pending="2m",
        ),
    ]


def _standstills(job: JobQueries) -> list[Rule]:
    silent = f"on (job) {job.folded(catalog.SCHEDULER_SILENT)} > 0"
    scheduled = job.folded(catalog.TASK_STUCK, reason=StuckReason.SCHEDULED)
    return [
        Rule(
            name="AirflowSchedulerSilent",
            severity="critical",
            query=job.problems(job.folded(catalog.SCHEDULER_SILENT), "airflow"),
            summary="The scheduler of {{ $labels.job }} is silent",
            description="No scheduler has a recent heartbeat, so no run or task starts."
            " Read the end of the scheduler's log, and restart it.",
            panel=Panel(ONCALL_UID, 9),
        ),
        Rule(
            name="AirflowQueueStalled",
            severity="critical",
            query=job.problems(job.folded(catalog.QUEUE_STALLED), "airflow"),
            summary="Nothing starts from queue {{ $labels.queue }}",
            description="Tasks are queued and no worker takes them, so Airflow may soon fail them."
            " Check that a worker listens on this queue and can reach the broker.",
            panel=Panel(LONG_RUNNING_UID, 20),
        ),
        Rule(
            name="AirflowTooFewWorkers",
            severity="critical",
            query=job.problems(job.folded(catalog.WORKERS_SHORT), "workers"),
            summary="{{ $labels.job }} has too few workers",
            description="Fewer workers are alive than workers.minimum. Find out why one stopped, and start it again.",
            panel=Panel(ONCALL_UID, 8),
            pending="2m",
        ),
        Rule(
            name="AirflowTaskStuck",
            severity="warning",
            query=job.problems(f"{job.folded(catalog.TASK_STUCK)} unless ({scheduled} and {silent})", "airflow"),
            summary="Task {{ $labels.task_id }} of DAG {{ $labels.dag_id }} is stuck: {{ $labels.reason }}",
            description="For {{ humanizeDuration $values.A.Value }}, in run {{ $labels.run_id }}."
            " If it is running, see whether its log still moves, and clear it if not."
            " If it has not started, check its pool, its queue and the DAG's limits on concurrency.",
            panel=Panel(ONCALL_UID, 11),
            pending="2m",
        ),
        Rule(
            name="AirflowDagOverdue",
            severity="warning",
            query=job.problems(f"{job.folded(catalog.DAG_OVERDUE)} unless {silent}", "airflow"),
            summary="DAG {{ $labels.dag_id }} has not started",
            description="Its run was due {{ humanizeDuration $values.A.Value }} ago, and the scheduler is alive."
            " Look for the DAG in the logs of the scheduler and the DAG processor.",
            panel=Panel(ONCALL_UID, 12),
            pending="2m",
        ),
    ]


def _durations(job: JobQueries) -> list[Rule]:
    explain = " To see where the time goes: airflow-oncall explain {{ $labels.dag_id }}"
    return [
        Rule(
            name="AirflowDagRunningLong",
            severity="warning",
            query=job.problems(job.folded(catalog.DAG_LONG_RUNNING), "airflow"),
            summary="DAG {{ $labels.dag_id }} is running long",
            description="A run has passed the DAG's limit." + explain,
            panel=Panel(LONG_RUNNING_UID, 7),
        ),
        Rule(
            name="AirflowDagAboutToOverrun",
            severity="warning",
            query=job.problems(job.folded(catalog.DAG_ABOUT_TO_OVERRUN), "airflow"),
            summary="DAG {{ $labels.dag_id }} is about to overrun its schedule",
            description="A run is expected to end after the next is due, which will then wait or overlap." + explain,
            panel=Panel(LONG_RUNNING_UID, 7),
        ),
        Rule(
            name="AirflowDagGettingSlower",
            severity="info",
            query=job.problems(job.folded(catalog.DAG_GETTING_SLOWER), "airflow"),
            summary="DAG {{ $labels.dag_id }} is getting slower",
            description="Its recent runs take markedly longer than its earlier ones." + explain,
            panel=Panel(LONG_RUNNING_UID, 13),
        ),
    ]


def _stale_metric(job: JobQueries) -> Rule:
    return Rule(
        name="AirflowMetricStale",
        severity="warning",
        query=job.problems(job.folded(catalog.PRODUCT_METRIC_STALE), "freshness"),
        summary="Metric {{ $labels.metric }} of project {{ $labels.project }} is stale",
        description="Its data is later than expected, or missing. Check the DAG that loads it, then that DAG's input.",
        panel=Panel(ONCALL_UID, 13),
    )
