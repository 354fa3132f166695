"""The names that Airflow's releases give to the events in its audit log."""

from typing import NamedTuple

from exporter.model.records import ChangeKind

HEARTBEAT_TIMEOUT = "heartbeat timeout"
STUCK_IN_QUEUED = "stuck in queued tries exceeded"
STATE_MISMATCH = "state mismatch"
MARKED_IN_THE_UI = "failed"
"""The event for a task that a person marked as failed, before Airflow 3.

A task that fails by itself writes the same event, but with its logical date.
"""


def _through_the_api(*names: str) -> list[str]:
    """Returns each event name bare, and with the prefixes that Airflow 2.9 to 2.11 add to events of the REST API.

    The prefix is `ui.` if Airflow's own UI called the API, and otherwise `api.`.
    """
    return [prefix + name for name in names for prefix in ("", "api.", "ui.")]


TASK_MARKS = (
    MARKED_IN_THE_UI,
    *_through_the_api("patch_task_instance", "patch_mapped_task_instance", "post_set_task_instances_state"),
)
RUN_MARKS = ("dagrun_failed", *_through_the_api("patch_dag_run", "update_dag_run_state"))


class Action(NamedTuple):
    """What an event in the audit log did to a Variable, a connection or a pool."""

    kind: ChangeKind
    verb: str
    needs_a_name: bool = False
    """True if Airflow also writes this event when somebody only opens a form or reads a value.

    Such a row names no Variable, connection or pool, so only a row with a name proves a change.
    """


_WAYS_TO_CHANGE = (("create", "post", "added"), ("edit", "patch", "changed"), ("delete", "delete", "deleted"))
"""Each kind of change, by its name in Airflow 2's forms, in the REST API, and in our messages."""


def _setting_actions() -> dict[str, Action]:
    actions: dict[str, Action] = {}
    for kind in (ChangeKind.VARIABLE, ChangeKind.CONNECTION, ChangeKind.POOL):
        for form, method, verb in _WAYS_TO_CHANGE:
            action = Action(kind, verb)
            actions |= dict.fromkeys(_through_the_api(f"{kind}.{form}", f"{method}_{kind}"), action)
            actions[f"{kind}.{form}"] = action._replace(needs_a_name=form != "delete")
        actions[f"bulk_{kind}s"] = Action(kind, "changed")
    return actions | {
        "varimport": Action(ChangeKind.VARIABLE, "imported"),
        "cli_variables_set": Action(ChangeKind.VARIABLE, "set"),
        "cli_variables_delete": Action(ChangeKind.VARIABLE, "deleted"),
        "cli_variables_import": Action(ChangeKind.VARIABLE, "imported"),
        "cli_connections_add": Action(ChangeKind.CONNECTION, "added"),
        "cli_connections_delete": Action(ChangeKind.CONNECTION, "deleted"),
        "cli_connections_import": Action(ChangeKind.CONNECTION, "imported"),
        "cli_pool_set": Action(ChangeKind.POOL, "set"),
        "cli_pool_delete": Action(ChangeKind.POOL, "deleted"),
        "cli_pool_import": Action(ChangeKind.POOL, "imported"),
        # Airflow 1.10 has one command for reading and writing.
        "cli_variables": Action(ChangeKind.VARIABLE, "changed", needs_a_name=True),
        "cli_pool": Action(ChangeKind.POOL, "changed", needs_a_name=True),
    }


SETTING_ACTIONS = _setting_actions()
"""The events that change a Variable, a connection or a pool."""
