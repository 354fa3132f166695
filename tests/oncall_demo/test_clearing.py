from contextlib import closing

from alerting.clearing import plans
from alerting.clearing.plan import Plan
from alerting.clearing.service import Clearing
from alerting.routes import Routes
from alerting.store.store import StateStore
from alerting.templates.renderer import Renderer
from exporter.monitor import Monitor
from oncall_demo.settings import source_settings, to_config
from oncall_demo.simulator.installation import Installation
from oncall_demo.simulator.warehouse import Warehouse
from oncall_demo.world import orders
from oncall_demo.world.build import build_world
from oncall_demo.world.scenario import Scenario
from oncall_demo.world.specs import HOUR
from tests.oncall_demo.watching import at


def test_one_confirmation_mends_the_simulated_cascade_long_before_its_script_would(tmp_path):
    opened, url = at("2026-11-04T09:00"), f"sqlite:///{tmp_path}/airflow.db"
    world = build_world(Scenario.BAD_NIGHT, opened, 10 * HOUR)
    with closing(Warehouse(url, opened)) as warehouse:
        installation = Installation(world, warehouse, tmp_path / "logs", opened)

        def clock():
            return installation.simulation.now

        with installation.serving(clears=True) as api_url:
            config = to_config(source_settings(world, tmp_path, url, api_url, None) | {"actions": {"api_url": api_url}})
            with closing(Monitor(config, clock)) as monitor, closing(StateStore(tmp_path / "state", clock)) as store:
                installation.advance_to(opened)
                monitor.refresh_all()
                renderer = Renderer(config.timezone)
                clearing = Clearing(config.actions, store, Routes(config), renderer, None, monitor.evaluation)
                plan = clearing.make(Plan("duty-a", opened, ("shop_revenue",)))
                assert [step.dag_id for step in plan.steps] == [orders.ROOT, *orders.GIVES_UP]
                with store.transaction() as state:
                    plan = clearing.plans.confirm(state, plan, "duty-a")

                for seconds in range(30, 600, 30):
                    installation.advance_to(opened + seconds)
                    if not plan.outcome:
                        clearing.advance(plan)
                    with store.transaction() as state:
                        plan = plans.find(state, plan.code)
                assert plan.outcome == "Finished: 3 of 3 runs succeeded."
                monitor.refresh_all()
                of_the_cascade = {dag.dag_id for dag in orders.orders_dags(0)}
                assert [each.id for each in monitor.evaluation().problems if each.subject in of_the_cascade] == []
