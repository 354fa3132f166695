-- The least that airflow-oncall needs on PostgreSQL. Run it on Airflow's database as a role that may
-- create roles and grant on Airflow's tables, and again after a major upgrade of Airflow:
--   psql AIRFLOW_DATABASE_URL -v password="$PASSWORD" -f reader-role.sql
\set ON_ERROR_STOP on
SELECT $$DO 'BEGIN RAISE ''the password is empty''; END'$$ WHERE :'password' = '' \gexec

SELECT 'CREATE ROLE airflow_oncall' WHERE NOT EXISTS (SELECT FROM pg_roles WHERE rolname = 'airflow_oncall') \gexec
ALTER ROLE airflow_oncall LOGIN PASSWORD :'password' CONNECTION LIMIT 10;
SELECT format('GRANT CONNECT ON DATABASE %I TO airflow_oncall', current_database()) \gexec
SELECT format('GRANT USAGE ON SCHEMA %I TO airflow_oncall', current_schema()) \gexec

-- Older releases lack some of these tables.
SELECT format('GRANT SELECT ON %I TO airflow_oncall', name)
FROM unnest(ARRAY['dag', 'dag_run', 'dag_tag', 'dag_version', 'import_error', 'job', 'serialized_dag',
                  'slot_pool', 'task_instance', 'task_reschedule']) AS name
WHERE to_regclass(name) IS NOT NULL \gexec

-- Only for a rota that is kept in an Airflow Variable. It lets the role read all Variables,
-- so keep the rota in a file if they hold secrets.
-- GRANT SELECT (key, val, is_encrypted) ON variable TO airflow_oncall;
