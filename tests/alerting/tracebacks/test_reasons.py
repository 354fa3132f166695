"""The real reason behind an exit code."""

import pytest

from alerting.tracebacks.callback import Callback
from alerting.tracebacks.log_text import failure_in_log
from alerting.tracebacks.trace import CONTEXT, HEADER, Trace, make_trace
from tests.support.recordings import RELEASES
from tests.support.task_logs import BASH, raised, recorded_log, task_log

NO_COLUMN = 'column "amount_eur" does not exist'


def recorded(release, task_id, secrets=()):
    return failure_in_log(recorded_log(release, task_id)).trace(secrets)


def logged(output, message):
    return failure_in_log(task_log(output, message)).trace(())


@pytest.mark.parametrize("release", RELEASES)
def test_dbt_and_a_script_give_their_own_error(release):
    dbt = recorded(release, "dbt")
    assert (dbt.headline, dbt.complete) == (NO_COLUMN, True)
    assert "model revenue" in dbt.text
    assert dbt.text.count("Bash command failed") == 1
    assert "\x1b" not in dbt.text
    assert recorded(release, "script").headline.startswith("json.decoder.JSONDecodeError: Expecting property name")


@pytest.mark.parametrize("release", ["2.11.2", "3.3.2"])
def test_a_shell_command_an_exit_a_group_and_a_triggered_dag(release):
    assert recorded(release, "copy").headline == "cp: cannot stat '/data/a.csv': No such file or directory"
    assert recorded(release, "exit").headline == "SystemExit: 3"
    assert recorded(release, "group").text.splitlines()[-3:] == [
        "ExceptionGroup: two loads failed (2 sub-exceptions)",
        "- KeyError: 'currency'",
        "- FileNotFoundError: [Errno 2] No such file or directory: '/data/b.csv'",
    ]
    assert "child" in recorded(release, "trigger").headline


@pytest.mark.parametrize("release", RELEASES)
def test_a_database_password_of_airflow_changes_nothing_in_a_traceback(release):
    assert recorded(release, "validate", ["postgresql://airflow:airflow@db/airflow"]) == recorded(release, "validate")


# The messages are worded as the Kubernetes and Spark providers' source words them.
POD = (
    "Pod load-x7k2p9qd returned a failure.\nremote_pod: {'env': [{'name': 'A', 'value': 'private'}],\n 'reason': '%s'}"
)
SPARK = "Cannot execute: spark-submit --master yarn job.py. Error code is: 1."
SPARK_OUTPUT = [
    'Exception in thread "main" org.apache.spark.SparkException: Job aborted',
    *["\tat org.apache.spark.Job.run(Job.scala:1)"] * 80,
    "Caused by: java.io.FileNotFoundException: /data/a.csv",
    "26/01/05 03:00:00 ERROR Utils: Uncaught exception in thread shutdown",
    "26/01/05 03:00:00 INFO ShutdownHookManager: Shutdown hook called",
]


@pytest.mark.parametrize(
    ("output", "message", "headline"),
    [
        (["[base] KeyError: 'currency'", "Deleting pod: load"], POD % "Error", "KeyError: 'currency'"),
        (["[base] loading"], POD % "OOMKilled", "The pod ended with OOMKilled"),
        (SPARK_OUTPUT, SPARK, "java.io.FileNotFoundException: /data/a.csv"),
        ([], "\n".join([SPARK, "Last spark-submit output:", HEADER, '  File "job.py"', "KeyError: 1"]), "KeyError: 1"),
        (
            ["psql: error: password=plumjam refused"],
            "SSH operator error: exit status = 2",
            "psql: error: password=*** refused",
        ),
        (["03:00:00  Failure in test unique_id (a.yml)", "Got 3 results"], BASH, "Failure in test unique_id (a.yml)"),
        (["ERROR: survived"], "no rows for today", "airflow.exceptions.AirflowException: no rows for today"),
    ],
)
def test_other_programs(output, message, headline):
    trace = logged(output, message)
    assert trace.headline == headline
    assert "private" not in trace.text


def test_output_that_names_no_error_is_shown_but_proves_no_common_cause():
    trace = logged(["/home/airflow/.bashrc: line 2: pyenv: command not found", "3 files to go"], BASH)
    assert trace.text.splitlines()[0] == "3 files to go"
    assert (trace.headline.endswith(BASH), trace.signature, trace.complete) == (True, None, True)


def test_a_callback_is_complete_only_if_the_log_cannot_know_better():
    def traces(**sent):
        return list(Callback(dag_id="etl", run_id="1", task_id="dbt", **sent).traces(()).values())

    assert traces(traceback=raised("no rows"))[0].complete
    assert not traces(traceback=raised(BASH))[0].complete
    [trace] = traces(traceback=raised(BASH), log=recorded_log("3.3.2", "dbt"))
    assert (trace.headline, trace.complete) == (NO_COLUMN, True)
    assert traces(log=recorded_log("2.11.2", "exit"))[0].headline == "SystemExit: 3"
    assert traces(log="[2026-01-05] {a.py:1} ERROR - retrying\n" + raised("survived")) == []


def test_a_trace_stored_by_0_1_0_loads():
    trace = Trace.model_validate_json('{"headline": "KeyError: \'currency\'", "text": "..."}')
    assert (trace.complete, trace.fingerprint) == (True, make_trace("KeyError: 'amount'", ()).fingerprint)


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        (["a.c:3:1: error: no type", "a.c:4:1: error: no name", "2 errors", "Command exited with 2"], 0),
        (["load: cannot open a.csv", "Load failed. See above for more details."], 0),
        (["load: cannot open a.csv", "WARNING: could not remove the lock", "+ test -e missing"], 0),
        (["There was 1 failure:", "orders has 3 rows, payments has 4", "Finished in 3 s"], 1),
        (["ERROR: cannot reach the cache", *["Loaded a batch"] * 200, "Upload failed for the third batch"], -1),
        ([HEADER, '  File "a.py", line 1', "    stop('ERROR: invalid')", "shop.Stop: no rows", "Closing"], 3),
        (["OSError: cannot read a.csv", CONTEXT, "RuntimeError: the load has ended early"], 2),
    ],
    ids=["first of several", "advice", "warning", "heading", "survived", "any exception", "chain"],
)
def test_general_signs(output, reason):
    trace = logged(output, BASH)
    assert trace.headline == output[reason]
    assert trace.headline in trace.excerpt
    assert len(trace.excerpt) <= 12


def test_the_excerpt_also_shows_the_next_best_error_and_marks_the_gap():
    output = ["ERROR: cannot reach the cache", *["Loaded a batch"] * 20, "ERROR: the disk is full, cannot write"]
    excerpt = logged(output, BASH).excerpt
    assert excerpt.index(output[0]) < excerpt.index("[…]") < excerpt.index(output[-1])


def test_an_exception_that_only_announces_its_error_is_given_with_it():
    message = "An error occurred while calling o31.load.\n: java.io.IOException: no such bucket\n\tat a.B.c(B.java:1)"
    assert logged([], message).headline.endswith("o31.load. java.io.IOException: no such bucket")


# Worded as in the source of Airflow 2.11 and 3.3.
@pytest.mark.parametrize(
    ("release", "line", "reason"),
    [
        (
            "2.11.2",
            "[2026-01-05] {local_task_job_runner.py:346} WARNING - %s. Terminating instance.",
            "State of this instance has been externally set to failed",
        ),
        (
            "3.3.2",
            '{"level": "error", "event": "%s. Terminating process"}',
            "Server indicated the task shouldn't be running anymore",
        ),
    ],
)
def test_a_try_that_was_stopped_from_outside_says_so_unless_it_had_failed_before(release, line, reason):
    failure = recorded_log(release, "validate")
    assert failure_in_log(f"{line % reason}\n{failure}").error == reason
    assert failure_in_log(f"{failure}\n{line % reason}").error.endswith("row 17 has no currency")


# A quadratic pattern would run into the test's timeout.
@pytest.mark.parametrize("piece", ["a", "a.", "'", "error ", "1", "a/", " ", "at ", "host "])
def test_very_long_lines_are_read_in_linear_time(piece):
    trace = logged([f"ERROR: cannot {piece * (100_000 // len(piece))}x"], BASH)
    assert (len(trace.headline), len(trace.fingerprint)) == (303, 12)
