-- Optional, for PostgreSQL. It lets airflow-oncall say which Variable, connection or pool was changed.
-- Run it after reader-role.sql, as a role that may read Airflow's table `log`:
--   psql AIRFLOW_DATABASE_URL -f reader-role-names.sql
-- The name is in log.extra, beside values and passwords, so our role gets a function that returns only the name.
-- Unlike a view, the function does not stand in the way of Airflow's migrations.
-- To undo: DROP FUNCTION airflow_oncall_changed_name;
\set ON_ERROR_STOP on
SELECT CASE WHEN count(*) > 1 THEN $$DO 'BEGIN RAISE ''several schemas hold a table dag_run''; END'$$
            ELSE 'SET search_path = ' || min(relnamespace::regnamespace::text) || ', pg_temp' END
FROM pg_class
WHERE relname = 'dag_run' AND relkind IN ('r', 'p') AND oid = coalesce(to_regclass('dag_run'), oid) \gexec

BEGIN;
CREATE OR REPLACE FUNCTION airflow_oncall_changed_name(log_id bigint) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path FROM CURRENT AS $function$
DECLARE
    a_name CONSTANT text := '[A-Za-z0-9_][A-Za-z0-9_.:/-]{0,249}';
    action text;
    raw text;
    keys text[];
    fields jsonb;
BEGIN
    SELECT event, extra INTO action, raw FROM log WHERE id = log_id;
    keys := CASE WHEN action ~ 'variable' THEN ARRAY['variable_key', 'key']
                 WHEN action ~ 'connection' THEN ARRAY['connection_id', 'conn_id']
                 WHEN action ~ 'pool' THEN ARRAY['pool_name', 'name', 'pool'] END;
    IF keys IS NULL THEN
        RETURN '';
    END IF;
    -- Before Airflow 2.9 it is a Python list of pairs. Only in the first pair can no value pass for the name.
    IF raw LIKE '[(%' THEN
        RETURN coalesce(substring(raw FROM format('^\[\(''(?:%s)'', ''(%s)''\)', array_to_string(keys, '|'), a_name)), '');
    END IF;
    fields := raw::jsonb;
    IF fields ? 'full_command' THEN
        RETURN coalesce(substring(fields ->> 'full_command' FROM
            '^\[''[^'']*'', ''(?:variables|connections|pools?)'', ''(?:set|add|delete|-s|--set|-x|--delete)'', '
            || '(?:''(?:-j|--json)'', )?''(' || a_name || ')''[],]'), '');
    END IF;
    RETURN coalesce((SELECT substring(fields ->> key FROM '^' || a_name || '$')
                     FROM unnest(keys) WITH ORDINALITY AS wanted (key, place)
                     WHERE fields ? key ORDER BY place LIMIT 1), '');
EXCEPTION WHEN data_exception OR statement_too_complex THEN
    -- The message of such an error would quote the text.
    RETURN '';
END
$function$;
REVOKE ALL ON FUNCTION airflow_oncall_changed_name FROM PUBLIC;
GRANT EXECUTE ON FUNCTION airflow_oncall_changed_name TO airflow_oncall;
COMMIT;
