"""A cluster policy that gives every task airflow-oncall's failure callback. Copy this file to $AIRFLOW_HOME/config.

If you have a file of this name already, call `add_oncall_callback(task)` at the end of your own policy instead.
"""

from typing import Any

from oncall_callback import add_oncall_callback  # type: ignore[import-not-found]


def task_policy(task: Any) -> None:
    add_oncall_callback(task)


# Airflow 1.10 looks for the policy under this name.
policy = task_policy
