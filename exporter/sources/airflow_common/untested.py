"""Looks for signs that Airflow is newer than any tested version: an unknown revision, column or state.

Such a version can change what a row means without causing any error.
"""

from collections.abc import Iterator, Mapping, Sequence

from exporter.model.facts import ACTIVE_TASK_STATES, FINISHED_TASK_STATES, NO_STATE, RUN_STATES, DagFacts

NEWEST_TESTED = "3.4"
_TASK_STATES = {NO_STATE, *ACTIVE_TASK_STATES, *FINISHED_TASK_STATES}
_REVISIONS = {
    "29ce7909c52b": "3.0.0",
    "fe199e1abd77": "3.0.3",
    "cc92b33c6709": "3.1.0",
    "509b94a1042d": "3.1.8",
    "1d6611b6ab7c": "3.2.0",
    "d2f4e1b3c5a7": "3.3.0",
    "b4f1a7d2c903": "3.4.0",
}
_NEWEST_COLUMNS = {
    "dag": """
        allowed_run_types asset_expression bundle_name bundle_version dag_display_name dag_id deadline description
        exceeds_max_non_backfill fail_fast fileloc has_import_errors has_task_concurrency_limits is_draining is_paused
        is_stale last_expired last_parse_duration last_parsed_time max_active_runs max_active_tasks
        max_consecutive_failed_dag_runs next_dagrun next_dagrun_create_after next_dagrun_data_interval_end
        next_dagrun_data_interval_start next_dagrun_partition_date next_dagrun_partition_key owners
        partition_mapper_info relative_fileloc timetable_asset_gated timetable_description timetable_partitioned
        timetable_periodic timetable_summary timetable_type
    """,
    "dag_run": """
        backfill_id bundle_version clear_number conf context_carrier created_at created_dag_version_id creating_job_id
        dag_id data_interval_end data_interval_start end_date id last_scheduling_decision log_template_id logical_date
        partition_date partition_key queued_at run_after run_id run_type scheduled_by_job_id start_date state
        triggered_by triggering_user_name updated_at
    """,
    "task_instance": """
        archived_reason context_carrier custom_operator_name dag_id dag_version_id duration end_date executor
        executor_config external_executor_id hostname id is_stub last_heartbeat_at max_tries next_kwargs next_method
        operator pid pool pool_slots priority_weight queue queued_by_job_id queued_dttm region_id region_index
        rendered_map_index retry_at retry_delay_override retry_reason run_id scheduled_dttm start_date state
        task_display_name task_id trigger_id trigger_timeout try_number unixname updated_at working_set
    """,
}
_COLUMNS = {f"{table}.{name}" for table, names in _NEWEST_COLUMNS.items() for name in names.split()}
_DROPPED = {"dag_run.span_status", "task_instance.span_status", "task_instance.map_index"}


def schema_signs(columns: Mapping[str, Sequence[str]], revision: str | None) -> Iterator[str]:
    """Yields a phrase for each way in which the database's revision or columns differ from the tested versions."""
    # Only Airflow 1 and 2 have this column, and they get no more releases.
    if "execution_date" in columns["dag_run"]:
        return
    if revision and revision not in _REVISIONS:
        yield f"the unknown revision {revision}"
    present = {f"{table}.{name}" for table in _NEWEST_COLUMNS for name in columns[table]}
    yield from (f"the unknown column {name}" for name in sorted(present - _COLUMNS - _DROPPED))
    if "task_instance.map_index" not in present:
        yield from (f"no column {name}" for name in sorted(_COLUMNS - present))


def state_signs(facts: DagFacts) -> frozenset[str]:
    """Returns a phrase for each state of the DAG's runs and tasks that no tested version of Airflow has."""
    runs = {run.state for run in facts.runs}.difference(RUN_STATES)
    tasks = {task.state for of_run in facts.tasks.values() for task in of_run} - _TASK_STATES
    return frozenset(
        f"the unknown {what} state {state!r}" for what, states in (("run", runs), ("task", tasks)) for state in states
    )
