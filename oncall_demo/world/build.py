"""Builds the simulated Airflow for each of the demo's scenarios: the healthy DAGs, plus that scenario's faults."""

from oncall_demo.world import bad_night, outages, past_weeks, quiet_stops
from oncall_demo.world.fleet import POOLS, fleet
from oncall_demo.world.products import product_metrics
from oncall_demo.world.scenario import LATEST_FIX, Scenario
from oncall_demo.world.script import Script
from oncall_demo.world.specs import MINUTE
from oncall_demo.world.world import World


def build_world(scenario: Scenario, opened: float, fix_after: float = LATEST_FIX) -> World:
    """Builds the simulated Airflow, with the faults of `scenario`.

    `opened` is the Unix time at which the demo first started. All the faults have begun by then.
    """
    demo_start = int(opened // MINUTE) * MINUTE
    world = World(fleet(demo_start), dict(POOLS), tuple(product_metrics()))
    script = Script(world, demo_start)
    match scenario:
        case Scenario.BAD_NIGHT:
            past_weeks.add_past_failures(script)
            bad_night.add_faults(script, opened - demo_start + fix_after)
        case Scenario.QUIET_STOPS:
            quiet_stops.stop_quietly(script)
        case Scenario.SCHEDULER_DOWN:
            outages.stop_the_scheduler(script)
        case Scenario.SCHEDULER_IDLE:
            outages.idle_the_scheduler(script)
        case Scenario.DEAD_PROCESSES:
            outages.stop_the_other_processes(script)
        case Scenario.BAD_DEPLOY:
            outages.deploy_badly(script)
    return world
