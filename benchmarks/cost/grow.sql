-- Fills an empty Airflow metadata database (1.10, 2.11 or 3.3) with a warehouse's history, ending at `now`.
--   psql DB -v dags=190 -v days=365 -v now=$(date +%s) -f grow.sql
-- Every DAG has 12 tasks in a row. One DAG in ten is hourly, the others are daily.
-- One run in 50 fails at its seventh task. The newest run of every seventh DAG is still running.
\set ON_ERROR_STOP on
SET session_replication_role = replica;  -- skips foreign-key checks; needs a superuser
SELECT to_regclass('dag_version') IS NOT NULL AS airflow_3, to_regclass('trigger') IS NOT NULL AS airflow_2_or_3 \gset

CREATE TEMP VIEW each_dag AS
SELECT d, format('dwh_%s', lpad(d::text, 4, '0')) AS dag_id, 'team_' || d % 25 AS owners,
       CASE WHEN d % 10 = 0 THEN '0 * * * *' ELSE '0 3 * * *' END AS cron,
       CASE WHEN d % 10 = 0 THEN 1 ELSE 24 END AS hours
FROM generate_series(1, :dags) d;

CREATE TEMP TABLE run AS
SELECT dag_id, started, run_id, step, state,
       started + step * CASE state WHEN 'success' THEN 12 WHEN 'failed' THEN 7 END AS ended
FROM each_dag,
     LATERAL generate_series(0, :days * 24 / hours - 1) n,
     LATERAL (SELECT to_timestamp(:now) - make_interval(hours => n * hours, mins => 25) AS started) s,
     LATERAL (SELECT 'scheduled__' || to_char(started, 'YYYY-MM-DD"T"HH24:MI:SS') AS run_id,
                     make_interval(secs => 60 + d % 30 + abs(hashint4(d * 100003 + n)) % 20) AS step,
                     CASE WHEN n = 0 AND d % 7 = 0 THEN 'running'
                          WHEN abs(hashint4(d * 7919 + n)) % 50 = 0 THEN 'failed'
                          ELSE 'success' END AS state) r;

CREATE TEMP VIEW task AS
SELECT dag_id, run_id, started, t, 'step_' || t AS task_id, task_state, began, finished,
       extract(epoch FROM finished - began) AS seconds, 'worker-' || t % 4 AS host
FROM run, generate_series(0, 11) t,
     LATERAL (SELECT CASE WHEN state = 'success' OR t < 6 THEN 'success'
                          WHEN t = 6 THEN state
                          WHEN state = 'failed' THEN 'upstream_failed' END AS task_state) a,
     LATERAL (SELECT CASE WHEN task_state = 'success' THEN started + step * t
                          WHEN task_state IS NOT NULL THEN started + step * least(t, 7) END AS began) b,
     LATERAL (SELECT CASE WHEN task_state IN ('success', 'failed') THEN began + step - interval '1 second'
                          WHEN task_state = 'upstream_failed' THEN began END AS finished) c;

-- Building an index afterwards is several times faster than filling it row by row.
CREATE TEMP TABLE set_aside AS
SELECT indexname, indexdef FROM pg_indexes WHERE tablename = 'task_instance' AND indexname LIKE 'ti\_%';
SELECT 'DROP INDEX ' || indexname FROM set_aside \gexec

\if :airflow_3
    INSERT INTO dag_bundle (name) VALUES ('bench');
    INSERT INTO dag (dag_id, is_paused, is_stale, last_parsed_time, bundle_name, owners, timetable_type,
                     timetable_summary, partition_mapper_info, max_active_tasks, max_active_runs,
                     max_consecutive_failed_dag_runs, has_task_concurrency_limits, next_dagrun_create_after)
    SELECT dag_id, false, false, to_timestamp(:now), 'bench', owners, 'airflow.timetables.trigger.CronTriggerTimetable',
           cron, '[]', 16, 1, 0, false, to_timestamp(:now) + interval '30 minutes' FROM each_dag;
    INSERT INTO dag_run (dag_id, run_id, run_type, state, logical_date, run_after, queued_at, start_date, end_date, updated_at)
    SELECT dag_id, run_id, 'scheduled', state, started, started, started, started, ended, coalesce(ended, started)
    FROM run ORDER BY started;
    INSERT INTO task_instance (id, dag_id, run_id, task_id, state, queued_dttm, start_date, end_date, duration,
                               try_number, max_tries, hostname, pool, pool_slots, queue, operator, updated_at)
    SELECT lpad(to_hex(row_number() OVER (ORDER BY started, dag_id, t)), 32, '0')::uuid,
           dag_id, run_id, task_id, task_state, began, began, finished, seconds,
           1, 0, host, 'default_pool', 1, 'default', 'PythonOperator', coalesce(finished, began, started) FROM task;
\elif :airflow_2_or_3
    -- Airflow's models always fill these, and its REST API answers 500 without them.
    ALTER TABLE dag_run ALTER external_trigger SET DEFAULT false;
    ALTER TABLE task_instance ALTER unixname SET DEFAULT 'airflow', ALTER hostname SET DEFAULT '',
        ALTER executor_config SET DEFAULT '\x80047d942e';  -- a pickled {}
    INSERT INTO dag (dag_id, is_paused, is_active, owners, schedule_interval, max_active_tasks, max_active_runs,
                     max_consecutive_failed_dag_runs, has_task_concurrency_limits, next_dagrun_create_after)
    SELECT dag_id, false, true, owners, to_json(cron), 16, 1, 0, false, to_timestamp(:now) + interval '30 minutes' FROM each_dag;
    INSERT INTO dag_run (dag_id, run_id, run_type, state, execution_date, data_interval_start, data_interval_end,
                         start_date, end_date)
    SELECT dag_id, run_id, 'scheduled', state, started, started, started, started, ended FROM run ORDER BY started;
    INSERT INTO task_instance (dag_id, run_id, task_id, state, queued_dttm, start_date, end_date, duration,
                               try_number, hostname, pool, pool_slots, queue, operator)
    SELECT dag_id, run_id, task_id, task_state, began, began, finished, seconds,
           1, host, 'default_pool', 1, 'default', 'PythonOperator' FROM task ORDER BY started, dag_id, t;
\else
    INSERT INTO dag (dag_id, is_paused, is_active, owners, schedule_interval)
    SELECT dag_id, false, true, owners, to_json(cron) FROM each_dag;
    INSERT INTO dag_run (dag_id, run_id, state, execution_date, start_date, end_date)
    SELECT dag_id, run_id, state, started, started, ended FROM run ORDER BY started;
    INSERT INTO task_instance (dag_id, execution_date, task_id, state, queued_dttm, start_date, end_date, duration,
                               try_number, hostname, pool, pool_slots, queue, operator)
    SELECT dag_id, started, task_id, task_state, began, began, finished, seconds,
           1, host, 'default_pool', 1, 'default', 'PythonOperator' FROM task ORDER BY started, dag_id, t;
\endif

SELECT indexdef FROM set_aside \gexec
