"""What few need is loaded only by those who do: it costs each command time, and the service memory."""

import subprocess
import sys

ON_DEMAND = {"oncall_demo", "alembic", "boto3", "cryptography", "grafanalib", "icalendar"}
ON_DEMAND |= {"apprise", "bcrypt", "flask_wtf", "wtforms", "alerting.clearing"}
WEB_SERVER = {"flask", "waitress"}


def test_libraries_are_loaded_only_by_the_commands_that_need_them():
    script = "import sys, airflow_oncall.cli; print(*sys.modules); import airflow_oncall.service; print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    by_every_command, by_the_service = (set(line.split()) for line in printed.splitlines())

    assert by_every_command & (ON_DEMAND | WEB_SERVER) == set()
    assert by_the_service & (ON_DEMAND | WEB_SERVER) == WEB_SERVER
