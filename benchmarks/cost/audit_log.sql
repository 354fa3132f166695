-- Fills Airflow 3's audit log with :rows rows over the year before :now, and stores each DAG's code.
-- One row in 10,000 is a change to a Variable, and one in 100,000 a lost heartbeat. The rest are the tasks' own.
TRUNCATE log;
ALTER TABLE log SET UNLOGGED;
CREATE TEMPORARY TABLE indexes AS
SELECT indexname, indexdef FROM pg_indexes WHERE tablename = 'log' AND indexname LIKE 'idx%';
SELECT format('DROP INDEX %I', indexname) FROM indexes \gexec

INSERT INTO log (id, dttm, event, owner, dag_id, task_id, run_id, map_index, try_number)
SELECT n, to_timestamp(:now - (:rows - n) * 365 * 86400.0 / :rows),
       CASE WHEN n % 10000 = 0 THEN 'patch_variable' WHEN n % 100000 = 1 THEN 'heartbeat timeout'
            WHEN n % 2 = 0 THEN 'running' ELSE 'success' END,
       'airflow', CASE WHEN n % 10000 <> 0 THEN dag_ids[1 + n / 24 % cardinality(dag_ids)] END,
       'task_' || n / 2 % 12, 'run_' || n / 24, -1, 1
FROM generate_series(1::bigint, :rows) AS n, (SELECT array_agg(dag_id) AS dag_ids FROM dag) AS dags;
SELECT indexdef FROM indexes \gexec

INSERT INTO dag_code (id, dag_id, fileloc, created_at, last_updated, source_code, source_code_hash, dag_version_id)
SELECT id, dag_id, dag_id || '.py', created_at, created_at, '', md5(dag_id), id FROM dag_version
ON CONFLICT DO NOTHING;
ANALYZE log, dag_code;
