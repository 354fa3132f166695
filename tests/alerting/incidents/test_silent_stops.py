"""What the chat hears when a DAG is paused or disappears."""

from dataclasses import replace

from exporter.model.facts import GoneDag
from exporter.settings import MINUTE
from tests.support.announcements import bad, dag, good
from tests.support.facts import NOW, dag_facts

GOOD, FIRST, SECOND = good(), bad(NOW - 60), bad(NOW)


def test_a_pause_by_airflow_mentions_again_in_the_failures_thread(channel):
    channel.show(dag(GOOD, pauses_after=2))
    channel.show(dag(GOOD, FIRST, pauses_after=2))
    for _ in range(3):
        channel.show(dag(GOOD, FIRST, SECOND, pauses_after=2, paused=True), after=MINUTE)
    assert len(channel.roots) == 1
    assert ["Airflow has paused etl" in post.text for post in channel.replies if post.alerted] == [False, True]

    channel.show(dag(GOOD, FIRST, SECOND, good(NOW + 200), pauses_after=2), after=MINUTE)
    assert "etl has recovered" in channel.roots[0].text


def test_a_failure_is_told_though_a_person_pauses_the_dag_before_the_next_refresh(channel):
    channel.show(dag(GOOD))
    channel.show(dag(GOOD, bad(NOW - 5), paused=True))
    [root] = channel.roots
    assert "etl failed at validate" in root.text


def test_a_pause_with_no_failure_is_not_posted(channel):
    channel.show(dag(GOOD))
    channel.show(dag(GOOD, paused=True))
    assert channel.chat.posts() == []


def test_a_folder_of_dags_is_one_page_unless_it_is_back_at_once(channel):
    marts = [dag_facts(dag_id=f"mart_{number}") for number in range(30)]
    gone = tuple(GoneDag(each.dag, NOW, "marts.py") for each in marts)
    channel.show(dag(GOOD), *marts)
    channel.show(dag(GOOD), gone_dags=gone)
    channel.show(dag(GOOD), *marts)
    assert channel.chat.posts() == []

    for _ in range(4):
        channel.show(dag(GOOD), gone_dags=gone, after=MINUTE)
    [root] = channel.roots
    assert "30 of 31 DAGs went inactive" in root.text
    channel.show(dag(GOOD), *marts)
    assert "are back" in channel.roots[0].text
    assert len(channel.mentions) == 1


def test_a_dag_processor_that_stays_dead_and_so_loses_all_dags_is_one_page(channel):
    dags = [dag(GOOD, dag_id=f"mart_{number}") for number in range(8)]
    gone = tuple(GoneDag(each.dag, NOW, "marts.py") for each in dags)
    channel.show(*dags, processor_heartbeat=NOW, last_parsed=NOW)
    for minute in range(20):
        left = {"gone_dags": gone} if minute >= 10 else {}
        channel.show(*() if left else dags, processor_heartbeat=NOW, last_parsed=NOW, after=MINUTE, **left)
    for back in (0, 2, 6, 8):
        channel.show(*dags[:back], gone_dags=gone[back:], processor_heartbeat=channel.now, last_parsed=channel.now)
    [root] = channel.roots
    assert "The DAG processor is back" in root.text
    assert len(channel.mentions) == 1


def test_a_dag_that_cannot_be_judged_is_a_page(channel):
    channel.show(dag(GOOD))
    channel.show(replace(dag(), fault="its rows cannot be judged"))
    [root] = channel.roots
    assert "etl cannot be fully monitored" in root.text
    assert len(channel.mentions) == 1
