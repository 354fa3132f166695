"""The table of kinds. No other file decides how urgent a problem is. Lists show the kinds in this order."""

from exporter.problems.kind import About, Kind, Severity
from exporter.problems.panels import Panel

_EXPLAIN = " To see where the time goes: airflow-oncall explain {subject}"

BLIND = Kind(
    name="blind",
    severity=Severity.PAGE,
    about=About.SOURCE,
    title="Monitoring is blind: it cannot read {subject}",
    recovery="Monitoring can read {subject} again",
    runbook="Trouble there goes unnoticed. For the cause: airflow-oncall doctor",
    advice="It fires when no replica can read the source. The service tries again by itself.",
    panel=Panel.MONITORING,
    rule="AirflowOncallBlind",
    pending="2m",
    source="",
)
SCHEDULER = Kind(
    name="scheduler",
    severity=Severity.PAGE,
    about=About.INSTALLATION,
    title="The scheduler is silent",
    recovery="The scheduler is back",
    runbook="No scheduler has a recent heartbeat, so no run or task starts."
    " Read the end of the scheduler's log, and restart it.",
    panel=Panel.PROCESSES,
    rule="AirflowSchedulerSilent",
)
WORKERS = Kind(
    name="workers",
    severity=Severity.PAGE,
    about=About.INSTALLATION,
    title="Too few workers",
    recovery="There are enough workers again",
    runbook="Fewer workers are alive than workers.minimum. Find out why one stopped, and start it again.",
    panel=Panel.WORKERS,
    rule="AirflowTooFewWorkers",
    pending="2m",
    source="workers",
)
QUEUE = Kind(
    name="queue",
    severity=Severity.PAGE,
    about=About.QUEUE,
    title="Queue {subject} has stalled",
    recovery="Queue {subject} has no stalled tasks now: they started, or Airflow failed them",
    runbook="Tasks are queued and no worker takes them, so Airflow may soon fail them."
    " Check that a worker listens on this queue and can reach the broker.",
    advice="On Kubernetes, look for pods that are `Pending`. A misspelt `queue` on a task has the same effect.",
    panel=Panel.OLDEST_QUEUED,
    rule="AirflowQueueStalled",
    may_end_badly=True,
)
FAILING = Kind(
    name="failing",
    severity=Severity.PAGE,
    about=About.DAG,
    title="{subject} is failing",
    recovery="{subject} has recovered",
    runbook="Its newest finished run failed, or is green with a failed task."
    " The panel names the task and links to its log. Fix the cause, then clear the task.",
    advice="A failed run with no failed task hit `dagrun_timeout` or was marked by hand."
    " If the run is not needed, mark it as a success.",
    panel=Panel.FAILED_RUNS,
    rule="AirflowDagFailing",
    shares="failure",
)
FAILED_TASK = Kind(
    name="failed task",
    severity=Severity.PAGE,
    about=About.DAG,
    title="{subject} has a failed task",
    recovery="{subject} has recovered",
    runbook="The task has no retries left, and its run is still going."
    " Read the task's log, fix the cause, then clear the task.",
    advice="A log that just stops points to a killed process, often for lack of memory.",
    panel=Panel.FAILED_RUNS,
    rule="AirflowTaskFailed",
    shares="failure",
)
IMPORT_ERROR = Kind(
    name="import error",
    severity=Severity.NOTICE,
    about=About.FILE,
    title="{subject} cannot be imported",
    recovery="{subject} has no import error any more",
    runbook="The DAGs in this file do not run. Airflow's home page shows the traceback.",
    panel=Panel.OBSTACLES,
    rule="AirflowImportError",
    pending="2m",
)
STUCK = Kind(
    name="stuck",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="{subject} has a stuck task",
    recovery="{subject} is no longer stuck",
    runbook="If the task is running, see whether its log still moves, and clear it if not."
    " If it has not started, check its pool, its queue and the DAG's limits on concurrency.",
    advice="""\
Stop the old process before you clear a running task, or the work can run twice. The panel gives the reason:

| Reason | Do |
|---|---|
| `leftover` | stop the task and mark it as failed, unless its result is still needed |
| `no_heartbeat` | see whether its worker is alive, and clear it |
| `queued` | start a worker for its queue |
| `pool_full` | end the tasks that hold the slots, or enlarge the pool |
| `scheduled` | raise `parallelism` or the DAG's or task's own limit, or end what fills it |
| `too_long` | look for locks in the database that it uses; stop and clear it; set `execution_timeout` |""",
    panel=Panel.STUCK_TASKS,
    rule="AirflowTaskStuck",
    pending="2m",
    per_run=True,
    may_end_badly=True,
)
RUNNING_LONG = Kind(
    name="running long",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="{subject} is running long",
    recovery="{subject} is no longer running long",
    runbook="A run has passed the DAG's limit." + _EXPLAIN,
    panel=Panel.RUNS_IN_PROGRESS,
    rule="AirflowDagRunningLong",
    task_moves_on=True,
    per_run=True,
    may_end_badly=True,
)
OVERDUE = Kind(
    name="overdue",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="{subject} has not started",
    recovery="{subject} is no longer overdue",
    runbook="Its run is due, and the scheduler is alive."
    " Look for the DAG in the logs of the scheduler and the DAG processor.",
    panel=Panel.RUNNING_AND_OVERDUE,
    rule="AirflowDagOverdue",
    pending="2m",
)
MISSING_METRIC = Kind(
    name="missing metric",
    severity=Severity.NOTICE,
    about=About.METRIC,
    title="{subject} has no data",
    recovery="{subject} is fresh again",
    runbook="Its data is later than expected, or missing. Check the DAG that loads it, then that DAG's input.",
    panel=Panel.LATE_METRICS,
    rule="AirflowMetricStale",
    source="freshness",
    shares="metric",
    stage=1,
    mentions_by_day=True,
)
STALE_METRIC = Kind(
    name="stale metric",
    severity=Severity.NOTICE,
    about=About.METRIC,
    title="{subject} is late",
    recovery="{subject} is fresh again",
    runbook=MISSING_METRIC.runbook,
    panel=Panel.LATE_METRICS,
    rule="AirflowMetricStale",
    source="freshness",
    shares="metric",
    stage=1,
    mentions_by_day=True,
)
AT_RISK = Kind(
    name="at risk",
    severity=Severity.NOTICE,
    about=About.METRIC,
    title="{subject} is at risk of being late",
    recovery="{subject} is no longer at risk",
    runbook="The DAG that produces it is not expected to finish by its deadline."
    " To see what it waits for: airflow-oncall explain '{subject}'",
    panel=Panel.LATE_METRICS,
    rule="AirflowMetricAtRisk",
    source="freshness",
    shares="metric",
    mentions_by_day=True,
)
TO_CLEAR = Kind(
    name="to clear",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="Runs that failed because of {subject} need clearing",
    recovery="All that {subject} held up has recovered",
    runbook="It has been fixed or is running again, but a failed run does not restart by itself."
    " For the runs, in order, and the commands: airflow-oncall explain {subject}",
    panel=Panel.FAILED_RUNS,
    rule="AirflowRunsToClear",
    shares="to_clear",
    aftermath=True,
)
CATCHING_UP = Kind(
    name="catching up",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="The DAGs after {subject} are behind",
    recovery=TO_CLEAR.recovery,
    runbook="It has been cleared, or is later than usual. What waits for it goes on by itself." + _EXPLAIN,
    panel=Panel.RUNNING_AND_OVERDUE,
    rule="AirflowDagsCatchingUp",
    shares="to_clear",
    may_end_badly=True,
    aftermath=True,
)
HELD_UP = Kind(
    name="held up",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="{subject} is held up",
    recovery="{subject} is no longer held up",
    runbook="It waits, or has not started, because of another DAG. To find which: airflow-oncall explain {subject}",
    panel=Panel.RUNNING_AND_OVERDUE,
    rule="AirflowDagHeldUp",
    may_end_badly=True,
)
ABOUT_TO_OVERRUN = Kind(
    name="about to overrun",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="{subject} is about to overrun its schedule",
    recovery="{subject} is no longer about to overrun its schedule",
    runbook="A run is expected to end after the next is due, which will then wait or overlap." + _EXPLAIN,
    panel=Panel.RUNS_IN_PROGRESS,
    rule="AirflowDagAboutToOverrun",
    may_end_badly=True,
)
GETTING_SLOWER = Kind(
    name="getting slower",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="{subject} is getting slower",
    recovery="{subject} is no longer getting slower",
    runbook="Its recent runs take markedly longer than its earlier ones." + _EXPLAIN,
    advice="A step points to a change of code or data, and a slope to growing input. It becomes usual in time.",
    panel=Panel.GETTING_SLOWER,
    rule="AirflowDagGettingSlower",
    may_end_badly=True,
)
ROTA = Kind(
    name="rota",
    severity=Severity.NOTICE,
    about=About.INSTALLATION,
    title="The {subject} is broken",
    recovery="The {subject} has no fault any more",
    runbook="The last good one is in use, if there was one, so the wrong person may be mentioned."
    " For the cause: airflow-oncall rota",
    panel=Panel.ON_DUTY,
    rule="AirflowOncallRotaBroken",
    pending="2m",
    source="",
)
BLOCKED = Kind(
    name="blocked",
    severity=Severity.INFO,
    about=About.DAG,
    title="{subject} waits at max_active_runs",
    recovery="{subject} no longer waits at max_active_runs",
    runbook="Its next run starts when an earlier one ends.",
    panel=Panel.RUNNING_AND_OVERDUE,
)
UNKNOWN = Kind(
    name="unknown",
    severity=Severity.INFO,
    about=About.DAG,
    title="{subject} cannot be judged in full",
    recovery="{subject} can be judged again",
    runbook="Look at the DAG in Airflow: a run that fails to start there would go unnoticed.",
    panel=Panel.RUNNING_AND_OVERDUE,
)

KINDS = {kind.name: kind for kind in list(globals().values()) if isinstance(kind, Kind)}
