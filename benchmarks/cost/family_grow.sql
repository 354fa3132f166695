-- Adds a `Family` of DAGs and its history to Airflow 3.3. The newest run of each is running, with no task begun.
SET session_replication_role = replica;

INSERT INTO dag (dag_id, is_paused, is_stale, last_parsed_time, bundle_name, owners, timetable_type,
                 timetable_summary, partition_mapper_info, max_active_tasks, max_active_runs,
                 max_consecutive_failed_dag_runs, has_task_concurrency_limits, next_dagrun_create_after)
SELECT %(name)s || '_' || d, false, false, to_timestamp(%(now)s), 'bench', 'team_' || d,
       'airflow.timetables.trigger.CronTriggerTimetable', %(cron)s, '[]', 16, 1, 0, false, to_timestamp(%(now)s + %(gap)s)
FROM generate_series(1, %(dags)s) d;

CREATE TEMP TABLE run AS
SELECT %(name)s || '_' || d AS dag_id, started, n = 0 AS running,
       'scheduled__' || to_char(to_timestamp(started), 'YYYY-MM-DD"T"HH24:MI:SS') AS run_id,
       %(step)s * (1 - abs(hashint4(d * 100003 + n)) %% 100 / 1000.0)::float AS step
FROM generate_series(1, %(dags)s) d, generate_series(0, %(days)s * 86400 / %(gap)s - 1) n,
     LATERAL (SELECT %(now)s - n * %(gap)s - d * %(stagger)s AS started) s;

INSERT INTO dag_run (dag_id, run_id, run_type, state, logical_date, run_after, queued_at, start_date, end_date)
SELECT dag_id, run_id, 'scheduled', CASE WHEN running THEN 'running' ELSE 'success' END, start, start, start, start,
       CASE WHEN NOT running THEN to_timestamp(started + step * ((%(tasks)s - 1.0) / %(lanes)s + 1)) END
FROM run, to_timestamp(started) start ORDER BY started;

INSERT INTO task_instance (id, dag_id, run_id, task_id, state, queued_dttm, start_date, end_date, duration,
                           try_number, max_tries, pool, pool_slots, queue, operator)
SELECT gen_random_uuid(), dag_id, run_id, 'step_' || t, CASE WHEN NOT running THEN 'success' END,
       to_timestamp(began), to_timestamp(began), to_timestamp(began + seconds), CASE WHEN NOT running THEN seconds END,
       (NOT running)::int, 0, 'default_pool', 1, 'default', 'PythonOperator'
FROM run, generate_series(0, %(tasks)s - 1) t,
     LATERAL (SELECT CASE WHEN NOT running THEN started + step * t / %(lanes)s END AS began,
                     step * (1 - abs(hashtext(run_id || t)) %% 100 / 1000.0) AS seconds) times
ORDER BY started, dag_id, t;
