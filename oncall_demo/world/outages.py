"""Simulates faults of Airflow as a whole, such as a dead scheduler.

Each of these faults has a demo scenario of its own, because it would hide any other fault.
"""

from oncall_demo.world.script import Script
from oncall_demo.world.specs import HOUR, MINUTE, Fate, Mishap, Process

_NEWER_THAN_ANY_TESTED = "0123456789ab"


def stop_the_scheduler(script: Script) -> None:
    since = script.world.silent[Process.SCHEDULER] = script.demo_start - 25 * MINUTE
    for dag_id in script.dags:
        script.change(dag_id, last_due=since, starts_until=since, scheduled_until=since)


def idle_the_scheduler(script: Script) -> None:
    """Simulates a scheduler that is alive but creates no runs, as after a restart with `use_job_schedule` off."""
    since = script.demo_start - 40 * MINUTE
    for dag_id, dag in script.dags.items():
        if dag.clock:
            script.change(dag_id, last_due=since, starts_until=since + 20 * MINUTE)


def stop_the_other_processes(script: Script) -> None:
    """Simulates a dead triggerer and DAG processor, tasks that stay scheduled, and tasks failed by a lost worker."""
    script.world.silent[Process.TRIGGERER] = script.demo_start - 20 * MINUTE
    script.world.silent[Process.DAG_PROCESSOR] = script.demo_start - HOUR
    script.block_run("invoice_matching", "wait_for_bank", Fate.STAYS_DEFERRED)
    for dag_id, task_id in (("cost_allocation", "wait_for_sources"), ("partner_files", "wait_for_drop")):
        script.block_run(dag_id, task_id, Fate.STAYS_SCHEDULED)
    triggered = script.demo_start - 40 * MINUTE
    for project in ("shop", "ads", "tax", "maps"):
        lost = Mishap("profile", Fate.IS_LOST, triggered)
        script.change(f"{project}_quality_checks", triggered_at=(triggered,), last_due=triggered, mishaps=(lost,))


def deploy_badly(script: Script) -> None:
    """Simulates a bad deploy, in which several things break at once.

    Airflow is upgraded to an untested version, the DAGs in `projects/` vanish, and Flower and the on-call rota cannot
    be read.
    """
    since = script.demo_start - 20 * MINUTE
    script.world.revision = _NEWER_THAN_ANY_TESTED
    script.world.flower_lost = since
    script.world.rota_broken = True
    for dag_id, dag in script.dags.items():
        if dag.folder:
            script.change(dag_id, gone_since=since, last_due=since)
