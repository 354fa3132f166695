"""Simulated bad nights as the chat tells them, refresh by refresh."""

import pytest

from benchmarks.causes.nights import TONIGHT
from exporter.settings import HOUR, MINUTE
from tests.support.announcements import DUTY
from tests.support.bad_nights import bad_night
from tests.support.facts import new_judge


@pytest.mark.parametrize("seed", range(8))
def test_each_fault_is_one_thread_with_one_mention(new_channel, seed):
    nights, faulty = bad_night(seed)
    judge = new_judge()
    for now in range(int(TONIGHT), int(TONIGHT + 9 * HOUR), int(20 * MINUTE)):
        new_channel.now = now
        new_channel.read("airflow", judge.judge(nights.facts(now)))
        new_channel.settle()
    headlines = [post.text.splitlines()[0] for post in new_channel.roots]
    assert sorted(dag_id for line in headlines for dag_id in nights.dags if dag_id in line.split()) == sorted(faulty)
    assert len(headlines) == len(faulty)
    assert new_channel.mentions == [DUTY] * len(faulty)
