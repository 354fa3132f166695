import traceback

import pytest
from sqlalchemy import create_engine

from exporter.sources.airflow_common.dag_list import exception_line


def trace_of(code):
    with pytest.raises(Exception) as raised:  # noqa: PT011
        exec(code, {"create_engine": create_engine})
    return "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("code", "line"),
    [
        (
            "with create_engine('sqlite://').connect() as c: c.exec_driver_sql('SELECT * FROM tenants')",
            "sqlalchemy.exc.OperationalError: (sqlite3.OperationalError) no such table: tenants",
        ),
        ("raise TimeoutError('import took 30 s.\\nSee:\\n* https://example.org')", "TimeoutError: import took 30 s."),
        ("raise ValueError('bad config:\\n\\n  owner is missing')", "ValueError: bad config: owner is missing"),
        ("try: {}['a']\nexcept KeyError as e: raise OSError('no file') from e", "OSError: no file"),
        ("def f(:\n  pass", "SyntaxError: invalid syntax"),
        ("raise ExceptionGroup('bad DAGs', [KeyError(1)])", "ExceptionGroup: bad DAGs (1 sub-exception)"),
    ],
)
def test_the_exception_is_found_above_what_follows_it(code, line):
    assert exception_line(trace_of(code)) == line


def test_airflow_1_stores_only_the_message():
    stored = (
        "(psycopg2.OperationalError) timeout expired\n\n(Background on this error at: https://sqlalche.me/e/13/e3q8)"
    )
    assert exception_line(stored) == "(psycopg2.OperationalError) timeout expired"
    assert exception_line("") == ""
