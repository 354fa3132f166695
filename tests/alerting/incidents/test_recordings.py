"""Announcements of what real Airflows recorded."""

from contextlib import closing

from exporter.sources.airflow.reader import AirflowReader
from exporter.sources.airflow_common.settings import AirflowSettings
from tests.support.announcements import DUTY
from tests.support.facts import judge
from tests.support.servers import wait_for
from tests.support.task_logs import lay_out_log


def read(channel, recording):
    channel.now = recording.now
    with closing(AirflowReader(AirflowSettings(database_url=recording.url), lambda: recording.now)) as reader:
        channel.read("airflow", judge(reader.read()))


def test_a_first_start_is_one_summary_and_a_restart_adds_nothing(new_channel, recording):
    for _ in range(2):
        read(new_channel, recording)
        new_channel.settle()
        new_channel.restart()

    (summary,) = new_channel.chat.posts()
    assert summary.alerted == {DUTY}
    assert "etl_payments failed at validate" in summary.text
    assert "green_with_failure is green, but publish failed" in summary.text
    assert "run_timeout failed, with no failed task" in summary.text
    assert not any(name in summary.text for name in ("etl_orders", "retry_then_ok", "cleared_rerun", "marked_success"))


def test_a_failure_gets_the_traceback_of_its_log_and_recovers_when_marked_as_success(new_channel, recording):
    channel, logs = new_channel, new_channel.folder / "logs"
    failed = recording.execute("SELECT run_id FROM dag_run WHERE dag_id = 'etl_payments' AND state = 'failed'")
    first, *_, run_id = sorted(run_id for (run_id,) in failed)
    lay_out_log(logs, recording.release, "validate", "etl_payments", run_id, run_id.removeprefix("scheduled__"))
    channel.restart(tracebacks={"log_dir": logs})
    for paused in (True, False):
        recording.execute("UPDATE dag SET is_paused = %s OR dag_id <> 'etl_payments'", (paused,))
        read(channel, recording)
        wait_for(lambda: not channel.service.step(), "the log to be read")
    channel.deliver()

    root, (reply,) = next(root for root in channel.roots if "etl_payments" in root.text), channel.replies
    assert root.text.splitlines()[:3] == [
        "🔴 etl_payments failed at validate",
        "Blocked: load, transform",
        f"Broken for {len(failed)} runs, since {first}",
    ]
    assert reply.in_style("pre").endswith("\nValueError: row 17 has no currency")
    assert (reply.root, reply.alerted) == (root.id, {DUTY})

    recording.execute("UPDATE dag_run SET state = 'success' WHERE dag_id = 'etl_payments'")
    read(channel, recording)
    channel.settle()
    assert root.text.startswith("✅ etl_payments has recovered")
