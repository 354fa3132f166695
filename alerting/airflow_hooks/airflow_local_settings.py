"""A cluster policy that gives every task airflow-oncall's failure callback.

Copy this file and `oncall_callback.py` to $AIRFLOW_HOME/config. If you already have an `airflow_local_settings.py`,
keep it: import `add_oncall_callback` there, and call `add_oncall_callback(task)` at the end of your policy.
"""

from typing import Any

from oncall_callback import add_oncall_callback  # type: ignore[import-not-found]


def task_policy(task: Any) -> None:
    add_oncall_callback(task)


# Airflow 1.10 looks for the policy under this name.
policy = task_policy
