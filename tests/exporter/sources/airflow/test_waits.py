import pytest

from exporter.model.assets import Producer
from exporter.model.gaps import Fact
from tests.support.gauges import read_facts

ORDERS = "file:///data/orders.csv"
WORD = {"2.11.2": "dataset", "3.3.2": "asset"}


@pytest.fixture(params=WORD)
def recording(request, recordings):
    return recordings.load(request.param)


def queue_orders(recording):
    word = WORD[recording.release]
    recording.execute(
        f"INSERT INTO {word}_dag_run_queue ({word}_id, target_dag_id, created_at)"
        " VALUES (1, 'asset_consumer', to_timestamp(1000))"
    )


def test_an_assets_consumer_producer_and_arrival(recording):
    queue_orders(recording)
    facts = read_facts(recording.url, recording.now)
    consumer = facts.dags["asset_consumer"]
    assert consumer.dag.assets == consumer.rules.assets == (True, (ORDERS,))
    assert facts.asset_producers == {ORDERS: (Producer("asset_producer", "write"),)}
    assert facts.waits.asset_arrivals == {"asset_consumer": {ORDERS: 1000}}
    assert not any(gap.grant for gap in facts.gaps.values())


def test_without_the_grant_arrivals_are_a_gap_and_the_rest_is_read(recording):
    word = WORD[recording.release]
    queue_orders(recording)
    recording.execute(f"REVOKE ALL ON {word}_dag_run_queue FROM airflow_oncall")
    facts = read_facts(recording.url, recording.now)
    assert facts.gaps[Fact.ASSET_ARRIVALS].grant == f"SELECT on {word}_dag_run_queue"
    assert facts.waits.asset_arrivals == {}
    assert facts.asset_producers


def test_the_role_cannot_read_a_triggers_arguments(recording):
    assert recording.execute("SELECT has_column_privilege('airflow_oncall', 'trigger', 'kwargs', 'SELECT')") == [
        (False,)
    ]
