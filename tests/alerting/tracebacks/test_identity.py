"""Which errors count as the same."""

from itertools import combinations

import pytest

from alerting.tracebacks.trace import make_trace

UUIDS = "01a2ca23-05cc-7b64-bc2a-73e5fd7c1899", "ffa2ca23-aaaa-7b64-bc2a-abcdefabcdef"
RUN_IDS = "manual__2026-01-05T03:00:00+00:00", "scheduled__2026-01-06T04:00:00.12+00:00"


def fingerprint(error):
    return make_trace(error, ()).fingerprint


def signature(error):
    return make_trace(error, ()).signature


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("ValueError: {} have no currency", "1 row", "1,204 rows"),
        ("ValueError: the balance is {}.", "-0.5", "1e+06"),
        ("MemoryError: Unable to allocate {} for an array", "812. MiB", "6.2 GiB"),
        ("KeyError: {}", "'currency'", '"customer\'s id"'),
        ("KeyError: {}", "'currency'", "17"),
        ("ValueError: can't find {}, and won't go on", "['a']", "['b', 'c d']"),
        ("LockError: query {} holds orders", *UUIDS),
        ("OSError: no export for {}", *RUN_IDS),
        ("OSError: no export since {}", "Mon, 30 Nov 2026 23:00:00 GMT", "Tue, 01 Dec 2026 00:00:00 GMT"),
        ("OSError: cannot read {} today", "/data/eu/orders.csv", "s3://lake/us/day=5/part"),
        ("RuntimeError: {} is truncated", "a.csv", "orders.parquet"),
        ("AirflowException: Pod {} returned a failure.", "load-x7k2p9qd", "load-qwhzkbnm"),
        ("ClientError: throttled (RequestId: {})", "KQZWHHXB", "7F3A9"),
        ("GitError: commit {} is gone", "9fceb02", "deadbef"),
        ("OSError: <Connection object at {}> is closed", "0x7f3a2c", "0xffffab"),
        ("ValueError: {} is bad, " + "and so on " * 40, "1", "123456789"),
        ("ValueError: '{}' is not a date", "x", "long " * 100),
    ],
)
def test_errors_that_differ_only_in_values_share_a_fingerprint(template, one, other):
    assert fingerprint(template.format(one)) == fingerprint(template.format(other))


def test_other_errors_do_not():
    errors = [
        *("KeyError: 'a'", "ValueError: 'a'", "KeyError", "Http404: gone", "Http410: gone"),
        *("OSError: can't read 'a', won't retry", "OSError: can't write 'a', won't retry"),
        *("ApiError: HTTP 401", "ApiError: HTTP 500", "ApiError: status_code=403", "ApiError: status_code=429"),
        *("OSError: cannot reach orders", "OSError: cannot reach payments"),
        *('psycopg2.Error: column "a" does not exist', 'psycopg2.Error: relation "a" does not exist'),
        *("Process terminated by signal SIGKILL", "Process terminated by signal SIGSEGV"),
        *("AirflowException: Job 1 failed", "AirflowException: Job 1 cancelled"),
        *("ValueError: " + "so " * 200 + "late", "ValueError: " + "so " * 200 + "early"),
    ]
    assert [pair for pair in combinations(errors, 2) if fingerprint(pair[0]) == fingerprint(pair[1])] == []


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("OperationalError: connection to server at {}, port 5432 failed: too many clients (%s)", "dwh", "crm"),
        ('OperationalError: connection to server at "{}", port 5432 failed after %s', "10.0.0.1", "10.0.0.2"),
        ('OperationalError: connection to server at "db", port {} failed after %s', "5432", "6432"),
        ("ConnectionError: HTTPSConnectionPool(host='{}', port=443): Read timed out (%s)", "a.example", "b.example"),
        ("HTTPError: 503 Server Error: Unavailable for url: https://{}/orders/%s", "api-1.example", "api-2.example"),
        ("curl: (7) Failed to connect to {} port 443 after %s ms", "orders", "payments"),
        ('UndefinedTable: relation "{}" does not exist (%s)', "orders_2025", "orders_2026"),
        ("InsufficientPrivilege: %s: permission denied for table {}", "orders", "payments"),
        ("NotFound: 404 Not found: Table {} was not found; job %s", "acme:sales.orders", "acme:sales.refunds"),
        ("OperationalError: (%s, \"Access denied for user '{}'@'web'\")", "etl", "report"),
        ("AirflowNotFoundException: The conn_id `{}` isn't defined (%s)", "dwh", "crm"),
        ("OSError: [Errno 28] No space left on device: '{}' (%s)", "/mnt/a", "/mnt/b"),
        ("Could not connect to Redis at {}: Connection refused (%s)", "cache:6379", "queue:6379"),
        ("OSError: cannot reach {} in %s", "db1", "db2"),
    ],
)
def test_errors_share_a_signature_if_they_name_the_same_thing(template, one, other):
    signatures = {signature(template.format(one) % value) for value in ("7", "1234", *UUIDS, *RUN_IDS)}
    assert len(signatures) == 1
    assert one in signatures.pop()
    assert signature(template.format(one) % 7) != signature(template.format(other) % 7)


@pytest.mark.parametrize(
    "error",
    [
        # As the providers for dbt Cloud, Data Factory, Glue, Batch, Athena, EMR, Databricks and Spark word them.
        "DbtCloudJobRunException: Job run 4711 has failed or has been cancelled.",
        f"AzureDataFactoryPipelineRunException: Pipeline run {UUIDS[0]} has failed or has been cancelled.",
        "AirflowException: Exiting Job jr_5f2e1c Run State: FAILED",
        "AirflowException: AWS Batch job (4711) failed: {'jobQueue': 'main-1', 'container': {'user': 'etl'}}",
        f"Exception: Final state of Athena job is FAILED, query_execution_id is {UUIDS[0]}.",
        "AirflowException: Job reached failure state FAILED.",
        "AirflowException: load_table failed with terminal state: {'life_cycle_state': 'TERMINATED'}",
        "AirflowException: Cannot execute: spark-submit --master spark://spark:7077 s3://jobs/a.py. Error code is: 1.",
        "AirflowException: Bash command failed. The command returned a non-zero exit code 1.",
        "SyncError: Sync 4711 of account 12 went sideways, see https://console.example/syncs/4711",
        "UnboundLocalError: cannot access local variable 'df' where it is not associated with a value",
        "AttributeError: type object 'Order' has no attribute 'total'",
        *("SystemExit: 3", "AssertionError", "KeyError: 'id'", "TimeoutError: timed out", "MemoryError", ""),
        *("AirflowTaskTimeout: Timeout, PID: 1", "Process terminated by signal SIGKILL"),
        *("TypeError: 'NoneType' object is not subscriptable", "HTTPError: 500 Internal Server Error"),
        *("OperationalError: server closed the connection unexpectedly", "OperationalError: database is locked"),
        *("ValueError: the table is empty", "OSError: [Errno 2] No such file or directory: '/tmp/out.csv'"),
    ],
)
def test_an_error_that_names_nothing_shared_has_no_signature(error):
    assert signature(error) is None
