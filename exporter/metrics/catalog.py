"""Declares every Prometheus metric. The exporter, dashboards, alert rules and docs all refer to these objects."""

from typing import Literal

from exporter.metrics.metric import Metric

DEFAULT_JOB = "airflow-oncall"
NO_OWNER_OR_TAG = "(none)"
TASK_STATE_CODES = {
    "none": 0,
    "success": 1,
    "running": 2,
    "failed": 3,
    "upstream_failed": 4,
    "skipped": 5,
    "queued": 6,
    "scheduled": 7,
    "up_for_retry": 8,
    "up_for_reschedule": 9,
    "deferred": 10,
    "other": 11,
}
RUNS_DEEP = 7

SUBJECTS: dict[str, list[Metric]] = {}


class _Subject:
    def __init__(self, title: str, metric_type: Literal["gauge", "counter"] = "gauge") -> None:
        self._metrics = SUBJECTS[title] = []
        self._type = metric_type

    def __call__(self, name: str, labels: str, meaning: str) -> Metric:
        self._metrics.append(Metric(name, tuple(labels.split()), meaning, self._type))
        return self._metrics[-1]


# fmt: off
_gauge = _Subject("The monitoring itself")
SOURCE_UP = _gauge("source_up", "source", "1 if the source's last refresh succeeded and is recent, else 0.")
SOURCE_LAST_SUCCESS = _gauge("source_last_success_timestamp_seconds", "source",
    "When the source was last read successfully, by our clock. The source's gauges date from then.")
SOURCE_REFRESH_DURATION = _gauge("source_refresh_duration_seconds", "source",
    "How long the source's last refresh took.")
SERIES_LEFT_OUT = _gauge("series_left_out", "",
    "How many series were left out to stay within the limits on a scrape, such as `series_budget`.")
SERIES_DETAIL = _gauge("series_detail", "",
    "0 if `series_detail` is false, which leaves out most series. Absent otherwise.")
SCHEMA_UNTESTED = _gauge("schema_untested", "", "1 if Airflow seems to be an untested release, else 0.")

_gauge = _Subject("Problems")
PROBLEM = _gauge("problem", "kind subject severity",
    "1 for each root cause: a problem that no other problem explains. `severity` is `page`, `notice` or `info`.")
PROBLEMS = _gauge("problems", "kind severity", "How many root causes there are, even if `problem` is cut short.")
PROBLEM_INFO = _gauge("problem_info", "kind subject owner task_id url dag_id project metric brief impact",
    "1 for each root cause, with the task at fault and the texts for the on-call dashboard. `url` leads to the"
    " problem in our web UI, or else to Airflow's UI.")
PROBLEM_RANK = _gauge("problem_rank", "kind subject",
    "The problem's place in the list, from 1. The list is sorted by severity, then by impact.")
PROBLEM_SINCE = _gauge("problem_since_timestamp_seconds", "kind subject", "When the problem began, if that is known.")
PROBLEM_HOLDS_UP = _gauge("problem_holds_up", "kind subject", "How many other DAGs the problem holds up.")
PROBLEM_SILENCED = _gauge("problem_silenced", "kind subject by",
    "1 while the problem is silenced or snoozed. Absent otherwise.")
PROBLEM_ACKNOWLEDGED = _gauge("problem_acknowledged", "kind subject by",
    "1 while the problem is acknowledged. Absent otherwise.")
PROBLEM_UNACKNOWLEDGED = _gauge("problem_unacknowledged_seconds", "kind subject",
    "Time since the first page for a problem that nobody has acknowledged or silenced.")
DAG_HELD_UP = _gauge("dag_held_up", "dag_id cause kind subject",
    "1 for each DAG that is held up, with the id, kind and subject of the root cause.")

_gauge = _Subject("DAGs and runs")
DAG_INFO = _gauge("dag_info", "dag_id owners schedule url", "1 for every DAG. `url` is empty without `airflow.ui_url`.")
DAG_OWNER_INFO = _gauge("dag_owner_info", "dag_id owner", "1 for each owner of a DAG, or for `(none)`.")
DAG_TAG_INFO = _gauge("dag_tag_info", "dag_id tag", "1 for each tag of a DAG, or for `(none)`.")
DAG_PAUSED = _gauge("dag_paused", "dag_id",
    "1 if the DAG is paused, else 0. A paused DAG is never stuck, overdue or running long.")
DAG_STANDING = _gauge("dag_standing", "dag_id standing",
    "1 for the DAG's status as the web UI and `status` show it, such as `healthy`, `held up` or `not imported`.")
DAG_LAST_RUN_STATE = _gauge("dag_last_run_state", "dag_id state", "1 for the state of the newest run.")
DAG_ACTIVE_RUNS = _gauge("dag_active_runs", "dag_id state", "Runs that are `queued` or `running` now.")
DAG_FINISHED_RUNS = _gauge("dag_finished_runs", "dag_id state",
    "Runs that ended in `success` or `failed` in the last 24 h.")
DAG_FINISHED_RUNS_LAST_HOUR = _gauge("dag_finished_runs_last_hour", "dag_id state",
    "Runs that ended in `success` or `failed` in the last hour.")
DAG_LAST_SUCCESS = _gauge("dag_last_success_timestamp_seconds", "dag_id", "When a run last ended in success.")
DAG_SUCCESS_RATIO = _gauge("dag_success_ratio", "dag_id", "Share of the last 20 finished runs that succeeded.")
TASK_RETRIED_RATIO = _gauge("task_retried_ratio", "dag_id task_id",
    "For a DAG's five worst flaky tasks: the share of the last 15 runs in which the task passed only on a retry.")
TASK_RETRY_LOST = _gauge("task_retry_lost_seconds", "dag_id task_id",
    "The total time that a flaky task lost to retries in the last 15 runs.")
DAG_RETRIES = _gauge("dag_retries", "dag_id", "Task retries in the runs that are unfinished or ended in the last 24 h.")
DAG_START_DELAY = _gauge("dag_start_delay_seconds", "dag_id",
    "Time from when the newest scheduled run was due until it started.")
DAG_OVERDUE = _gauge("dag_overdue_seconds", "dag_id",
    "Time since the missing run was due, if overdue, else 0. Absent if the schedule is unknown.")
DAG_ASSET_WAIT = _gauge("dag_asset_wait_seconds", "dag_id assets",
    "Time since a run was expected, while the DAG's assets are unusually late. Absent otherwise.")
DAG_QUEUED_RUN_WAIT = _gauge("dag_queued_run_seconds", "dag_id reason",
    "The longest wait among the DAG's queued runs, once it exceeds `overdue_after`. `reason` is `at_limit`,"
    " `has_room` or `orphaned_backfill`.")
DAG_BLOCKED = _gauge("dag_blocked_seconds", "dag_id",
    "Time since the next run was due, while the run waits at `max_active_runs`. Absent otherwise.")
RUN_INFO = _gauge("run_info", "dag_id run_id url", "1 for each run that is running or has a problem.")

_gauge = _Subject("Failures")
DAG_FAILING = _gauge("dag_failing", "dag_id",
    "1 if the newest finished run failed, or succeeded with a failed task, else 0.")
DAG_FAILURE_STREAK = _gauge("dag_failure_streak", "dag_id",
    "How many runs in a row failed or had a failed task. Absent unless the DAG is failing.")
RUN_FAILURE_INFO = _gauge("run_failure_info", "dag_id run_id status cause url",
    "1 for each run that is still failed or has a failed task. `status` is `failing` (the newest finished run),"
    " `unfinished` or `earlier` (ended in the last 24 h). `cause` names the first failed task, and `url` leads to its"
    " log.")
RUN_FAILURE_TIME = _gauge("run_failure_timestamp_seconds", "dag_id run_id",
    "When the failed run's first task failed or, if no task did, when the run failed.")
RUN_BLOCKED_TASKS = _gauge("run_blocked_tasks", "dag_id run_id",
    "How many of the failed run's task instances are `upstream_failed`.")
TASK_FAILED = _gauge("task_failed", "dag_id run_id task_id", "How many instances of the task failed in the run.")
DAG_ERROR_SEEN_BEFORE = _gauge("dag_error_seen_before", "dag_id",
    "On how many earlier occasions the failed task had the same error; 0 if it is new. Absent unless the error is"
    " known.")
DAG_LAST_CHANGE = _gauge("dag_last_change_timestamp_seconds", "dag_id change",
    "When the DAG last changed, if that was in the last 30 days. `change` is `code` or `structure`. It can also be"
    " `commit`, `variable`, `connection` or `pool`, while that change may explain a failure or a slowdown.")
IMPORT_ERRORS = _gauge("import_errors", "", "DAG files that Airflow cannot import.")
IMPORT_ERROR_INFO = _gauge("import_error_info", "file", "1 for each DAG file that Airflow cannot import.")
DAG_IMPORT_ERROR = _gauge("dag_import_error", "dag_id", "1 while the DAG's file cannot be imported. Absent otherwise.")

_gauge = _Subject("Stuck tasks and capacity")
DAG_STUCK_TASKS = _gauge("dag_stuck_tasks", "dag_id", "How many of the DAG's tasks are stuck, or 0.")
TASK_STUCK = _gauge("task_stuck_seconds", "dag_id run_id task_id reason",
    "Time stuck, for at most 50 tasks of a DAG. `reason` is `leftover`, `no_heartbeat`, `queued`, `pool_full`,"
    " `scheduled`, `too_long`, `no_triggerer`, `earlier_run`, `not_scheduled` or `passed_over`.")
TASK_STUCK_INFO = _gauge("task_stuck_info", "dag_id run_id task_id reason url",
    "1 for each stuck task, with the URL of its log.")
TASK_WAITING = _gauge("task_waiting_seconds", "dag_id task_id kind",
    "How long a task has been waiting by design. `kind` is `sensor`, `deferred`, `retry` or `input`.")
TASKS = _gauge("tasks", "state",
    "Unfinished task instances by state. Of a finished run, only those that are still running count.")
QUEUE_OLDEST = _gauge("queue_oldest_seconds", "queue", "The longest wait among the queue's queued tasks, or 0.")
QUEUE_STALLED = _gauge("queue_stalled", "queue", "1 if tasks are queued and nothing starts from the queue, else 0.")
POOL_SLOTS = _gauge("pool_slots", "pool", "Size of the pool. Absent if it is unlimited.")
POOL_USED_SLOTS = _gauge("pool_used_slots", "pool", "Slots that tasks occupy.")
POOL_WAITING_TASKS = _gauge("pool_waiting_tasks", "pool", "Scheduled task instances that need the pool.")
POOL_FULL = _gauge("pool_full", "pool", "1 if no slot is open, else 0.")
SCHEDULER_HEARTBEAT = _gauge("scheduler_heartbeat_timestamp_seconds", "", "The newest heartbeat of any scheduler.")
SCHEDULER_HEARTBEAT_AGE = _gauge("scheduler_heartbeat_age_seconds", "",
    "The age of the newest scheduler heartbeat, by the database's clock.")
SCHEDULER_SILENT = _gauge("scheduler_silent", "", "1 if the scheduler's heartbeat is too old or missing, else 0.")
PROCESS_UP = _gauge("process_up", "process",
    "1 if the process is alive, 0 if it is silent. `process` is `scheduler`, `triggerer` or `dag_processor`. Absent"
    " if the process is neither running nor needed.")
PROCESS_HEARTBEAT_AGE = _gauge("process_heartbeat_age_seconds", "process",
    "The age of the process's newest heartbeat. For a DAG processor that has no heartbeat or has stopped parsing, the"
    " age of the last parse.")
DAGS_GONE = _gauge("dags_gone", "", "DAGs that recently became inactive without having been paused.")
FACT_UNKNOWN = _gauge("fact_unknown", "fact",
    "1 for each kind of Airflow's data that cannot be read, because a grant is missing or a request fails.")
WORKERS_ACTIVE = _gauge("workers_active", "", "Workers that are alive.")
WORKERS_MINIMUM = _gauge("workers_minimum", "", "How many workers there should be: `workers.minimum`.")
WORKERS_SHORT = _gauge("workers_short", "", "1 if too few workers are alive, else 0.")

_gauge = _Subject("Durations of DAGs")
DAG_LONG_RUNNING = _gauge("dag_long_running", "dag_id", "1 if a running run is over its limit, else 0.")
DAG_RUN_ELAPSED = _gauge("dag_run_elapsed_seconds", "dag_id", "Age of the oldest running run.")
DAG_CURRENT_RUN_INFO = _gauge("dag_current_run_info", "dag_id run_id task_id url",
    "1 for the oldest running run, with the task that it is waiting for.")
DAG_EXPECTED_FINISH = _gauge("dag_expected_finish_timestamp_seconds", "dag_id",
    "When the oldest running run should end. Absent while it waits for something whose end cannot be predicted.")
DAG_FINISH_EARLIEST = _gauge("dag_expected_finish_earliest_timestamp_seconds", "dag_id",
    "The earliest likely end of the oldest running run. Absent until the run has taken longer than usual.")
DAG_FINISH_LATEST = _gauge("dag_expected_finish_latest_timestamp_seconds", "dag_id",
    "The latest likely end of the oldest running run. Absent until the run has taken longer than usual.")
DAG_HAS_BASELINE = _gauge("dag_has_baseline", "dag_id", "1 if the DAG's usual duration is known, else 0.")
DAG_USUAL_DURATION = _gauge("dag_usual_duration_seconds", "dag_id",
    "The usual duration for the oldest running run or, if none is running, for the next run.")
DAG_DURATION_LIMIT = _gauge("dag_duration_limit_seconds", "dag_id",
    "The duration above which the oldest running run, or else the next run, is running long. If the usual duration is"
    " unknown, it is absent between runs.")
DAG_LAST_DURATION = _gauge("dag_last_duration_seconds", "dag_id", "Duration of the newest finished run.")
DAG_LAST_USUAL_DURATION = _gauge("dag_last_usual_duration_seconds", "dag_id",
    "The usual duration as it was before the newest finished run.")
DAG_RUN_DURATION = _gauge("dag_run_duration_seconds", "dag_id runs_ago",
    "Duration of each finished run among the newest seven. `runs_ago` is 0 for the newest.")
DAG_LONG_RUNS = _gauge("dag_long_runs", "dag_id", "Runs that ended in the last 24 h and took longer than their limit.")
DAG_TREND_RATIO = _gauge("dag_trend_ratio", "dag_id", "Recent durations as a multiple of earlier ones.")
DAG_GETTING_SLOWER = _gauge("dag_getting_slower", "dag_id",
    "1 after a large and lasting rise in the DAG's durations, else 0.")
DAG_SPREAD_RATIO = _gauge("dag_spread_ratio", "dag_id",
    "How much the DAG's durations typically vary, as a share of the usual duration.")
DAG_SCHEDULE_INTERVAL = _gauge("dag_schedule_interval_seconds", "dag_id", "Time between scheduled runs.")
DAG_ABOUT_TO_OVERRUN = _gauge("dag_about_to_overrun", "dag_id",
    "1 if a run is expected to end after the next is due, and the DAG seldom does that; else 0.")
DAG_HAS_EDGES = _gauge("dag_has_edges", "dag_id", "1 if Airflow stores the DAG's dependencies, else 0.")
DAG_MEAN_DURATION = _gauge("dag_mean_duration_seconds", "dag_id source",
    "Mean duration of the successful runs within `statsd.window`, from `statsd` (`_sum` over `_count`) or the"
    " `database`.")
TASK_OVER_USUAL = _gauge("task_over_usual_seconds", "dag_id task_id",
    "How much longer than usual a running task has taken. Absent until it exceeds its usual duration.")

_PER_TASK = "Per-task detail, which goes first when the budget is spent"
_gauge = _Subject(_PER_TASK)
TASK_POSITION = _gauge("task_position", "dag_id task_id",
    "The task's place in dependency order, from 0. If the dependencies are unknown, tasks are ordered by start time.")
TASK_STATE = _gauge("task_state", "dag_id task_id runs_ago",
    "State in each of the newest seven runs, mapped tasks folded: "
    + ", ".join(f"{code} {state}" for state, code in TASK_STATE_CODES.items()) + ".")
TASK_LAST_START_OFFSET = _gauge("task_last_start_offset_seconds", "dag_id task_id",
    "Time from the start of the newest run to the task's start.")
TASK_LAST_DURATION = _gauge("task_last_duration_seconds", "dag_id task_id",
    "How long the task took in the newest run, or has taken so far.")
TASK_LAST_WAIT = _gauge("task_last_wait_seconds", "dag_id task_id",
    "Time from the end of the task's last upstream task to its own start, in the newest run. Absent if the"
    " dependencies are unknown.")
TASK_USUAL_DURATION = _gauge("task_usual_duration_seconds", "dag_id task_id",
    "The task's usual duration, as it applies to the newest run.")
TASK_CRITICAL = _gauge("task_critical", "dag_id task_id", "1 for each task on the newest run's critical path.")
TASK_MEAN_DURATION = _gauge("task_mean_duration_seconds", "dag_id task_id source",
    "The task's mean duration within `statsd.window`, from `statsd` or the `database`. From Airflow 2 on, statsd's"
    " mean includes failed tries.")
TASK_STATSD_DISTRUSTED = _gauge("task_statsd_distrusted", "dag_id task_id",
    "1 while the task's means from statsd and the database differ more than tenfold. Absent otherwise.")

_gauge = _Subject("statsd")
STATSD_TIMERS = _gauge("statsd_timers", "", "Duration timers of DAG runs and tasks that were found.")
STATSD_TIMERS_WITHOUT_QUANTILE = _gauge("statsd_timers_without_quantile", "",
    "Duration timers whose quantiles are NaN or missing.")
STATSD_TIMERS_SKIPPED = _gauge("statsd_timers_skipped", "reason",
    "Duration timers that match no DAG or task (`unknown`), or several (`ambiguous`).")
DAG_STATSD_RATIO = _gauge("dag_statsd_ratio", "dag_id", "The DAG's statsd mean as a multiple of the database's.")
DAG_STATSD_DISTRUSTED = _gauge("dag_statsd_distrusted", "dag_id",
    "1 while the DAG's means from statsd and the database differ more than tenfold. Absent otherwise.")

_gauge = _Subject("Product metrics")
PRODUCT_METRIC_STALE = _gauge("product_metric_stale", "project metric", "1 if the metric is late or missing, else 0.")
PRODUCT_METRIC_MISSING = _gauge("product_metric_missing", "project metric",
    "1 if the freshness query returns no usable row for the metric, else 0.")
PRODUCT_METRIC_UNKNOWN = _gauge("product_metric_unknown", "project metric",
    "1 while the metric's entry in `freshness.sources` cannot be read. The metric then has no other series.")
PRODUCT_METRIC_OVERDUE = _gauge("product_metric_overdue_seconds", "project metric",
    "Time since the metric's missing data was expected, or 0.")
PRODUCT_METRIC_DUE = _gauge("product_metric_due_timestamp_seconds", "project metric kind cause",
    "The metric's deadline, while it is late, missing or at risk. `cause` is the subject of the root cause, if any.")

_gauge = _Subject("Rota, chat and receivers")
ON_DUTY_INFO = _gauge("on_duty_info", "name", "1 for the person on duty. Absent if nobody is.")
ROTA_OK = _gauge("rota_ok", "",
    "0 if a rota cannot be read, or names somebody for duty who is not in the channel, else 1. Absent with no rota.")
CHAT_UP = _gauge("chat_up", "", "0 if the last delivery or idle check of the chat failed, else 1. Absent with no chat.")
CHAT_LISTENING = _gauge("chat_listening", "", "0 if replies such as `ack` cannot be read. Absent if nothing listens.")
ANNOUNCING = _gauge("announcing", "",
    "1 on the leader, which sends the notifications, and 0 on a standby. Absent with no chat and no receiver.")
STATE_UP = _gauge("state_up", "", "0 if the state database cannot be used or notifications cannot be prepared, else 1.")
OUTBOX_BACKLOG = _gauge("outbox_backlog", "", "Messages waiting to be delivered.")
OUTBOX_OLDEST = _gauge("outbox_oldest_seconds", "", "Age of the oldest message that waits to be delivered, or 0.")
OUTBOX_STALLED = _gauge("outbox_stalled", "", "1 if messages have waited for over 10 min, else 0.")
OUTBOX_UNDELIVERABLE = _gauge("outbox_undeliverable", "", "Messages whose delivery was abandoned in the last 24 h.")
RECEIVER_UP = _gauge("receiver_up", "receiver",
    "0 if a receiver fails or refuses its alerts, or its acknowledgements cannot be read, else 1.")
RECEIVER_BACKLOG = _gauge("receiver_backlog", "receiver", "Messages waiting to be delivered to the receiver.")
RECEIVER_OLDEST = _gauge("receiver_oldest_seconds", "receiver",
    "Age of the oldest message that waits for the receiver, or 0.")

_counter = _Subject("Counters, which rise only on the leader", "counter")
INCIDENTS = _counter("incidents_total", "route",
    "Incidents opened, not counting symptoms. `route` is `default` for the top level of the config.")
PAGES = _counter("pages_total", "route time",
    "Messages that mentioned somebody about an incident, by `day` or at `night` (22:00 to 07:00).")
ESCALATIONS = _counter("escalations_total", "route", "Pages that went to the rota's backup.")
ACKNOWLEDGEMENTS = _counter("acknowledgements_total", "route", "Incidents that were acknowledged or snoozed.")
ACKNOWLEDGE_SECONDS = _counter("acknowledge_seconds_total", "route",
    "Total time from an incident's first page until it was acknowledged or snoozed.")
RECOVERIES = _counter("recoveries_total", "route",
    "Incidents that were resolved, together with everything that they held up.")
RECOVERY_SECONDS = _counter("recovery_seconds_total", "route", "Total time for which the resolved incidents were open.")
DAG_RECOVERY_SECONDS = _counter("dag_recovery_seconds_total", "dag_id",
    "Total time for which the resolved incidents were open, by the DAG that was the root cause.")
METRIC_DAYS = _counter("product_metric_outcomes_total", "project outcome",
    "Rises at midnight by the project's metrics that were `on_time`, `late` or `unknown` that day.")
DELIVERY_ATTEMPTS = _counter("delivery_attempts_total", "channel", "Requests to post or edit a message.")
DELIVERY_FAILURES = _counter("delivery_failures_total", "channel",
    "Requests to post or edit a message that failed or hit a rate limit.")
# fmt: on

ALL = tuple(metric for metrics in SUBJECTS.values() for metric in metrics)
DETAIL = frozenset(
    {
        *SUBJECTS[_PER_TASK],
        *(DAG_FINISHED_RUNS, DAG_LAST_SUCCESS, DAG_SUCCESS_RATIO, DAG_RETRIES, DAG_START_DELAY),
        *(TASK_RETRIED_RATIO, TASK_RETRY_LOST),
        *(DAG_RUN_DURATION, DAG_LAST_USUAL_DURATION, DAG_SPREAD_RATIO, DAG_HAS_EDGES),
        *(DAG_MEAN_DURATION, DAG_STATSD_RATIO, DAG_STATSD_DISTRUSTED),
    }
)
"""The metrics that `series_detail: false` leaves out. Neither the on-call dashboard nor an alert rule reads them."""
