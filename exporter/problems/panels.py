"""The dashboard panels that alerts link to, each as its dashboard's uid and its panel id."""

from enum import Enum

ONCALL_UID = "airflow-oncall"
LONG_RUNNING_UID = "airflow-long-running"


class Panel(Enum):
    MONITORING = ONCALL_UID, 1
    ON_DUTY = ONCALL_UID, 2
    WORKERS = ONCALL_UID, 8
    PROCESSES = ONCALL_UID, 9
    FAILED_RUNS = ONCALL_UID, 10
    STUCK_TASKS = ONCALL_UID, 11
    RUNNING_AND_OVERDUE = ONCALL_UID, 12
    LATE_METRICS = ONCALL_UID, 13
    CAUSES = ONCALL_UID, 17
    RUNS_IN_PROGRESS = LONG_RUNNING_UID, 7
    GETTING_SLOWER = LONG_RUNNING_UID, 13
    OLDEST_QUEUED = LONG_RUNNING_UID, 20

    def __init__(self, dashboard_uid: str, panel_id: int) -> None:
        self.dashboard_uid = dashboard_uid
        self.id = panel_id
