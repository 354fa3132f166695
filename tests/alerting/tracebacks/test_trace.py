import traceback

import pytest

from alerting.tracebacks.log_text import failure_in_log
from alerting.tracebacks.trace import _AIRFLOW_FRAME, make_trace
from tests.support.recordings import RELEASES
from tests.support.task_logs import recorded_log


def printed(error):
    try:
        raise error
    except BaseException:
        return traceback.format_exc()


@pytest.mark.parametrize("release", RELEASES)
def test_a_recorded_log_gives_the_chain_without_airflows_own_frames(release):
    trace = failure_in_log(recorded_log(release, "validate")).trace(())
    lines = trace.text.splitlines()
    assert trace.headline == lines[-1] == "ValueError: row 17 has no currency"
    assert lines[lines.index("KeyError: 'currency'") + 1].startswith("The above exception was the direct cause")
    assert '  File "/opt/airflow/dags/lab.py", line 59, in fail' in lines
    assert "site-packages" not in trace.text


def test_the_frame_that_raised_is_kept_though_it_is_airflows():
    trace = failure_in_log(recorded_log("1.10.15", "too_slow")).trace(())
    assert trace.headline == "airflow.exceptions.AirflowTaskTimeout: Timeout, PID: 28742"
    assert "in handle_timeout" in trace.text


@pytest.mark.parametrize(
    ("release", "says"), [("1.10.15", "Negsignal.SIGKILL"), ("2.11.2", "return code -9"), ("3.3.2", "signal SIGKILL")]
)
def test_the_log_of_a_killed_task_gives_the_signal_and_not_an_error_that_it_survived(release, says):
    survived = "[2026-12-31 03:00:00] {a.py:1} ERROR - retrying\n" + printed(OSError("once"))
    trace = failure_in_log(survived + recorded_log(release, "kill_task")).trace(())
    assert trace.headline.endswith(says)
    assert trace.text == ""


def test_a_log_with_no_failure_gives_nothing():
    assert failure_in_log('[2026-12-31 03:00:00] INFO - done\n{"event": 1}\n{"cut') is None


@pytest.mark.parametrize(
    ("error", "headline"),
    [
        (ValueError("first\n" + "more\n" * 10_000), "ValueError: first"),
        (ValueError("x" * 50_000), "ValueError: " + "x" * 288 + "[…]"),
        (ExceptionGroup("both", [OSError("a"), OSError("b")]), "ExceptionGroup: both (2 sub-exceptions)"),
    ],
    ids=["many lines", "one long line", "group"],
)
def test_the_exceptions_own_line_is_kept(error, headline):
    trace = make_trace(printed(error), ())
    assert trace.headline == headline
    assert headline in trace.text
    assert len(trace.text) < 1500


# A quadratic pattern would run into the test's timeout.
def test_a_hostile_frame_is_read_in_linear_time():
    last_frame = '  File "' + "-packages/airflow/" * 500_000 + "\nOSError: full"
    assert _AIRFLOW_FRAME.search(last_frame) is None
