-- The least that airflow-oncall needs on PostgreSQL. Run it on Airflow's database as a role that may
-- create roles and grant on Airflow's tables, and again after each upgrade of Airflow:
--   psql AIRFLOW_DATABASE_URL -v password="$PASSWORD" -f reader-role.sql
\set ON_ERROR_STOP on
SELECT $$DO 'BEGIN RAISE ''the password is empty''; END'$$ WHERE :'password' = '' \gexec

SELECT 'CREATE ROLE airflow_oncall' WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'airflow_oncall') \gexec
ALTER ROLE airflow_oncall LOGIN PASSWORD :'password' CONNECTION LIMIT 10;
SELECT format('GRANT CONNECT ON DATABASE %I TO airflow_oncall', current_database()) \gexec

-- Airflow's tables may be in a schema of their own. If several have them, choose with PGOPTIONS=-csearch_path=NAME.
SELECT CASE WHEN count(*) > 1 THEN $$DO 'BEGIN RAISE ''several schemas hold a table dag_run''; END'$$
            ELSE 'SET search_path = ' || min(relnamespace::regnamespace::text) END
FROM pg_class
WHERE relname = 'dag_run' AND relkind IN ('r', 'p') AND oid = coalesce(to_regclass('dag_run'), oid) \gexec
SELECT format('GRANT USAGE ON SCHEMA %I TO airflow_oncall', current_schema()) \gexec
SELECT format('ALTER ROLE airflow_oncall IN DATABASE %I SET search_path = %I, public',
              current_database(), current_schema()) \gexec

-- Older releases lack some of these tables.
SELECT format('GRANT SELECT ON %I TO airflow_oncall', name)
FROM unnest(ARRAY['dag', 'dag_run', 'dag_tag', 'dag_version', 'import_error', 'job', 'serialized_dag',
                  'slot_pool', 'task_instance', 'task_reschedule', 'alembic_version']) AS name
WHERE to_regclass(name) IS NOT NULL \gexec

-- These tell what waiting work waits for, and what failed while the service was down.
-- Their other columns can hold secrets.
SELECT format('GRANT SELECT (%s) ON %I TO airflow_oncall', columns, name)
FROM (VALUES ('asset', 'id, name, uri'), ('asset_dag_run_queue', 'asset_id, target_dag_id, created_at'),
             ('dataset', 'id, uri'), ('dataset_dag_run_queue', 'dataset_id, target_dag_id, created_at'),
             ('backfill', 'dag_id, is_paused, completed_at'), ('hitl_detail', 'ti_id, responded_at'),
             ('task_instance_history',
              'dag_id, run_id, task_id, map_index, state, try_number, max_tries, start_date, end_date, updated_at'),
             ('trigger', 'id, triggerer_id, created_date')) AS wanted (name, columns)
WHERE to_regclass(name) IS NOT NULL \gexec

-- These tell what changed before a failure, and which tasks lost their heartbeat. Their other columns can hold secrets.
SELECT format('GRANT SELECT (%s) ON %I TO airflow_oncall', string_agg(quote_ident(attname), ', '), name)
FROM (VALUES ('log', '{id, dttm, event, owner, dag_id, task_id, run_id, map_index, try_number, execution_date}'),
             ('dag_code', '{fileloc_hash, dag_version_id, last_updated, source_code_hash}'),
             ('dag_bundle', '{name, signed_url_template, template_params}')) AS wanted (name, columns)
JOIN pg_attribute ON attrelid = to_regclass(name) AND attname = ANY (columns::name[])
GROUP BY name \gexec

-- Only with `airflow.read_source`, before Airflow 3. It lets the role read the text of all DAG files.
-- GRANT SELECT (source_code) ON dag_code TO airflow_oncall;

-- Only for a rota that is kept in an Airflow Variable. It lets the role read all Variables,
-- so keep the rota in a file if they hold secrets.
-- GRANT SELECT (key, val, is_encrypted) ON variable TO airflow_oncall;
