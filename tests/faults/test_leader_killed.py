"""Two real services on one PostgreSQL, while DAGs fail and whichever leads is killed or frozen."""

import random
import re
import signal
import time
from collections import Counter
from contextlib import ExitStack, closing
from itertools import cycle

import pytest

from tests.support.airflow_rows import AirflowRows
from tests.support.chat_mocks import MockSlack
from tests.support.servers import execute, wait_for
from tests.support.serving import serving

KILLS = 4
TAKEOVER = 30


@pytest.fixture
def state_url(postgres):
    return postgres.create_database()


@pytest.fixture
def pair(tmp_path_factory, state_url, recordings, monkeypatch):
    airflow = recordings.load("2.11.2")
    with ExitStack() as stack:
        chat, rows = stack.enter_context(MockSlack()), stack.enter_context(closing(AirflowRows(airflow.admin_url)))
        rota = tmp_path_factory.mktemp("rota") / "rota.yaml"
        rota.write_text(f"fallback: {chat.DUTY}")
        config = {
            "airflow": {"database_url": airflow.url, "refresh": "2s"},
            "state_url": state_url,
            "chat": chat.settings(),
            "rota": {"file": str(rota)},
            "reports": {"triggered_only": True},
        }

        hash_seeds = cycle("12")

        def start():
            # Two real replicas do not hash text alike, but forked ones would.
            monkeypatch.setenv("PYTHONHASHSEED", next(hash_seeds))
            return stack.enter_context(serving(tmp_path_factory.mktemp("serve"), config))

        services = [start(), start()]
        wait_for(lambda: any("etl_payments" in post.text for post in chat.posts()), "the first summary")
        wait_until_all_is_delivered(state_url)
        yield chat, rows, services, start


def wait_until_all_is_delivered(state_url):
    """Waits until the state records every message as sent. The gauge would not do: a new leader's may be stale."""
    waiting = "SELECT key FROM messages WHERE waiting_since IS NOT NULL"
    wait_for(lambda: not execute(state_url, waiting), "the outbox to empty")


def leader_of(services):
    leaders = wait_for(lambda: [each for each in services if each.gauges().value("announcing")], "a leader", TAKEOVER)
    assert len(leaders) == 1
    return leaders[0]


def fail(rows, dag_id):
    now = time.time()
    rows.add_dag(dag_id, schedule_interval="null", next_dagrun_create_after=None)
    run = rows.add_run(dag_id, now - 9, "running", "manual", start_date=now - 9)
    rows.add_task(run, "load", "failed", start_date=now - 8, end_date=now - 1)


def test_kills_lose_nothing_and_repeat_at_most_the_message_under_way(pair, state_url):
    chat, rows, services, start = pair
    chance, names = random.Random(4), [f"victim{number}" for number in range(KILLS)]
    for name in names:
        leader, said = leader_of(services), len(chat.posts())
        # Before the failure is read, while its traceback is awaited, or with its root or its mention under way.
        writes = iter(range(chance.randrange(2), -1, -1))
        if chance.random() < 0.5:
            chat.intercept = lambda body, leader=leader, writes=writes: (
                None if next(writes, 1) else leader.process.kill()
            )
            fail(rows, name)
        else:
            fail(rows, name)
            time.sleep(chance.uniform(0, 7))
            leader.process.kill()
        leader.process.wait(60)
        services.remove(leader)
        assert leader_of(services).wait_until_sighted().value("dag_failing", dag_id="etl_payments") == 1
        services.append(start())
        wait_for(
            lambda name=name, said=said: any(post.alerted and name in post.text for post in chat.posts()[said:]), name
        )
        # Otherwise the next kill could hit this round's repeat, which would rightly be sent a third time.
        wait_until_all_is_delivered(state_url)

    leader_of(services).wait_for(lambda gauges: gauges.value("outbox_backlog") == 0, "the outbox to empty")
    told = Counter(
        (found[0], post.root is None) for post in chat.posts() if (found := re.search(r"victim\d", post.text))
    )
    assert set(told) == {(name, is_root) for name in names for is_root in (True, False)}
    # Slack cannot recognise a retry, so a restart too repeats the request that was under way.
    assert all(told[name, True] + told[name, False] <= 3 for name in names), told


def test_a_frozen_leader_is_replaced_and_stands_by_when_it_wakes(pair):
    chat, rows, services, _ = pair
    leader = leader_of(services)
    leader.process.send_signal(signal.SIGSTOP)
    try:
        fail(rows, "victim")
        successor = leader_of([each for each in services if each is not leader])
        wait_for(lambda: any(post.alerted and "victim" in post.text for post in chat.posts()), "the mention")
    finally:
        leader.process.send_signal(signal.SIGCONT)
    wait_for(lambda: "stands by" in leader.log.rpartition("leads now")[2], "the old leader to notice")
    assert leader_of(services) is successor
    assert sum("victim" in post.text for post in chat.posts()) == 2
