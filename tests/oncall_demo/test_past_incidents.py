from contextlib import closing

import pytest

from airflow_oncall.wiring import open_store
from alerting.review.figures import figures_of
from alerting.review.history import History
from alerting.routes import Routes
from alerting.store.records import load
from alerting.store.state import State
from exporter.settings import DAY
from oncall_demo.past_incidents import add_past_weeks
from oncall_demo.settings import chat_settings, source_settings, to_config
from oncall_demo.world.build import build_world
from oncall_demo.world.scenario import Scenario
from tests.oncall_demo.watching import at


@pytest.mark.parametrize("opened", ["2027-03-02T00:10:00", "2027-03-07T13:00:00"])
def test_the_review_finds_every_failure_of_the_past_weeks_answered_and_over(opened, tmp_path):
    opened = at(opened)
    world = build_world(Scenario.BAD_NIGHT, opened)
    (tmp_path / "logs").mkdir()
    sources = source_settings(world, tmp_path, "sqlite:///unread.db", "http://127.0.0.1:1", None)
    config = to_config(sources | chat_settings(world, tmp_path))
    add_past_weeks(world, config, opened)
    with closing(Routes(config)) as routes, open_store(config) as store, store.reading() as state:
        assert load(state).ledger.by_key() == {}
        figures = figures_of(History.read(State(state.session, opened), routes), opened - 28 * DAY)

    assert figures.opened == figures.to_acknowledge.number == figures.to_recover.number == 9 + 3 + 7 + 2 + 3 + 4 + 3 + 2
    assert figures.pages == figures.opened + figures.escalations
    assert figures.blind_seconds == 0
    worst = figures.costliest[0]
    assert (worst.dag_id, worst.incidents, worst.held_up) == ("catalog_file_import", 9, 2)
    # Three times its files came after its deadline, and each of its metrics was late.
    suppliers = figures.projects[0]
    assert (suppliers.project, suppliers.late) == (
        "suppliers",
        3 * sum(m.project == "suppliers" for m in world.metrics),
    )
