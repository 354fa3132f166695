"""Faults to plant in real data tools. Every address is on loopback.

Each runs twice. `$N`, `$TABLE`, `$COLUMN`, `$FILE`, `$CLOSED` (a closed port) and the working folder differ between
the two. `label` is a regular expression for the words that name the fault; it was written before the fault was run.
"""

from typing import NamedTuple


class Fault(NamedTuple):
    name: str
    label: str
    command: str
    in_process: bool = False
    """The command is Python for a PythonOperator, not a shell command."""
    good_command: str = ""
    """The same task on a day when it succeeds."""


def psql(sql, login="etl"):
    return f'psql -X -v ON_ERROR_STOP=1 -h 127.0.0.1 -p $PG -U {login} shop -c "{sql}"'


def python(code):
    return f'python - <<END\nprint("Loading batch $N")\n{code}\nEND'


def pandas(text, code):
    return f"printf '{text}' > $FILE; " + python(f"import pandas as pd\n{code}")


def dbt(model, command="run", port="$PG", schema=""):
    return f"""mkdir models
echo '{{name: shop, profile: shop, flags: {{send_anonymous_usage_stats: false}}}}' > dbt_project.yml
echo "shop: {{target: p, outputs: {{p: {{type: postgres, host: 127.0.0.1, port: {port}, user: etl, retries: 0,
  password: $PGPASSWORD, dbname: shop, schema: mart$N}}}}}}" > profiles.yml
echo "{model}" > models/revenue.sql
echo "version: 2\n{schema}" > models/schema.yml
dbt {command}"""


def sqlalchemy(sql, login="etl:$PGPASSWORD", port="$PG"):
    return f"""import sqlalchemy
with sqlalchemy.create_engine("postgresql://{login}@127.0.0.1:{port}/shop").begin() as connection:
    connection.execute(sqlalchemy.text('''{sql}'''))"""


def requests(url, then="raise_for_status()"):
    return f"import requests\ns = requests.Session()\ns.trust_env = False\ns.get('{url}', timeout=3).{then}"


SSH = "ssh -F /dev/null -o BatchMode=yes -o IdentityAgent=none -o IdentityFile=none -o UserKnownHostsFile=known"
TRUSTING_SSH = f"{SSH} -o StrictHostKeyChecking=no"
WEB = "http://127.0.0.1:$HTTP"
UNIQUE_ID = "models: [{name: revenue, columns: [{name: id, data_tests: [unique]}]}]"
# Scripts without `set -e` print such an error every day, and go on.
CLEAN_UP = "; status=$?; rm lock$N.pid; psql -X -h 127.0.0.1 -p $PG -U etl shop -c 'drop table scratch'; exit $status"

FAULTS = [
    Fault("psql_no_table", r"relation \S+ does not exist", psql("select * from $TABLE")),
    Fault("psql_syntax", "syntax error", psql("select $N; selec $COLUMN")),
    Fault("psql_duplicate", "duplicate key", psql("insert into orders values ($N, 1), ($N, 2)")),
    Fault("psql_no_right", "permission denied for table", psql("select $N from salaries")),
    Fault("psql_password", "password authentication failed", "PGPASSWORD=wrong$N " + psql("select 1")),
    Fault("psql_down", "Connection refused", "psql -X -h 127.0.0.1 -p $CLOSED -U etl shop -c 'select 1'"),
    Fault("psql_timeout", "statement timeout", psql("set statement_timeout = $N; select pg_sleep(9)")),
    Fault("psql_bad_copy", "invalid input syntax", "echo $N,$COLUMN | " + psql(r"\copy orders from stdin csv")),
    Fault("psql_no_slots", "too many connections", psql("select $N", login="crowded")),
    Fault("pg_dump_no_database", r"database \S+ does not exist", "pg_dump -h 127.0.0.1 -p $PG -U etl $TABLE"),
    Fault("dbt_no_column", r"column \S+ does not exist", dbt("select $COLUMN from public.orders")),
    Fault("dbt_no_model", "depends on a node named", dbt("select * from {{ ref('$TABLE') }}")),
    Fault("dbt_no_macro", "is undefined", dbt("select {{ $COLUMN() }}")),
    Fault("dbt_test", "unique_revenue_id", dbt("select 1 id from generate_series(1, $N)", "build", schema=UNIQUE_ID)),
    Fault("dbt_down", "Connection refused", dbt("select 1", port="$CLOSED")),
    Fault("sqlalchemy_null", "not-null constraint", sqlalchemy("insert into orders values ($N, null)"), True),
    Fault("sqlalchemy_foreign_key", "foreign key constraint", sqlalchemy("insert into refunds values ($N)"), True),
    Fault("sqlalchemy_zero", "division by zero", sqlalchemy("select $N / 0"), True),
    Fault("sqlalchemy_down", "Connection refused", sqlalchemy("select 1", port="$CLOSED"), True),
    Fault("sqlalchemy_read_only", "read-only", sqlalchemy("set transaction read only; delete from orders"), True),
    Fault(
        "sqlalchemy_killed",
        "terminating connection|closed the connection",
        sqlalchemy("select pg_terminate_backend(pg_backend_pid())"),
        True,
    ),
    Fault("requests_503", "503 Server Error", requests(f"{WEB}/status/503/$TABLE"), True),
    Fault("requests_401", "401 Client Error", requests(f"{WEB}/status/401/$TABLE?token=$PGPASSWORD"), True),
    Fault("requests_down", "Connection refused", requests("http://127.0.0.1:$CLOSED/$TABLE"), True),
    Fault("requests_slow", "timed out", requests(f"{WEB}/slow/$TABLE"), True),
    Fault("requests_not_json", "JSONDecodeError", requests(f"{WEB}/status/200/$TABLE", "json()"), True),
    Fault(
        "pydantic_missing",
        "Field required",
        "import pydantic\npydantic.create_model('Order', amount=(int, ...))(id=$N)",
        True,
    ),
    Fault("pandas_no_column", "KeyError", pandas(r"id\n1\n", "pd.read_csv('$FILE')['$COLUMN']")),
    Fault("pandas_ragged", r"Expected \d+ fields", pandas(r"a,b\n1,2\n1,2,$N\n", "pd.read_csv('$FILE')")),
    Fault("pandas_empty", "No columns to parse", pandas("", "pd.read_csv('$FILE')")),
    Fault("pandas_encoding", "can.t decode", pandas(r"a\ncaf\351 au lait\n", "pd.read_csv('$FILE')")),
    Fault("pandas_date", "match format", pandas("", "pd.to_datetime(pd.Series(['$N.13.2026']), format='%Y-%m-%d')")),
    Fault(
        "pandas_merge",
        "not unique",
        pandas("", "d = pd.DataFrame({'a': [$N, $N]})\nd.merge(d, on='a', validate='1:1')"),
    ),
    Fault("duckdb_cast", "Could not convert", python("import duckdb\nduckdb.execute(\"select '$COLUMN'::int\")")),
    Fault("python_no_module", "No module named", python("import $TABLE")),
    Fault("curl_down", "Failed to connect", "curl -q -f http://127.0.0.1:$CLOSED/$FILE"),
    Fault("curl_404", "404", f"curl -q -f {WEB}/status/404/$FILE"),
    Fault("curl_503", "503", f"curl -q -f {WEB}/status/503/$FILE"),
    Fault("curl_slow", "timed out", f"curl -q -f -m 1 {WEB}/slow/$FILE"),
    Fault("curl_not_tls", "wrong version number", "curl -q -f https://127.0.0.1:$HTTP/$FILE"),
    Fault("wget_403", "403", f"wget --no-config {WEB}/status/403/$FILE"),
    Fault("ssh_down", "Connection refused", f"{SSH} -p $CLOSED etl@127.0.0.1 true"),
    Fault("ssh_no_key", "Permission denied", f"{TRUSTING_SSH} -p $SSH etl@127.0.0.1 true"),
    Fault("ssh_unknown_host", "Host key verification failed", f"{SSH} -p $SSH etl@127.0.0.1 true"),
    Fault("rsync_down", "Connection refused", f'touch $FILE; rsync -e "{SSH} -p $CLOSED" $FILE etl@127.0.0.1:in/'),
    Fault("rsync_no_file", "No such file", "rsync -a exports/$FILE backup/"),
    Fault("git_no_repository", "not found", f"git clone {WEB}/status/404/$TABLE.git"),
    Fault("mysql_down", "Can.t connect", "mysql --no-defaults -h 127.0.0.1 -P $CLOSED -u etl -e 'select 1'"),
    Fault("redis_down", "Connection refused", "redis-cli -h 127.0.0.1 -p $CLOSED get $TABLE"),
    Fault("sqlite_corrupt", "not a database", "seq 999 > $TABLE.db; sqlite3 $TABLE.db 'select * from orders'"),
    Fault("jq_not_json", "parse error", f"curl -q -s {WEB}/status/200/$FILE | jq .rows"),
    Fault(
        "tar_truncated",
        "nexpected (end of file|EOF)",
        "seq 99999 > $FILE; tar cz $FILE | head -c 9$N > a.tgz; tar xzf a.tgz",
    ),
    Fault("disk_full", "No space left", "seq $N > $FILE; cp $FILE /dev/full"),
    Fault("no_program", "command not found", "echo Exporting $TABLE; export-orders --day $N"),
    Fault(
        "noisy_gzip",
        "not in gzip format",
        "seq $N > $TABLE.gz; gzip -t $TABLE.gz" + CLEAN_UP,
        good_command="seq $N | gzip > a.gz; gzip -t a.gz" + CLEAN_UP,
    ),
    Fault(
        "noisy_psql",
        "out of range",
        psql("select 9999$N::smallint") + CLEAN_UP,
        good_command=psql("select $N::smallint") + CLEAN_UP,
    ),
]
