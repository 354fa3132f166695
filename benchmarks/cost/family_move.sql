-- Brings a `Family`'s runs up to `now`. On the full minute, each DAG that is idle starts another.
WITH started AS (
    INSERT INTO dag_run (dag_id, run_id, run_type, state, logical_date, run_after, queued_at, start_date)
    SELECT dag_id, 'scheduled__' || %(now)s, 'scheduled', 'running', start, start, start, start
    FROM dag, to_timestamp(%(now)s) start
    WHERE starts_with(dag_id, %(name)s) AND %(now)s %% 60 = 0
      AND dag_id NOT IN (SELECT dag_id FROM dag_run WHERE state = 'running')
    RETURNING dag_id, run_id
), moved_on AS (
    UPDATE dag SET next_dagrun_create_after = to_timestamp(%(now)s + %(gap)s) WHERE dag_id IN (SELECT dag_id FROM started)
)
INSERT INTO task_instance (id, dag_id, run_id, task_id, try_number, max_tries, pool, pool_slots, queue, operator)
SELECT gen_random_uuid(), dag_id, run_id, 'step_' || t, 0, 0, 'default_pool', 1, 'default', 'PythonOperator'
FROM started, generate_series(0, %(tasks)s - 1) t;

WITH begun AS MATERIALIZED (
    SELECT task.id, began, CASE WHEN ends <= to_timestamp(%(now)s) THEN ends END AS ended
    FROM dag_run run,
         LATERAL (SELECT id, task_id, state FROM task_instance
                  WHERE (dag_id, run_id) = (run.dag_id, run.run_id) OFFSET 0) task,
         LATERAL (SELECT run.start_date + make_interval(secs => %(step)s * substr(task_id, 6)::float / %(lanes)s)) b (began),
         LATERAL (SELECT began + make_interval(secs => %(step)s * 0.95)) e (ends)
    WHERE run.state = 'running' AND starts_with(run.dag_id, %(name)s)
      AND task.state IS DISTINCT FROM 'success' AND began <= to_timestamp(%(now)s)
)
UPDATE task_instance
SET state = CASE WHEN ended IS NULL THEN 'running' ELSE 'success' END, try_number = 1, queued_dttm = began,
    start_date = began, end_date = ended, duration = extract(epoch FROM ended - began),
    last_heartbeat_at = to_timestamp(%(now)s)
FROM begun WHERE task_instance.id = begun.id;

UPDATE dag_run SET state = 'success', end_date = start_date + length
FROM make_interval(secs => %(step)s * ((%(tasks)s - 1.0) / %(lanes)s + 1)) length
WHERE state = 'running' AND starts_with(dag_id, %(name)s) AND start_date + length <= to_timestamp(%(now)s);
