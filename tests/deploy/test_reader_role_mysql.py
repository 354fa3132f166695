"""MariaDB's two password plugins stand in for MySQL's validate_password and password_history."""

import pymysql
import pytest

from tests.support.mariadb import GRANTS, MariaDB

TABLES = "dag dag_run dag_tag import_error job serialized_dag slot_pool task_instance task_reschedule"


def test_the_script_makes_the_account_and_changes_its_password_under_a_password_policy():
    with MariaDB("--plugin-load-add=simple_password_check", "--plugin-load-add=password_reuse_check") as server:
        database = server.create_database()
        server.execute(database, "".join(f"CREATE TABLE {name} (id int);" for name in TABLES.split()))

        def run_script(password):
            server.output(
                "mariadb", f"--init-command=SET @password = '{password}'", database, script=GRANTS.read_text()
            )

        def log_in(password):
            pymysql.connect(
                host="127.0.0.1", port=server.port, user="airflow_oncall", password=password, database=database
            ).close()

        with pytest.raises(AssertionError, match="1819"):
            run_script("weak")
        for password in ("First-s3cret!", "Second-s3cret!"):
            run_script(password)
            log_in(password)
        with pytest.raises(pymysql.OperationalError, match="Access denied"):
            log_in("First-s3cret!")
