"""DAG files that cannot be imported."""

import pytest

from exporter.model.facts import ImportErrorRecord, RunKind
from exporter.problems import kinds
from exporter.settings import HOUR, MINUTE
from exporter.sources.airflow_common.dag_list import exception_line, last_frame
from tests.support.facts import NOW, airflow_facts, dag_facts, judge, run
from tests.support.gauges import evaluation_of

IN_A_SHARED_MODULE = """Traceback (most recent call last):
  File "/opt/airflow/dags/{file}", line 3, in <module>
    from common import settings
  File "/opt/airflow/dags/common/settings.py", line 12, in <module>
    BUCKET = os.environ["BUCKET"]
KeyError: 'BUCKET'
"""
IN_THE_FILE = """Traceback (most recent call last):
  File "/opt/airflow/dags/{file}", line 3
    def load(
SyntaxError: invalid syntax
"""
IN_AIRFLOW = """Traceback (most recent call last):
  File "/opt/airflow/dags/{file}", line 9, in <module>
    BashOperator(task_id="load")
  File "/usr/lib/python3.11/site-packages/airflow/models/baseoperator.py", line 484, in apply_defaults
    raise AirflowException(f"missing keyword argument {{missing_args.pop()!r}}")
airflow.exceptions.AirflowException: missing keyword argument 'bash_command'
"""
MISSING_MODULE = """Traceback (most recent call last):
  File "/opt/airflow/dags/{file}", line 3, in <module>
    import pandas
ModuleNotFoundError: No module named 'pandas'
"""


def broken(dag_id="etl", missed_ago=8 * HOUR, schedule="0 * * * *", runs=None, **fields):
    due = NOW - missed_ago
    fields = {"owners": ("finance",), "import_error": True, "broken_file": f"{dag_id}.py", "next_due": due} | fields
    return dag_facts(runs or [run(due=due - HOUR)], dag_id=dag_id, schedule=schedule, **fields)


def evaluated(*dags, trace=IN_A_SHARED_MODULE):
    traces = {dag.dag.broken_file: trace.format(file=dag.dag.broken_file) for dag in dags}
    faults = tuple(ImportErrorRecord(file, exception_line(text), last_frame(text)) for file, text in traces.items())
    return evaluation_of(judge(airflow_facts(*dags, import_errors=faults)))


def roots(evaluation):
    return [problem for problem in evaluation.problems if problem.cause is None]


def test_a_missed_run_makes_it_a_page_for_the_dags_own_team_with_the_error():
    root, missed = evaluated(broken()).problems
    assert (root.id, root.severity, root.holds_up) == ("import_error:etl.py", "page", ("etl",))
    assert (root.dag.dag_id, root.owners, root.details.reason) == ("etl", ("finance",), "KeyError: 'BUCKET'")
    assert (missed.id, missed.cause, missed.details.due) == ("not_imported:etl", root.id, NOW - 8 * HOUR)


@pytest.mark.parametrize(
    "dag",
    [
        pytest.param(broken(missed_ago=-HOUR), id="not due yet"),
        pytest.param(broken(missed_ago=14 * MINUTE), id="only just due"),
        pytest.param(broken(schedule="None"), id="runs by hand"),
        pytest.param(broken(runs=[run(due=NOW - 9 * HOUR, queued=NOW - MINUTE)]), id="was catching up a minute ago"),
    ],
)
def test_until_a_run_is_missed_it_is_a_notice_and_the_dag_is_not_healthy(dag):
    evaluation = evaluated(dag)
    assert [(each.id, each.severity, each.owners) for each in evaluation.problems] == [
        ("import_error:etl.py", "notice", ("finance",))
    ]
    assert evaluation.standings["etl"].word == "not imported"


def test_a_triggered_run_that_cannot_start_is_missed_too():
    waiting = run("queued", NOW - HOUR, kind=RunKind.TRIGGERED)
    assert [each.severity for each in roots(evaluated(broken(schedule="None", runs=[waiting])))] == ["page"]


def test_a_paused_dag_misses_no_run():
    assert "page" not in {each.severity for each in evaluated(broken(paused=True)).problems}


def test_twenty_dags_that_fail_on_one_line_of_a_shared_module_are_one_page():
    [root] = roots(evaluated(*(broken(f"etl_{number:02}", owners=(f"team-{number % 3}",)) for number in range(20))))
    assert (root.kind, root.severity, len(root.holds_up)) == (kinds.IMPORT_ERROR, "page", 20)
    assert (root.details.reason, root.details.other_files) == ("KeyError: 'BUCKET'", 19)
    assert root.dag is None, "it is no one team's, so it takes the default route"


@pytest.mark.parametrize(
    ("trace", "files", "causes"),
    [(IN_A_SHARED_MODULE, 2, 1), (MISSING_MODULE, 2, 1), (IN_THE_FILE, 2, 2), (IN_AIRFLOW, 4, 4), (IN_AIRFLOW, 5, 1)],
    ids=["shared module", "missing module", "own slips", "a few in Airflow's code", "many in Airflow's code"],
)
def test_files_share_a_cause_only_on_evidence(trace, files, causes):
    assert len(roots(evaluated(*(broken(f"etl_{number}") for number in range(files)), trace=trace))) == causes
