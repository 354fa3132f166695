"""The name of a Variable, connection or pool is taken from `log.extra`, and never a value that stands beside it."""

import json

import psycopg2
import pytest

from exporter.model.audit_events import SETTING_ACTIONS
from exporter.sources.airflow_api.records import changed_name
from tests.support.changes import grant_names
from tests.support.servers import execute


def command(*words):
    return json.dumps({"host_name": "worker-1", "full_command": str(["/opt/venv/bin/airflow", *words])})


SINCE_2_9 = [
    ("api.variable.edit", '{"key": "limit", "value": "secret"}', "limit"),
    ("delete_variable", '{"variable_key": "team/limit", "method": "DELETE"}', "team/limit"),
    ("connection.edit", '{"pk": "1", "conn_id": "shop", "extra": {"connection_id": "secret"}}', "shop"),
    ("post_connection", '{"extra": {"connection_id": "secret"}, "name": "secret", "key": "secret"}', ""),
    ("post_variable", '{"value": {"key": "secret"}}', ""),
    ("post_variable", '{"key": {"secret": 1}}', ""),
    ("post_variable", '{"key": "<b>two words</b>"}', ""),
    ("patch_pool", '{"pool_name": "erp", "slots": 2}', "erp"),
    ("cli_variables_set", command("variables", "set", "limit", "secret"), "limit"),
    ("cli_variables_set", command("variables", "set", "--json", "limit", '"secret"'), "limit"),
    ("cli_variables_set", command("variables", "set", "--description", "secret", "limit", "secret"), ""),
    ("cli_variables_set", command("variables", "set", "-v", "limit", "['a', 'variables', 'set', 'secret']"), ""),
    ("cli_connections_add", command("connections", "add", "--conn-uri", "postgres://secret", "shop"), ""),
    ("cli_connections_delete", command("connections", "delete", "shop"), "shop"),
    *(("post_variable", broken, "") for broken in (None, "", "secret", '{"key": "secret', '["key"]', "[" * 100_000)),
]
EARLIER = [
    ("variable.edit", "[('key', 'limit'), ('val', 'secret')]", "limit"),
    ("variable.edit", "[('val', \"('key', 'secret')\"), ('key', 'limit')]", ""),
    ("cli_variables", command("variables", "-s", "limit", "secret"), "limit"),
    ("cli_variables", command("variables", "-g", "limit"), ""),
    ("trigger_dag_run", '{"key": "secret", "name": "secret"}', ""),
]


def test_in_an_answer_of_the_api():
    assert [changed_name(SETTING_ACTIONS[event].kind, extra) for event, extra, _ in SINCE_2_9] == [
        name for *_, name in SINCE_2_9
    ]


def test_in_the_database(recordings):
    recording = recordings.load("2.11.2")
    grant_names(recording.admin_url)
    recording.execute("TRUNCATE log")
    for event, extra, _ in SINCE_2_9 + EARLIER:
        recording.execute("INSERT INTO log (event, extra) VALUES (%s, %s)", (event, extra))
    names = execute(recording.url, "SELECT airflow_oncall_changed_name(id) FROM log ORDER BY id")
    assert [name or "" for (name,) in names] == [name for *_, name in SINCE_2_9 + EARLIER]


@pytest.mark.parametrize("column", ["log.extra", "dag_code.source_code"])
def test_the_role_cannot_read_the_text_itself(recordings, column):
    with pytest.raises(psycopg2.errors.InsufficientPrivilege):
        execute(recordings.load("2.11.2").url, f"SELECT {column} FROM {column.partition('.')[0]}")
