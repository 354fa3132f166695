-- The least that airflow-oncall needs on MySQL and MariaDB. Run it on Airflow's database as an account that may
-- create users and grant on Airflow's tables, and again after each upgrade of Airflow:
--   mysql -u root -p --init-command="SET @password = '$PASSWORD'" AIRFLOW_DATABASE < reader-role-mysql.sql

-- A password policy refuses an account without a password, even a locked one, and may refuse to set a password twice.
SET @login = CONCAT(' airflow_oncall IDENTIFIED BY ', QUOTE(@password), ' WITH MAX_USER_CONNECTIONS 10 ACCOUNT UNLOCK');
SET @statement = IF(
    @password <> '', CONCAT('CREATE USER IF NOT EXISTS', @login), 'SELECT `Set @password first; see the top of this file`'
);
PREPARE statement FROM @statement;
EXECUTE statement;
-- The server warns if the account was already there.
SET @statement = IF(@@warning_count, CONCAT('ALTER USER', @login), 'DO 0');
PREPARE statement FROM @statement;
EXECUTE statement;

GRANT SELECT ON dag TO airflow_oncall;
GRANT SELECT ON dag_run TO airflow_oncall;
GRANT SELECT ON dag_tag TO airflow_oncall;
GRANT SELECT ON import_error TO airflow_oncall;
GRANT SELECT ON job TO airflow_oncall;
GRANT SELECT ON serialized_dag TO airflow_oncall;
GRANT SELECT ON slot_pool TO airflow_oncall;
GRANT SELECT ON task_instance TO airflow_oncall;
GRANT SELECT ON task_reschedule TO airflow_oncall;

-- Only Airflow 3 has this table.
SELECT IF(COUNT(*), 'GRANT SELECT ON dag_version TO airflow_oncall', 'DO 0') INTO @statement
FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'dag_version';
PREPARE statement FROM @statement;
EXECUTE statement;

-- These tell what waiting work waits for, in the releases that have them. Their other columns can hold secrets.
PREPARE compose FROM "SELECT IF(COUNT(*), CONCAT('GRANT SELECT (', @columns, ') ON `', @name, '` TO airflow_oncall'), 'DO 0')
INTO @statement FROM information_schema.tables WHERE table_schema = DATABASE() AND BINARY table_name = @name";
SET @name = 'asset', @columns = 'id, name, uri';
EXECUTE compose; PREPARE statement FROM @statement; EXECUTE statement;
SET @name = 'asset_dag_run_queue', @columns = 'asset_id, target_dag_id, created_at';
EXECUTE compose; PREPARE statement FROM @statement; EXECUTE statement;
SET @name = 'dataset', @columns = 'id, uri';
EXECUTE compose; PREPARE statement FROM @statement; EXECUTE statement;
SET @name = 'dataset_dag_run_queue', @columns = 'dataset_id, target_dag_id, created_at';
EXECUTE compose; PREPARE statement FROM @statement; EXECUTE statement;
SET @name = 'backfill', @columns = 'dag_id, is_paused, completed_at';
EXECUTE compose; PREPARE statement FROM @statement; EXECUTE statement;
SET @name = 'hitl_detail', @columns = 'ti_id, responded_at';
EXECUTE compose; PREPARE statement FROM @statement; EXECUTE statement;
SET @name = 'trigger', @columns = 'id, triggerer_id, created_date';
EXECUTE compose; PREPARE statement FROM @statement; EXECUTE statement;
SET @name = 'task_instance_history',
    @columns = 'dag_id, run_id, task_id, map_index, state, try_number, max_tries, start_date, end_date, updated_at';
EXECUTE compose; PREPARE statement FROM @statement; EXECUTE statement;
SET @name = 'alembic_version', @columns = 'version_num';
EXECUTE compose; PREPARE statement FROM @statement; EXECUTE statement;

-- These tell what changed before a failure, and which tasks lost their heartbeat. Their other columns can hold secrets.
PREPARE compose FROM "SELECT IF(COUNT(*), CONCAT('GRANT SELECT (', GROUP_CONCAT(column_name), ') ON ', @name, ' TO airflow_oncall'), 'DO 0')
INTO @statement FROM information_schema.columns
WHERE table_schema = DATABASE() AND BINARY table_name = @name AND FIND_IN_SET(BINARY column_name, BINARY @columns)";
SET @name = 'log', @columns = 'id,dttm,event,owner,dag_id,task_id,run_id,map_index,try_number,execution_date';
EXECUTE compose; PREPARE statement FROM @statement; EXECUTE statement;
SET @name = 'dag_code', @columns = 'fileloc_hash,dag_version_id,last_updated,source_code_hash';
EXECUTE compose; PREPARE statement FROM @statement; EXECUTE statement;
SET @name = 'dag_bundle', @columns = 'name,signed_url_template,template_params';
EXECUTE compose; PREPARE statement FROM @statement; EXECUTE statement;

-- Only with `airflow.read_source`, before Airflow 3. It lets the account read the text of all DAG files.
-- GRANT SELECT (source_code) ON dag_code TO airflow_oncall;

-- Lets the account ask a replica how far behind it is.
SET @statement = CONCAT('GRANT ', IF(VERSION() LIKE '%MariaDB%', 'SLAVE MONITOR', 'REPLICATION CLIENT'),
                        ' ON *.* TO airflow_oncall');
PREPARE statement FROM @statement;
EXECUTE statement;

-- Only for a rota that is kept in an Airflow Variable. It lets the account read all Variables,
-- so keep the rota in a file if they hold secrets.
-- GRANT SELECT (`key`, val, is_encrypted) ON variable TO airflow_oncall;
