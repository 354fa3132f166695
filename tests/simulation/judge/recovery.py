"""When a failure is over, by the rule."""


def is_recovered(failure):
    """Its own run has succeeded since, or another run's success makes up for it."""
    failed = failure.run
    return failed.went_well or any(
        run.due > failed.due and run.went_well and _makes_up_for(run, failure) for run in failed.dag.runs
    )


def stands(failure):
    """It is still failed, and nothing makes up for it."""
    return not failure.undone and not is_recovered(failure)


def is_overtaken(run):
    """A later scheduled run has succeeded since this scheduled run last had a failure."""
    failed_last = max((failure.time for failure in run.standing_failures), default=0)
    later = (each for each in run.dag.runs if each.due > run.due and each.kind == run.kind == "scheduled")
    return any(each.went_well and each.ended >= failed_last for each in later)


def is_in_plain_sight(failure):
    return stands(failure) and not failure.run.dag.paused


def needed_failures(airflow):
    """Those for which another DAG's run still waits, or for want of which it is failing; each with that run's start."""
    needed = set()
    for dag in (dag for dag in airflow.dags if not dag.paused):
        for run in (run for run in dag.runs if run.kept_waiting_by and not run.went_well):
            if run.state == "running" or not all(map(is_recovered, run.failures)):
                # The run that a sensor gave up on may have failed only since, or have been cleared and failed again.
                slow = {dag_id for each in run.failures if each.blockers for dag_id in each.blockers.slow_dags}
                awaited = {each.scheduled_run(run.due) for each in dag.upstream if each.dag_id in slow}
                awaited |= {each.run for each in run.kept_waiting_by_failures if each.undone}
                failures = run.kept_waiting_by_failures.union(*(each.failures for each in awaited if each))
                needed |= {(failure, run.started) for failure in failures}
    return {(failure, since) for failure, since in needed if not failure.undone}


def has_passed_in(run, failure):
    """Whether what went wrong in the failure did not go wrong in that other run."""
    if failure.task_id:
        return run.tasks[failure.task_id].state == "success"
    return run.state != "running" and all(each.task_id for each in run.failures)


def _makes_up_for(success, failure):
    failed = failure.run
    if success.ended < failure.run_started:
        # The run was cleared, and has failed again, after that success.
        return False
    if failed.kind == "scheduled":
        return success.kind == "scheduled"
    if failed.kind == "backfill":
        return success.ended >= failure.time
    if failed.conf is None:
        return failed.ended is not None and success.started >= failed.ended
    return success.conf == failed.conf
