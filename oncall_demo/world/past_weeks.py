"""Adds failed runs to the weeks before the bad-night demo starts. Each run is later cleared, and then succeeds."""

from random import Random

from oncall_demo.world.script import Script
from oncall_demo.world.specs import DAY, HOUR, MINUTE, Fate

PAST_DAYS = 28
_SLOW_DOWN = "ClientError: the bucket asks us to slow down (503)"
_DEADLOCK = "DeadlockDetected: two transactions wait for each other"
_NO_FILES = "FileNotFoundError: the supplier has sent no files"
_TROUBLES = (
    # The DAG, its task, how often it failed, how long after its scheduled time it was cleared, and the error.
    ("catalog_file_import", "list_files", 9, 30 * MINUTE, _SLOW_DOWN),
    ("reviews_file_import", "merge", 3, 70 * MINUTE, _DEADLOCK),
    ("legacy_mainframe", "ingest", 7, 50 * MINUTE, "TimeoutError: the mainframe did not answer in 120 s"),
    ("replicate_tables", "snapshot", 2, 90 * MINUTE, "OSError: [Errno 28] No space left on device"),
    ("weekly_close", "publish", 3, 150 * MINUTE, "IntegrityError: the period is closed already"),
    ("payouts_daily_metrics", "get_users", 4, 4 * HOUR, _DEADLOCK),
    ("suppliers_file_import", "list_files", 3, 9 * HOUR, _NO_FILES),
    ("couriers_file_import", "merge", 2, 2 * HOUR, "MemoryError: cannot allocate 6.2 GiB"),
)


def add_past_failures(script: Script) -> None:
    rng = Random(28)
    for dag_id, task_id, times, cleared_after, error in _TROUBLES:
        script.change(dag_id, cleared_after=cleared_after)
        for days in rng.sample(range(1, PAST_DAYS - 1), times):
            script.add_mishap(dag_id, task_id, Fate.FAILS, ago=days * DAY, error=error)
