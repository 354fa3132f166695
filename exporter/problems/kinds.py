"""Defines every kind of problem, with its severity, title, runbook and alert rule.

Lists of problems show the kinds in the order of this file. A kind's runbook also describes its alert rule, so it must
be true of every problem of the kind. A check that knows more gives its problem an `own_runbook`.
"""

from exporter.problems.kind import About, Kind, Severity
from exporter.problems.panels import Panel

_EXPLAIN = " To see where the time goes: airflow-oncall explain {subject}"

BLIND = Kind(
    name="blind",
    severity=Severity.PAGE,
    about=About.SOURCE,
    title="Monitoring is blind: it cannot read {subject}",
    recovery="Monitoring can read {subject} again",
    runbook="Until this source can be read again, the problems that it would show raise no alert."
    " For the cause: airflow-oncall doctor",
    advice="The alert fires when no replica can read the source. The service tries again by itself.",
    panel=Panel.MONITORING,
    rule="AirflowOncallBlind",
    pending="2m",
    source="",
)
CHECK_FAILED = Kind(
    name="check failed",
    severity=Severity.PAGE,
    about=About.INSTALLATION,
    title="Monitoring cannot check {subject}",
    recovery="Monitoring can check {subject} again",
    runbook="Problems that this check would find raise no alert, so look at Airflow yourself."
    " For the cause: airflow-oncall status",
    panel=Panel.MONITORING,
    advice="Either requests to Airflow fail, or a check has raised an exception. An exception is a bug in"
    " airflow-oncall: report it, with the traceback from the service's log.",
    rule="AirflowOncallCheckFailed",
    pending="2m",
)
SCHEDULER = Kind(
    name="scheduler",
    severity=Severity.PAGE,
    about=About.INSTALLATION,
    title="The scheduler is silent",
    recovery="The scheduler is back",
    runbook="The scheduler has no recent heartbeat, so no run or task starts. Read the end of its log, and restart it.",
    panel=Panel.PROCESSES,
    rule="AirflowSchedulerSilent",
)
SCHEDULER_IDLE = Kind(
    name="scheduler idle",
    severity=Severity.PAGE,
    about=About.INSTALLATION,
    title="The scheduler starts no runs",
    recovery="The scheduler starts runs again",
    runbook="The scheduler has a heartbeat, yet many DAGs are overdue and none has started."
    " Check that use_job_schedule is on, read its log, and restart it.",
    panel=Panel.PROCESSES,
    rule="AirflowSchedulerIdle",
    pending="2m",
)
TRIGGERER = Kind(
    name="triggerer",
    severity=Severity.PAGE,
    about=About.INSTALLATION,
    title="The triggerer is silent",
    recovery="Nothing waits for a silent triggerer any more",
    runbook="No deferred task can resume, and no asset is watched."
    " Read the end of the triggerer's log, and restart it.",
    panel=Panel.PROCESSES,
    rule="AirflowTriggererSilent",
)
DAG_PROCESSOR = Kind(
    name="DAG processor",
    severity=Severity.PAGE,
    about=About.INSTALLATION,
    title="The DAG processor is silent",
    recovery="The DAG processor is back",
    runbook="Changes to DAG files take no effect, callbacks do not run, and Airflow 2 soon makes all DAGs inactive."
    " Read the end of the DAG processor's log, and restart it.",
    advice="Before Airflow 3 the DAG processor is part of the scheduler by default."
    " If a bundle is named, look at its source and at the processor that serves it.",
    panel=Panel.PROCESSES,
    rule="AirflowDagProcessorSilent",
)
DAGS_GONE = Kind(
    name="DAGs gone",
    severity=Severity.PAGE,
    about=About.INSTALLATION,
    title="Many DAGs have disappeared",
    recovery="The DAGs that disappeared are back",
    runbook="Airflow no longer finds these DAGs, so they do not run."
    " Check the last deployment, the volume or git-sync of the DAG folder, and .airflowignore.",
    advice="If they were removed on purpose, silence this alert. Next time, pause DAGs before removing them.",
    rule="AirflowDagsGone",
    pending="2m",
)
WORKERS = Kind(
    name="workers",
    severity=Severity.PAGE,
    about=About.INSTALLATION,
    title="Too few workers",
    recovery="There are enough workers again",
    runbook="Fewer workers are alive than the setting workers.minimum. Find out why one stopped, and restart it.",
    panel=Panel.WORKERS,
    rule="AirflowTooFewWorkers",
    pending="2m",
    source="workers",
)
LOST_WORKER = Kind(
    name="lost worker",
    severity=Severity.PAGE,
    about=About.INSTALLATION,
    title="Worker {subject} was lost with its tasks",
    recovery="No task that was lost with {subject} is failing any more",
    runbook="Tasks of several DAGs lost their heartbeat on this host together, and Airflow failed them."
    " See whether the host was restarted, evicted, out of memory or cut off. Then clear the tasks.",
    advice="If the host was only cut off, make sure that the old processes have ended, or the work can run twice.",
    rule="AirflowWorkerLost",
)
QUEUE = Kind(
    name="queue",
    severity=Severity.PAGE,
    about=About.QUEUE,
    title="Queue {subject} has stalled",
    recovery="Queue {subject} has no stalled tasks now: they started, or Airflow failed them",
    runbook="Tasks are queued and no worker takes them, so Airflow may soon fail them."
    " Check that a worker listens on this queue, can reach the broker, and has a free slot.",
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
    runbook="The DAG's newest finished run failed, or is green with a failed task."
    " Read the log of the task that failed, if one did. Fix the cause, then clear the task or the run.",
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
    runbook="The task has no retries left. Its run is still going, or no later run replaces it."
    " Read the task's log, fix the cause, then clear the task.",
    advice="A log that just stops points to a killed process, often for lack of memory.",
    rule="AirflowTaskFailed",
    shares="failure",
)
PAUSED_BY_AIRFLOW = Kind(
    name="paused by Airflow",
    severity=Severity.PAGE,
    about=About.DAG,
    title="Airflow has paused {subject} for failing",
    recovery="{subject} is no longer paused",
    runbook="The DAG reached max_consecutive_failed_dag_runs, and will not run again by itself."
    " Fix the cause, clear the failed task, and unpause the DAG.",
    rule="AirflowDagPausedByAirflow",
    shares="failure",
    stage=1,
)
IMPORT_ERROR = Kind(
    name="import error",
    severity=Severity.NOTICE,
    about=About.FILE,
    title="{subject} cannot be imported",
    recovery="{subject} has no import error any more",
    runbook="The DAGs in this file do not run. Airflow's home page shows the traceback."
    " Fix the file or the module that it imports, or roll back the last deployment.",
    advice="This becomes a page once one of those DAGs has missed a run."
    " Files that fail for the same reason share one alert.",
    rule="AirflowImportError",
    pending="2m",
)
NOT_IMPORTED = Kind(
    name="not imported",
    severity=Severity.PAGE,
    about=About.DAG,
    title="{subject} cannot be imported, and has missed a run",
    recovery="{subject} can be imported again",
    runbook="Airflow's home page shows the traceback. Fix the DAG's file, or roll back the last deployment."
    " Without catchup, Airflow makes up only for the latest of the missed runs.",
    rule="AirflowDagNotImported",
    pending="2m",
)
DELETED = Kind(
    name="deleted",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="{subject} has disappeared",
    recovery="{subject} is back",
    runbook="The DAG's file is gone or no longer defines it, so the DAG does not run."
    " If it was removed on purpose, do nothing: this alert ends by itself.",
    rule="AirflowDagDeleted",
    pending="2m",
)
POOL = Kind(
    name="pool",
    severity=Severity.NOTICE,
    about=About.POOL,
    title="Pool {subject} holds up tasks",
    recovery="Pool {subject} no longer holds up tasks",
    runbook="Tasks have waited a long time for a slot in this pool."
    " Stop the tasks that hold its slots, enlarge the pool, or create it if it does not exist.",
    advice="Sensors in `poke` mode hold a slot while they wait."
    " A task that others overtake needs a higher `priority_weight`.",
    rule="AirflowPoolStalled",
    pending="2m",
)
PARALLELISM = Kind(
    name="parallelism",
    severity=Severity.NOTICE,
    about=About.INSTALLATION,
    title="The scheduler does not queue tasks that could start",
    recovery="The scheduler queues tasks again",
    runbook="If the number of running tasks has reached Airflow's parallelism, stop some or raise the setting."
    " If fewer are running, the executor has lost track of its slots: restart the scheduler.",
    rule="AirflowTasksNotQueued",
    pending="2m",
)
DEADLOCK = Kind(
    name="deadlock",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="{subject} is deadlocked",
    recovery="{subject} is no longer deadlocked",
    runbook="An earlier run waits for a place under max_active_runs, and the run that holds it waits for"
    " the earlier one. Clear the running run so that the earlier goes first, or raise max_active_runs.",
    rule="AirflowDagDeadlocked",
    pending="2m",
)
STUCK_RUNBOOKS = {
    "leftover": "Stop the task's process and mark the task as failed, unless its result is still needed.",
    "no_heartbeat": "See whether the task's worker is alive."
    " Stop the old process if there is one, then clear the task.",
    "queued": "Start a worker for the task's queue, or free a slot on one.",
    "pool_full": "End the tasks that hold the pool's slots, or enlarge the pool.",
    "scheduled": "Raise the limit or create the pool that the message names. If it names none, raise parallelism.",
    "no_triggerer": "Start a triggerer, or raise its capacity.",
    "earlier_run": "Fix the same task in the earlier run, or mark it as a success there.",
    "not_scheduled": "Look for the run in the scheduler's log.",
    "passed_over": "On Kubernetes, see whether the task's pod is Pending. If there is no pod, clear the task.",
    "too_long": "See whether the task's log still grows, and look for locks in the database that it uses."
    " Stop its process before you clear it, or the work can run twice.",
}
STUCK = Kind(
    name="stuck",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="{subject} has a stuck task",
    recovery="{subject} is no longer stuck",
    runbook="If the task is running, see whether its log still grows, and clear it if not."
    " If it has not started, check its pool, its queue and the DAG's limits on concurrency.",
    advice="| Reason | Do |\n|---|---|\n"
    + "\n".join(f"| `{reason}` | {steps} |" for reason, steps in STUCK_RUNBOOKS.items()),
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
    runbook="A run has lasted longer than the duration limit that airflow-oncall has for this DAG." + _EXPLAIN,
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
    runbook="A scheduled run is overdue. Look for the DAG in the logs of the scheduler and the DAG processor.",
    panel=Panel.RUNNING_AND_OVERDUE,
    rule="AirflowDagOverdue",
    pending="2m",
)
NOT_STARTING = Kind(
    name="not starting",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="Runs of {subject} do not start",
    recovery="Runs of {subject} no longer wait to start",
    runbook="The runs are not waiting for other work. Check the DAG's max_active_runs and start_date,"
    " and look for it in the scheduler's log.",
    rule="AirflowRunsNotStarting",
    pending="2m",
)
WAITING_FOR_ASSET = Kind(
    name="waiting for asset",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="{subject} waits for an asset",
    recovery="{subject} no longer waits for an asset",
    runbook="The DAG cannot start until the asset is updated. Check the task or system that produces the asset.",
    advice="A task that is skipped or marked as a success updates no asset, and a paused consumer misses the update.",
    rule="AirflowDagWaitsForAsset",
)
NOT_TRIGGERED = Kind(
    name="not triggered",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="{subject} has not been triggered",
    recovery="{subject} is no longer waiting to be triggered",
    runbook="The DAG has no schedule, and used to be triggered regularly."
    " Check whatever triggers it, or pause it if it is retired.",
    rule="AirflowDagNotTriggered",
    may_end_badly=True,
)
APPROVAL = Kind(
    name="approval",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="{subject} waits for a person",
    recovery="{subject} no longer waits for a person",
    runbook="A task asks for an approval or other input."
    " Answer it under Required Actions in Airflow, or tell whoever should.",
    rule="AirflowDagWaitsForPerson",
    per_run=True,
    may_end_badly=True,
)
SKIPPED = Kind(
    name="skipped",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="{subject} skips work that it should do",
    recovery="{subject} no longer skips work that it should do",
    runbook="A run is green, though some of its work was not done. Open the run in Airflow."
    " If a task was skipped, look at the branch, short circuit or soft_fail sensor before it.",
    advice="A run that is dated before `start_date` or after `end_date` gets no tasks. Trigger it for another date.",
    rule="AirflowTaskSkipped",
    may_end_badly=True,
)
MISSING_METRIC = Kind(
    name="missing metric",
    severity=Severity.NOTICE,
    about=About.METRIC,
    title="{subject} has no data",
    recovery="{subject} is fresh again",
    runbook="The metric's data is late or missing. Check the DAG that loads it, then that DAG's input.",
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
    runbook="The DAG that produces the metric is not expected to finish by the deadline."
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
    runbook="This DAG is fixed or running again, but the runs that failed because of it do not restart by themselves."
    " For the commands, in order: airflow-oncall explain {subject}",
    rule="AirflowRunsToClear",
    shares="to_clear",
    is_follow_up=True,
)
CATCHING_UP = Kind(
    name="catching up",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="The DAGs downstream of {subject} are behind",
    recovery=TO_CLEAR.recovery,
    runbook="This DAG has been cleared, or is later than usual."
    " The DAGs that wait for it will continue by themselves." + _EXPLAIN,
    rule="AirflowDagsCatchingUp",
    shares="to_clear",
    may_end_badly=True,
    is_follow_up=True,
)
HELD_UP = Kind(
    name="held up",
    severity=Severity.NOTICE,
    about=About.DAG,
    title="{subject} is held up",
    recovery="{subject} is no longer held up",
    runbook="This DAG waits, or has not started, because of another DAG."
    " To find out which: airflow-oncall explain {subject}",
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
    runbook="The DAG's recent runs take much longer than its earlier ones." + _EXPLAIN,
    advice="A sudden rise points to a change of code or data, and a gradual one to growing input."
    " In time the longer duration counts as the usual one, and the alert ends.",
    panel=Panel.GETTING_SLOWER,
    rule="AirflowDagGettingSlower",
    may_end_badly=True,
)
ROTA = Kind(
    name="rota",
    severity=Severity.NOTICE,
    about=About.INSTALLATION,
    title="The {subject} is broken",
    recovery="The {subject} works again",
    runbook="A mention may reach the wrong person, or nobody. For the cause: airflow-oncall doctor",
    panel=Panel.ON_DUTY,
    rule="AirflowOncallRotaBroken",
    pending="2m",
    source="",
)
PAUSED = Kind(
    name="paused",
    severity=Severity.INFO,
    about=About.DAG,
    title="{subject} is paused",
    recovery="{subject} is no longer paused",
    runbook="The DAG does not run until somebody unpauses it. Find out why it was paused, and whether it is needed.",
    rule="AirflowDagPaused",
)
FAILED_RUNS = Kind(
    name="failed runs",
    severity=Severity.INFO,
    about=About.DAG,
    title="{subject} has runs that are still failed",
    recovery="{subject} has no failed runs listed any more",
    runbook="A later run has succeeded, but it did not do the work of these runs. Clear them or mark them as successes."
    " If they are not needed: airflow-oncall dismiss {subject}",
    may_end_badly=True,
)
BLOCKED = Kind(
    name="blocked",
    severity=Severity.INFO,
    about=About.DAG,
    title="{subject} waits at max_active_runs",
    recovery="{subject} no longer waits at max_active_runs",
    runbook="The DAG's next run starts when an earlier one ends.",
    rule="AirflowDagBlocked",
)
UNKNOWN = Kind(
    name="unknown",
    severity=Severity.INFO,
    about=About.DAG,
    title="{subject} cannot be fully monitored",
    recovery="{subject} is fully monitored again",
    runbook="Some problems of this DAG would raise no alert, so look at it in Airflow."
    " For the cause: airflow-oncall status",
    advice="This is an alert only if a failure of the DAG would go unnoticed.",
    rule="AirflowDagUnknown",
    pending="2m",
)
UNTESTED = Kind(
    name="untested",
    severity=Severity.INFO,
    about=About.INSTALLATION,
    title="This release of Airflow is untested",
    recovery="This release of Airflow is a tested one",
    runbook="Upgrade airflow-oncall. Until then, compare a failed and a retried task with what Airflow shows.",
    panel=Panel.MONITORING,
)

KINDS = {kind.name: kind for kind in list(globals().values()) if isinstance(kind, Kind)}
