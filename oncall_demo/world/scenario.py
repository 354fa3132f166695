"""The demo's scenarios. The command line imports this module, so it must not import the simulation."""

from enum import StrEnum

from oncall_demo.world.specs import HOUR

LATEST_FIX = 20 * HOUR
"""The latest that the orders pipeline may be fixed: it must recover before the next day's runs."""


class Scenario(StrEnum):
    BAD_NIGHT = "bad-night"
    QUIET_STOPS = "quiet-stops"
    SCHEDULER_DOWN = "scheduler-down"
    SCHEDULER_IDLE = "scheduler-idle"
    DEAD_PROCESSES = "dead-processes"
    BAD_DEPLOY = "bad-deploy"
    ALL_WELL = "all-well"
