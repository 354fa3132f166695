"""Failures that came and went while the service was not running."""

import pytest

from exporter.settings import DAY
from tests.support.announcements import DUTY, bad, dag, good
from tests.support.facts import NOW, judge
from tests.support.gauges import read_facts

KEEP_TRIES = ["2.11.2", "3.3.2"]


def come_back(channel, airflow, down_for=DAY / 2):
    """The service last looked before anything in the recording had happened."""
    channel.now = airflow.now - down_for
    channel.show()
    for _ in range(2):
        channel.restart()
        channel.now = airflow.now
        channel.read("airflow", judge(read_facts(airflow.url, airflow.now)))
        channel.settle()
    return "\n".join(post.text for post in channel.chat.posts())


@pytest.mark.parametrize("release", KEEP_TRIES)
def test_a_failure_that_was_cleared_and_fixed_is_told_once_and_a_retry_is_not(new_channel, recordings, release):
    said = come_back(new_channel, recordings.load(release))
    assert "✅ Resolved (1): cleared_rerun" in said
    assert "retry_then_ok" not in said
    assert [post.alerted for post in new_channel.chat.posts() if "cleared_rerun" in post.text] == [{DUTY}]


@pytest.mark.parametrize("release", KEEP_TRIES)
def test_a_try_that_was_cleared_while_it_ran_is_no_failure(new_channel, recordings, release):
    airflow = recordings.load(release)
    airflow.execute("UPDATE task_instance_history SET updated_at = start_date")
    assert "cleared_rerun" not in come_back(new_channel, airflow)


@pytest.mark.parametrize(("cleared_after", "is_told"), [("1 min", True), ("0 s", False)], ids=["failed", "running"])
def test_airflow_3_4_keeps_the_cleared_try_beside_the_new_one(new_channel, recordings, cleared_after, is_told):
    airflow = recordings.load("3.4.1")
    # A clear archives a try as a retry does, but that try had none left.
    airflow.execute(
        "UPDATE task_instance SET max_tries = 0, updated_at = end_date + %s"
        " WHERE dag_id = 'retry_then_ok' AND working_set IS NULL",
        (cleared_after,),
    )
    assert ("retry_then_ok" in come_back(new_channel, airflow)) == is_told


def test_one_that_was_cleared_before_the_service_stopped_is_not_told_again(new_channel, recordings):
    assert "cleared_rerun" not in come_back(new_channel, recordings.load("3.3.2"), down_for=20)


def test_a_failure_that_grew_old_while_the_service_was_down_is_told(channel):
    history = dag(bad(NOW - DAY), bad(NOW + DAY), good(NOW + 2 * DAY))
    channel.restart()
    for after in (4 * DAY, 15):
        channel.show(history, after=after)
    assert ([root.text[0] for root in channel.roots], channel.mentions) == (["✅"], [DUTY])
    assert "2026-11-05T03:00" in channel.roots[0].text
